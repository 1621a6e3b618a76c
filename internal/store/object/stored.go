package object

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/tier"
)

// OpenStored opens a shard in a store, given its size from a manifest. It reads again before
// it reports damage. The reader uses ctx for its later reads too.
func OpenStored(ctx context.Context, store tier.Store, save format.Location, rank int, size int64) (*ShardReader, error) {
	return OpenAt(ctx, store, save.Shard(rank), save, rank, size)
}

// OpenAt is OpenStored for an object of any name.
func OpenAt(ctx context.Context, store tier.Store, name string, save format.Location, rank int, size int64) (*ShardReader, error) {
	return openAt(ctx, store, name, save, rank, size, usualInfo)
}

func openAt(ctx context.Context, store tier.Store, name string, save format.Location, rank int, size, firstRead int64) (r *ShardReader, err error) {
	err = Reread(func() (err error) {
		r, err = openOnce(ctx, store, name, save, rank, size, firstRead)
		return err
	})
	return r, err
}

// OpenListed is OpenStored for a shard whose size comes from a listing. If size is 0, it
// lists the save itself. A listing can be wrong too, so it lists again before each reread.
func OpenListed(ctx context.Context, store tier.Store, save format.Location, rank int, size int64) (r *ShardReader, err error) {
	err = Reread(func() (err error) {
		if size == 0 {
			sizes, err := ListShards(ctx, store, save)
			if err != nil {
				return err
			}
			size = sizes[rank]
		}
		r, err = openOnce(ctx, store, save.Shard(rank), save, rank, size, usualInfo)
		size = 0
		return err
	})
	return r, err
}

// ConfirmShard checks, with one small read, that a shard is in the store, and
// ends with its own footer at the given size. It reads again before it reports
// damage.
func ConfirmShard(ctx context.Context, store tier.Store, save format.Location, rank int, size int64) error {
	name, n := save.Shard(rank), min(size, format.FooterSize)
	return ReadError(save.ID, name, Reread(func() error {
		r, err := store.Read(ctx, name, size-n, n+1) // one more byte shows a longer object
		if err != nil {
			return err
		}
		tail, err := io.ReadAll(r)
		if err = errors.Join(err, r.Close()); err != nil {
			return err
		}
		_, err = format.DecodeFooter(save, rank, tail, size)
		return err
	}))
}

func openOnce(ctx context.Context, store tier.Store, name string, save format.Location, rank int, size, firstRead int64) (*ShardReader, error) {
	return openShard(name, save, rank, size, firstRead, func(p []byte, off int64) error {
		return ReadAt(ctx, store, name, p, off)
	})
}

// ListShards returns the sizes of a save's stored shards, by rank.
func ListShards(ctx context.Context, store tier.Store, save format.Location) (map[int]int64, error) {
	infos, err := List(ctx, store, save.Dir())
	sizes := make(map[int]int64, len(infos))
	for _, info := range infos {
		if rank, ok := format.ParseShardFile(info.Name); ok && !info.Dir {
			sizes[rank] = info.Size
		}
	}
	return sizes, err
}

// OpenFirst opens the shard of the lowest rank in sizes, which comes from ListShards.
func OpenFirst(ctx context.Context, store tier.Store, save format.Location, sizes map[int]int64) (*ShardReader, error) {
	if len(sizes) == 0 {
		return nil, fmt.Errorf("%w: %s has none", fault.ErrIncomplete, save.ID)
	}
	rank := slices.Min(slices.Collect(maps.Keys(sizes)))
	return OpenListed(ctx, store, save, rank, sizes[rank])
}
