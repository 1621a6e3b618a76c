package fetch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
)

// objectWindow is about how many bytes of objects are in memory at once.
const objectWindow = 16 * format.MaxChunk

// loadObjects loads the values that are not tensors. It calls their functions one at a time,
// in order. Small ones are fetched together beforehand, since each would otherwise cost a request.
func (f *Fetcher) loadObjects(ctx context.Context, objects []place.Object, p *Progress) (err error) {
	for len(objects) > 0 && err == nil {
		n := f.countSmall(objects)
		if n > 0 {
			err = f.loadSmallObjects(ctx, objects[:n], p)
		} else {
			err = f.streamObject(ctx, &objects[0], p)
		}
		objects = objects[max(n, 1):]
	}
	return err
}

// countSmall returns how many of the objects, from the first on, are small and fit in a window.
func (f *Fetcher) countSmall(objects []place.Object) int {
	total := 0
	for n := range objects {
		size := f.Manifest.Entries[objects[n].Entry].Size
		total += size
		if size > format.MaxChunk || total > objectWindow {
			return n
		}
	}
	return len(objects)
}

// holderOf returns the rank whose shard has an object. The manifest gives each exactly one.
func (f *Fetcher) holderOf(o *place.Object) (holder int) {
	for rank := range f.Manifest.Placements[o.Entry].Pieces() {
		holder = rank
	}
	return holder
}

// partOf returns an object's part in its holder's shard.
func (f *Fetcher) partOf(x *format.Index, o *place.Object) (int, error) {
	entry := &f.Manifest.Entries[o.Entry]
	part, end := x.PartsNamed(entry.Name)
	if end != part+1 || x.Parts[part].Kind != entry.Kind {
		return 0, f.manifestDamage()
	}
	return part, nil
}

// callLoad gives an object's bytes to the caller's function.
func (f *Fetcher) callLoad(o *place.Object, r io.Reader) error {
	name := f.Manifest.Entries[o.Entry].Name
	err := o.Value.Load(struct {
		io.Reader
		place.Warner
	}{r, place.Warner{Name: name, Tell: f.Warn}})
	if err != nil {
		return sinkError{fmt.Errorf("restore %q: %w", name, err)}
	}
	return nil
}

// smallObject is an object with its verified bytes.
type smallObject struct {
	*place.Object
	data []byte
}

func (f *Fetcher) loadSmallObjects(ctx context.Context, objects []place.Object, p *Progress) error {
	all, byRank := make([]smallObject, len(objects)), map[int][]*smallObject{}
	for i := range objects {
		all[i].Object = &objects[i]
		rank := f.holderOf(&objects[i])
		byRank[rank] = append(byRank[rank], &all[i])
	}
	g, fetching := errgroup.WithContext(ctx)
	g.SetLimit(object.Parallel / 2)
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		g.Go(func() error { return f.fetchSmallObjects(fetching, rank, byRank[rank]) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	for _, o := range all {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := f.callLoad(o.Object, bytes.NewReader(o.data)); err != nil {
			return err
		}
		p.Add(len(o.data))
	}
	return nil
}

// fetchSmallObjects fills in the bytes of objects that one shard holds. It shares none with other
// ranks, since they are not worth a connection from each rank to one peer.
func (f *Fetcher) fetchSmallObjects(ctx context.Context, rank int, objects []*smallObject) error {
	from, err := f.openShard(ctx, rank, cacheIfPresent)
	if err != nil {
		return err
	}
	defer from.close()
	table, places := from.index.Chunks, map[int][]byte{}
	for _, o := range objects {
		part, err := f.partOf(from.index, o.Object)
		if err != nil {
			return err
		}
		o.data = make([]byte, from.index.SizeOf(part))
		for chunk, end := from.index.ChunksOf(part); chunk < end; chunk++ {
			places[chunk] = o.data[table[chunk].At:][:table[chunk].Plain]
		}
	}
	return from.read(ctx, slices.Sorted(maps.Keys(places)), placesSink(places))
}

// streamObject loads a large object as its function reads it.
func (f *Fetcher) streamObject(ctx context.Context, o *place.Object, p *Progress) error {
	share, mode := f.Peers != nil && f.Manifest.Entries[o.Entry].Owner == shard.Shared, cacheIfPresent
	if share {
		mode = cacheIfPossible
	}
	from, err := f.openShard(ctx, f.holderOf(o), mode)
	if err != nil {
		return err
	}
	defer from.close()
	part, err := f.partOf(from.index, o)
	if err != nil {
		return err
	}
	r := &objectReader{ctx: ctx, shard: from, shared: share, progress: p}
	r.next, r.end = from.index.ChunksOf(part)
	err = f.callLoad(o, r)
	return cmp.Or(r.err, err) // A failed read counts, even if the caller's function hid or replaced it.
}

// objectReader streams an object to the caller, a window of verified chunks at a time.
type objectReader struct {
	ctx       context.Context
	shard     *shardReader
	shared    bool // other ranks load the object too
	progress  *Progress
	next, end int // the chunks that are still to be fetched
	buf       []byte
	window    bytes.Reader // the part of buf that the caller has yet to read
	err       error
}

func (r *objectReader) Read(p []byte) (int, error) {
	if r.window.Len() == 0 && r.next < r.end && r.err == nil {
		r.err = r.fetchWindow()
	}
	if r.err != nil {
		return 0, r.err
	}
	if r.window.Len() == 0 {
		return 0, io.EOF
	}
	return r.window.Read(p)
}

func (r *objectReader) fetchWindow() error {
	table := r.shard.index.Chunks
	var chunks []int
	size := 0
	for ; r.next < r.end && size < objectWindow; r.next++ {
		chunks = append(chunks, r.next)
		size += int(table[r.next].Plain)
	}
	r.buf = slices.Grow(r.buf[:0], size)[:size]
	to := bufferSink(r.buf, table, chunks)
	to.shared = func(int) bool { return r.shared }
	err := r.shard.read(r.ctx, chunks, to)
	r.window.Reset(r.buf)
	r.progress.Add(size)
	return err
}
