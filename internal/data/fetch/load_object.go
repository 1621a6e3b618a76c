package fetch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// loadObject loads a value that is not a tensor from the one shard that holds it.
func (f *Fetcher) loadObject(ctx context.Context, o place.Object, p *Progress) error {
	for rank := range f.Manifest.Placements[o.Entry].Pieces() {
		if err := f.loadObjectFrom(ctx, rank, o, p); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fetcher) loadObjectFrom(ctx context.Context, rank int, o place.Object, p *Progress) error {
	entry := &f.Manifest.Entries[o.Entry]
	// Every rank loads a shared object. A small one is not worth a connection from each to one peer.
	share, mode := f.Peers != nil && entry.Owner == shard.Shared && entry.Size > format.MaxChunk, cacheIfPresent
	if share {
		mode = cacheIfPossible
	}
	from, err := f.openShard(ctx, rank, mode)
	if err != nil {
		return err
	}
	defer from.close()
	part, end := from.index.PartsNamed(entry.Name)
	if end != part+1 || from.index.Parts[part].Kind != entry.Kind {
		return f.manifestDamage()
	}
	r := &objectReader{ctx: ctx, shard: from, shared: share, progress: p, Warner: place.Warner{Name: entry.Name, Tell: f.Warn}}
	r.next, r.end = from.index.ChunksOf(part)
	err = o.Value.Load(r)
	if r.err != nil { // a failed read counts, even if the caller's Load hid or replaced it
		return r.err
	}
	if err != nil {
		return sinkError{fmt.Errorf("restore %q: %w", entry.Name, err)}
	}
	return nil
}

// objectReader streams an object to the caller, a window of verified chunks at a time.
type objectReader struct {
	place.Warner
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
	const windowChunks = 16
	table := r.shard.index.Chunks
	var chunks []int
	size := 0
	for ; r.next < r.end && len(chunks) < windowChunks; r.next++ {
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
