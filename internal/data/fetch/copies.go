package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// copies are the places where one shard's chunks may be found. They all number
// the chunks alike.
type copies struct {
	*Fetcher
	index  *format.Index // of local if there is one, and otherwise the store's
	local  *spool.Shard  // or nil
	cache  *spool.Cache  // or nil
	stored func() (*format.Index, error)
	warned atomic.Bool
	// Without mustCache, a chunk that cannot be cached is left for the other
	// ranks to download too.
	mustCache bool
}

// open finds a shard's copies. With share, downloads may go through the cache.
func (f *Fetcher) open(ctx context.Context, rank int, share bool) (*copies, error) {
	c := &copies{Fetcher: f, stored: sync.OnceValues(func() (*format.Index, error) { return f.StoredIndex(ctx, rank) })}
	c.openLocal(rank)
	if c.local != nil {
		return c, nil
	}
	var err error
	if c.index, err = c.stored(); err != nil {
		return nil, err
	}
	if f.Spool != nil {
		c.cache, _ = f.Spool.OpenCache(c.index, share) // it is only a cache
	}
	return c, nil
}

// openLocal looks in the spool for the shard that was committed. Files of the same
// id and other content are another launch's, and are passed over.
func (c *copies) openLocal(rank int) {
	files, err := c.spooled()
	if err != nil {
		c.warn(err)
	}
	for _, file := range files {
		if file.Rank != rank {
			continue
		}
		local, err := c.Spool.OpenShard(file)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) { // it was only just overwritten
				c.warn(err)
			}
			continue
		}
		if local.Content == c.Manifest.Shards[rank].Content {
			if c.index, err = local.Index(); err == nil {
				c.local = local
				return
			}
			c.warn(err)
		}
		local.Close()
	}
}

func (c *copies) warn(err error) {
	if !c.warned.Swap(true) {
		c.Logger.Warn("a copy in the spool is bad; reading from the store instead", "checkpoint", c.Manifest.ID, "error", err)
	}
}

func (c *copies) close() {
	if c.local != nil {
		c.local.Close()
	}
	if c.cache != nil {
		c.cache.Close()
	}
}

// read delivers chunks, given in ascending order, with spans in parallel.
// Shared says which of them the node's other ranks want too; it may be nil.
func (c *copies) read(ctx context.Context, chunks []int, shared func(chunk int) bool, to sink) error {
	var spans [][]int
	for len(chunks) > 0 {
		n := nextSpan(c.index.Chunks, chunks)
		spans, chunks = append(spans, chunks[:n]), chunks[n:]
	}
	g, ctx := errgroup.WithContext(ctx)
	for _, span := range rotate(spans, c.Rank, c.World) {
		var w *worker
		select {
		case w = <-c.workers:
		case <-ctx.Done():
			g.Go(func() error { return context.Cause(ctx) })
			return g.Wait()
		}
		if w == nil {
			w = &worker{}
		}
		g.Go(func() error {
			defer func() { c.workers <- w }()
			return c.readSpan(ctx, w, span, shared, to)
		})
	}
	return g.Wait()
}

// rotate starts each rank at another place in a list that they all go through,
// so that they do not all ask for the same thing at once.
func rotate[T int | []int](list []T, rank, world int) []T {
	if world <= 1 || len(list) == 0 {
		return list
	}
	const golden = 40503 // spreads neighbours, who share a node, over the whole list
	start := rank * golden % (1 << 16) * len(list) >> 16
	return slices.Concat(list[start:], list[:start])
}

func (c *copies) readSpan(ctx context.Context, w *worker, span []int, shared func(int) bool, to sink) error {
	if c.local != nil {
		n, err := c.readLocal(ctx, w, span, to)
		if err == nil || isSinkError(err) {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c.warn(object.ReadError(c.Manifest.ID, c.local.Name, err))
		span = span[n:]
	}
	if c.cache == nil {
		return c.download(ctx, w, span, to)
	}

	span, err := c.readCache(w, span, to)
	if err != nil || len(span) == 0 {
		return err
	}
	if shared == nil || !slices.ContainsFunc(span, shared) {
		return c.download(ctx, w, span, to)
	}
	defer c.cache.Claim(ctx, span[0], span[len(span)-1])()
	if span, err = c.readCache(w, span, to); err != nil {
		return err
	}
	return c.download(ctx, w, span, sink{direct: to.direct, put: func(chunk int, plain []byte, inPlace bool) error {
		if shared(chunk) {
			if err := c.cache.Write(chunk, plain); err != nil && c.mustCache {
				return err
			}
		}
		return to.put(chunk, plain, inPlace)
	}})
}

// readLocal returns how many chunks it delivered.
func (c *copies) readLocal(ctx context.Context, w *worker, span []int, to sink) (int, error) {
	table := c.index.Chunks
	start := table[span[0]].Offset
	size := table[span[len(span)-1]].End() - start
	if !c.local.Direct() {
		return w.stream(c.local.Section(start, size), table, span, to)
	}
	buf, err := c.staging.Get(ctx)
	if err != nil {
		return 0, err
	}
	defer c.staging.Put(buf)
	return w.stream(c.local.Staged(buf, start, size), table, span, to)
}

// readCache delivers what the cache has, and returns the rest.
func (c *copies) readCache(w *worker, span []int, to sink) (missing []int, err error) {
	has := c.cache.Has(span[0], span[len(span)-1])
	for _, chunk := range span {
		if has(chunk) {
			if plain, inPlace := w.room(to, chunk, &c.index.Chunks[chunk]); c.cache.Read(chunk, plain) {
				if err := deliver(to, chunk, &c.index.Chunks[chunk], plain, inPlace); err == nil {
					continue
				} else if isSinkError(err) {
					return nil, err
				}
			}
		}
		missing = append(missing, chunk)
	}
	return missing, nil
}

func (c *copies) download(ctx context.Context, w *worker, chunks []int, to sink) error {
	for len(chunks) > 0 {
		x, err := c.stored()
		if err != nil {
			return err
		}
		n, err := c.downloadSpan(ctx, w, x, chunks[:nextSpan(x.Chunks, chunks)], to)
		if err != nil {
			return err
		}
		chunks = chunks[n:]
	}
	return nil
}

// downloadSpan delivers the chunks that one ranged read brings, and returns how
// many there were. It stops after a chunk that it had to read again.
func (c *copies) downloadSpan(ctx context.Context, w *worker, x *format.Index, span []int, to sink) (delivered int, err error) {
	save, rank := x.Holder(&x.Chunks[span[0]])
	var sinkErr error // is kept from Reread, since it may wrap anything
	err = object.Reread(func() error {
		start, end := x.Chunks[span[0]].Offset, x.Chunks[span[len(span)-1]].End()
		n := 0
		err := c.withRange(ctx, save.Shard(rank), start, end-start, func(r io.Reader) (err error) {
			n, err = w.stream(r, x.Chunks, span, to)
			return err
		})
		delivered, span = delivered+n, span[n:]
		switch {
		case isSinkError(err):
			sinkErr, err = err, nil
		case err != nil && !errors.Is(err, object.ErrShort):
			// The chunks after the bad one must not use up its reads. A reply that
			// is cut short does not say which chunk is the bad one.
			span = span[:1]
		}
		return err
	})
	return delivered, cmp.Or(sinkErr, object.ReadError(save.ID, save.Shard(rank), err))
}

func (f *Fetcher) withRange(ctx context.Context, name string, off, n int64, use func(io.Reader) error) error {
	if n == 0 { // all zeros, of which nothing is stored
		return use(nil)
	}
	if err := f.Meter.Admit(ctx, n); err != nil {
		return err
	}
	r, err := f.Store.Read(ctx, name, off, n)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }() // every byte used has been verified
	return use(r)
}
