package format

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Damage is an object that a checkpoint needs, and that is missing or is not
// what was written. It matches [fault.ErrCorrupt].
type Damage struct {
	Save  ID     // that holds the object
	Name  string // of the object
	Cause error
}

func (d *Damage) Error() string { return d.Name + ": " + d.Cause.Error() }
func (d *Damage) Unwrap() error { return d.Cause }

// Blame returns err as the Damage of an object if that is what it shows, and
// otherwise only says which object was being read.
func Blame(save ID, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, tier.ErrNotFound):
		return &Damage{Save: save, Name: name, Cause: corrupt("it is missing")}
	case errors.Is(err, fault.ErrCorrupt):
		return &Damage{Save: save, Name: name, Cause: err}
	}
	return fmt.Errorf("read %s: %w", name, err)
}

// Reader reads the sections at the end of a shard, each when it is asked for.
type Reader struct {
	Footer
	name   string
	readAt func(p []byte, off int64) error
	tail   []byte
}

// OpenShard reads a shard's footer, and checks that it is the shard wanted.
// The name is for messages.
func OpenShard(name string, save Save, rank int, size int64, readAt func(p []byte, off int64) error) (*Reader, error) {
	const guess = 16 << 10 // nearly always covers the info too
	r := &Reader{name: name, readAt: readAt, tail: make([]byte, min(size, guess))}
	var err error
	if size > 0 {
		err = readAt(r.tail, size-int64(len(r.tail)))
	}
	if err == nil {
		r.Footer, err = footerOf(save, rank, r.tail, size)
	}
	return r, Blame(save.ID, name, err)
}

// footerOf is decodeFooter for the shard of a given save and rank.
func footerOf(save Save, rank int, tail []byte, size int64) (Footer, error) {
	f, err := decodeFooter(tail, size)
	if err == nil && (f.Save != save || f.Rank != rank) {
		err = corrupt("it holds " + f.Shard(f.Rank))
	}
	return f, err
}

// OpenStored is OpenShard on a store, for a shard whose size is on record. It
// reads again before it reports damage. The reader keeps using ctx.
func OpenStored(ctx context.Context, store tier.Store, save Save, rank int, size int64) (r *Reader, err error) {
	err = object.Reread(func() (err error) {
		r, err = openOnce(ctx, store, save, rank, size)
		return err
	})
	return r, err
}

// OpenListed is OpenStored for a shard whose size comes from a listing, or is 0
// if there has been none. A listing can be wrong too, so each further read has
// a new one.
func OpenListed(ctx context.Context, store tier.Store, save Save, rank int, size int64) (r *Reader, err error) {
	err = object.Reread(func() (err error) {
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
func ConfirmShard(ctx context.Context, store tier.Store, save Save, rank int, size int64) error {
	name, n := save.Shard(rank), min(size, footerSize)
	return Blame(save.ID, name, object.Reread(func() error {
		r, err := store.Read(ctx, name, size-n, n+1) // one more byte shows a longer object
		if err != nil {
			return err
		}
		tail, err := io.ReadAll(r)
		if err = errors.Join(err, r.Close()); err != nil {
			return err
		}
		_, err = footerOf(save, rank, tail, size)
		return err
	}))
}

func openOnce(ctx context.Context, store tier.Store, save Save, rank int, size int64) (*Reader, error) {
	name := save.Shard(rank)
	return OpenShard(name, save, rank, size, func(p []byte, off int64) error {
		return object.ReadAt(ctx, store, name, p, off)
	})
}

// section returns a section that has passed its checksum.
func (r *Reader) section(i int) (data []byte, err error) {
	err = object.Reread(func() (err error) {
		data, err = r.sectionOfTail(i)
		if err != nil {
			r.tail = nil // the bad bytes may have come with an earlier read
		}
		return err
	})
	return data, err
}

// sectionOfTail returns a section, first extending the tail to its start if
// need be.
func (r *Reader) sectionOfTail(i int) ([]byte, error) {
	s := r.sections[i]
	if missing := r.Size - int64(len(r.tail)) - s.off; missing > 0 {
		longer := make([]byte, missing, r.Size-s.off)
		if err := r.readAt(longer, s.off); err != nil {
			return nil, err
		}
		longer = append(longer, r.tail...)
		r.tail = longer
	}
	data := r.tail[int64(len(r.tail))-(r.Size-s.off):][:s.size]
	if Checksum(data) != s.sum {
		return nil, corrupt("its index fails its checksum")
	}
	return data, nil
}

// Info reads the info section.
func (r *Reader) Info() (Info, error) {
	data, err := r.section(infoSection)
	var info Info
	if err == nil {
		info, err = decodeInfo(data)
	}
	return info, Blame(r.ID, r.name, err)
}

// Layout reads the layout section, for DecodeLayout.
func (r *Reader) Layout() ([]byte, error) {
	data, err := r.section(layoutSection)
	return data, Blame(r.ID, r.name, err)
}

// Index reads every section.
func (r *Reader) Index() (*Index, error) {
	x := &Index{Shard: Shard{Header: r.Header}}
	var err error
	if x.Layout, err = r.Layout(); err != nil {
		return nil, err
	}
	if x.Info, err = r.Info(); err != nil {
		return nil, err
	}
	table, err := r.section(tableSection)
	if err == nil {
		// Each part has a chunk of about this size in the table, or next to none.
		x.Parts, err = DecodeLayout(make([]Part, 0, min(len(table)/24, len(x.Layout)/16)), x.Layout)
	}
	if err == nil {
		err = x.decodeTable(table, r.dataSize)
	}
	if err == nil && x.content(r.LayoutSum()) != r.Content {
		err = corrupt("its index is not the one that its footer describes")
	}
	if err != nil {
		return nil, Blame(r.ID, r.name, err)
	}
	return x, nil
}

// ReadManifest reads and checks a save's manifest.
func ReadManifest(ctx context.Context, store tier.Store, save Save) (*Manifest, error) {
	name := save.Path(ManifestFile)
	var m *Manifest
	err := object.Reread(func() error {
		data, err := object.ReadAll(ctx, store, name, limit.Manifest)
		if err == nil {
			m, err = DecodeManifest(data)
		}
		if err == nil && m.Save != save {
			err = corrupt("it belongs to " + m.Dir())
		}
		return err
	})
	if err != nil {
		return nil, Blame(save.ID, name, err)
	}
	return m, nil
}

// ReadIndex reads the index of one of a manifest's shards from the store.
func (m *Manifest) ReadIndex(ctx context.Context, store tier.Store, rank int) (*Index, error) {
	r, err := OpenStored(ctx, store, m.Save, rank, m.Shards[rank].Size)
	if err != nil {
		return nil, err
	}
	if r.Content != m.Shards[rank].Content {
		return nil, Blame(m.ID, r.name, corrupt("it is not the shard that was committed"))
	}
	return r.Index()
}

// ListShards returns the sizes of a save's stored shards, by rank.
func ListShards(ctx context.Context, store tier.Store, save Save) (map[int]int64, error) {
	infos, err := object.List(ctx, store, save.Dir())
	sizes := make(map[int]int64, len(infos))
	for _, info := range infos {
		if rank, ok := ParseShardFile(info.Name); ok && !info.Dir {
			sizes[rank] = info.Size
		}
	}
	return sizes, err
}
