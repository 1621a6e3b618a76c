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

// ShardReader reads the sections at the end of a shard, each when it is asked for.
type ShardReader struct {
	format.Footer
	name   string
	readAt func(p []byte, off int64) error
	tail   []byte
}

// OpenShard reads a shard's footer, and checks that it is the shard wanted.
// The name is for messages.
func OpenShard(name string, save format.Location, rank int, size int64, readAt func(p []byte, off int64) error) (*ShardReader, error) {
	const guess = 16 << 10 // nearly always covers the info too
	r := &ShardReader{name: name, readAt: readAt, tail: make([]byte, min(size, guess))}
	var err error
	if size > 0 {
		err = readAt(r.tail, size-int64(len(r.tail)))
	}
	if err == nil {
		r.Footer, err = format.DecodeFooter(save, rank, r.tail, size)
	}
	return r, ReadError(save.ID, name, err)
}

// OpenStored is OpenShard on a store, for a shard whose size is on record. It
// reads again before it reports damage. The reader keeps using ctx.
func OpenStored(ctx context.Context, store tier.Store, save format.Location, rank int, size int64) (r *ShardReader, err error) {
	err = Reread(func() (err error) {
		r, err = openOnce(ctx, store, save, rank, size)
		return err
	})
	return r, err
}

// OpenListed is OpenStored for a shard whose size comes from a listing, or is 0
// if there has been none. A listing can be wrong too, so each further read has
// a new one.
func OpenListed(ctx context.Context, store tier.Store, save format.Location, rank int, size int64) (r *ShardReader, err error) {
	err = Reread(func() (err error) {
		if size == 0 {
			sizes, err := ListShards(ctx, store, save)
			if err != nil {
				return err
			}
			size = sizes[rank]
		}
		r, err = openOnce(ctx, store, save, rank, size)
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

func openOnce(ctx context.Context, store tier.Store, save format.Location, rank int, size int64) (*ShardReader, error) {
	name := save.Shard(rank)
	return OpenShard(name, save, rank, size, func(p []byte, off int64) error {
		return ReadAt(ctx, store, name, p, off)
	})
}

// section returns a section that has passed its checksum.
func (r *ShardReader) section(s format.Section) (data []byte, err error) {
	err = Reread(func() (err error) {
		data, err = r.sectionOfTail(s)
		if err != nil {
			r.tail = nil // the bad bytes may have come with an earlier read
		}
		return err
	})
	return data, err
}

// sectionOfTail returns a section, first extending the tail to its start if
// need be.
func (r *ShardReader) sectionOfTail(s format.Section) ([]byte, error) {
	if missing := r.Size - int64(len(r.tail)) - s.Offset; missing > 0 {
		longer := make([]byte, missing, r.Size-s.Offset)
		if err := r.readAt(longer, s.Offset); err != nil {
			return nil, err
		}
		longer = append(longer, r.tail...)
		r.tail = longer
	}
	data := r.tail[int64(len(r.tail))-(r.Size-s.Offset):][:s.Size]
	if format.Checksum(data) != s.Sum {
		return nil, corrupt("its index fails its checksum")
	}
	return data, nil
}

// Info reads the info section.
func (r *ShardReader) Info() (format.Info, error) {
	data, err := r.section(r.InfoSection())
	var info format.Info
	if err == nil {
		info, err = format.DecodeInfo(data)
	}
	return info, ReadError(r.ID, r.name, err)
}

// Layout reads the layout section, for DecodeLayout.
func (r *ShardReader) Layout() ([]byte, error) {
	data, err := r.section(r.LayoutSection())
	return data, ReadError(r.ID, r.name, err)
}

// Index reads every section.
func (r *ShardReader) Index() (*format.Index, error) {
	layout, err := r.Layout()
	if err != nil {
		return nil, err
	}
	info, err := r.Info()
	if err != nil {
		return nil, err
	}
	var x *format.Index
	table, err := r.section(r.TableSection())
	if err == nil {
		x, err = format.DecodeIndex(&r.Footer, layout, table, info)
	}
	return x, ReadError(r.ID, r.name, err)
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

// OpenFirst opens the stored shard of a save's lowest rank, given a listing of them.
func OpenFirst(ctx context.Context, store tier.Store, save format.Location, sizes map[int]int64) (*ShardReader, error) {
	if len(sizes) == 0 {
		return nil, fmt.Errorf("%w: %s has none", fault.ErrIncomplete, save.ID)
	}
	rank := slices.Min(slices.Collect(maps.Keys(sizes)))
	return OpenListed(ctx, store, save, rank, sizes[rank])
}
