package upload_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// An uploader remembers its last shard, and must not take that for its presence.
func TestNothingIsBorrowedFromAShardThatHasVanished(t *testing.T) {
	ctx, store := t.Context(), memstore.New()
	job, err := checkpoint.Join(ctx, checkpoint.Config{Store: store, World: 1})
	if err != nil {
		t.Fatal(err)
	}
	weights := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(weights)
	commit := func(step int64) error {
		id, err := job.Save(ctx, step, shard.State{"w": shard.Slice(weights)})
		return errors.Join(err, job.Wait(ctx, id))
	}
	first := commit(1)
	shards := slices.DeleteFunc(store.Names(), func(name string) bool { return !strings.HasSuffix(name, ".shard") })
	if err := errors.Join(first, store.Remove(ctx, shards...), commit(2)); err != nil {
		t.Fatal(err)
	}
	restored := make([]byte, len(weights))
	from, _, err := job.Restore(ctx, shard.State{"w": shard.Slice(restored)})
	if err := errors.Join(err, job.Close()); err != nil || from.Step != 2 {
		t.Errorf("restored step %d, with error %v", from.Step, err)
	}
	if !slices.Equal(restored, weights) {
		t.Error("restored other weights")
	}
}
