package upload_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/data/upload"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

func TestASecondTryIsComparedWithTheShardThatLanded(t *testing.T) {
	for name, c := range map[string]struct {
		weights   string
		badReads  int // that find no shard
		abandoned string
	}{
		"the same state":        {weights: "first"},
		"another state":         {weights: "other", abandoned: "with other contents"},
		"two bad replies":       {weights: "first", badReads: 2},
		"a shard that has gone": {weights: "first", badReads: 3, abandoned: "has been removed"},
	} {
		t.Run(name, func(t *testing.T) {
			store := memstore.Intercept(memstore.New(), func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
				if op.Kind == memstore.OpRead && c.badReads > 0 {
					c.badReads--
					return tier.ErrNotFound
				}
				return do(ctx)
			})
			uploader := upload.New(upload.Config{Store: store, Meter: object.NewMeter(0), BlockSize: 1024, Memory: 8192, CPUs: 1, World: 1})
			try := func(weights string) error {
				state, err := pack.New(shard.State{"w": shard.Slice([]byte(weights))}, pack.Options{World: 1, ChunkSize: 256})
				if err != nil {
					return err
				}
				feed, err := state.Feed(t.Context(), format.Header{World: 1}, format.Labels{})
				if err != nil {
					return err
				}
				return uploader.Upload(t.Context(), feed, nil)
			}
			if err := try("first"); err != nil {
				t.Fatal(err)
			}
			err := try(c.weights)
			if c.abandoned == "" && err != nil {
				t.Fatal(err)
			}
			if c.abandoned != "" && (!errors.Is(err, fault.ErrAbandoned) || !strings.Contains(err.Error(), c.abandoned)) {
				t.Errorf("got %v, want ErrAbandoned and %q", err, c.abandoned)
			}
		})
	}
}
