package object

import (
	"context"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/tier"
)

// ReadManifest reads a save's manifest, and checks that it is that save's. It reads again
// before it reports damage.
func ReadManifest(ctx context.Context, store tier.Store, save format.Location) (*format.Manifest, error) {
	return ReadManifestAt(ctx, store, save.Path(format.ManifestFile), save)
}

// ReadManifestAt is ReadManifest for an object of any name.
func ReadManifestAt(ctx context.Context, store tier.Store, name string, save format.Location) (*format.Manifest, error) {
	var m *format.Manifest
	err := Reread(func() error {
		data, err := ReadAll(ctx, store, name, limit.Manifest)
		if err != nil {
			return err
		}
		m, err = format.DecodeManifest(data)
		if err != nil {
			return err
		}
		if m.Location != save {
			return corrupt("it belongs to " + m.Dir())
		}
		return nil
	})
	if err != nil {
		return nil, ReadError(save.ID, name, err)
	}
	return m, nil
}

// ReadIndex reads the index of one of a manifest's shards from the store, and checks that
// it is the shard that was committed.
func ReadIndex(ctx context.Context, store tier.Store, m *format.Manifest, rank int) (*format.Index, error) {
	return ReadIndexAt(ctx, store, m.Shard(rank), m, rank)
}

// ReadIndexAt is ReadIndex for an object of any name.
func ReadIndexAt(ctx context.Context, store tier.Store, name string, m *format.Manifest, rank int) (*format.Index, error) {
	size := m.Shards[rank].Size
	r, err := openAt(ctx, store, name, m.Location, rank, size, usualIndex(size))
	if err != nil {
		return nil, err
	}
	if r.Content != m.Shards[rank].Content {
		return nil, ReadError(m.ID, r.name, corrupt("it is not the shard that was committed"))
	}
	return r.Index()
}
