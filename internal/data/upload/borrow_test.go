package upload_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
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

// holders returns the number of the save that stores each of a shard's chunks.
func holders(x *format.Index) []int64 {
	var seqs []int64
	for i := range x.Chunks {
		holder, _ := x.StoredIn(&x.Chunks[i])
		seqs = append(seqs, holder.ID.Seq)
	}
	return seqs
}

func TestAChunkIsBorrowedFromItsHolderWhileHalfOfThatIsWanted(t *testing.T) {
	store, weights := memstore.New(), noise(4)
	u, cat := newUploader(store, upload.Off), &catalog.Catalog{}
	for i, step := range []struct {
		changed int
		want    []int64
	}{
		{0, []int64{1, 1, 1, 1}},
		{0, []int64{2, 1, 1, 1}},
		{1, []int64{2, 3, 1, 1}},
		{2, []int64{2, 3, 4, 4}}, // only a quarter of save 1 is still wanted
	} {
		seq := int64(i + 1)
		weights[step.changed*chunkSize]++
		must(t, u.Upload(t.Context(), newFeed(t, seq, weights), cat))
		cat.Rows = append(cat.Rows, catalog.Row{ID: save(seq).ID})
		if got := holders(wantStored(t, store, seq, weights)); !slices.Equal(got, step.want) {
			t.Errorf("the chunks of save %d are in saves %v, want %v", seq, got, step.want)
		}
	}
}

func TestNothingIsBorrowedFromAnUnfitBase(t *testing.T) {
	base := save(1).ID
	for name, cat := range map[string]*catalog.Catalog{
		"tainted": {Rows: []catalog.Row{{ID: base}}, Tainted: []format.ID{base}},
		"damaged": {Rows: []catalog.Row{{ID: base, Damage: "a bad chunk"}}},
		"cool":    {Rows: []catalog.Row{{ID: base, Class: tier.Cool}}},
	} {
		store, weights := memstore.New(), noise(2)
		u := newUploader(store, upload.Off)
		must(t, u.Upload(t.Context(), newFeed(t, 1, weights), nil))
		must(t, u.Upload(t.Context(), newFeed(t, 2, weights), cat))
		if x := wantStored(t, store, 2, weights); len(x.Info.Lenders) > 0 {
			t.Errorf("it borrowed from a %s base", name)
		}
	}
}
