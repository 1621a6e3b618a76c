package fetch

import (
	"context"
	"fmt"
	"io"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// A worker is the scratch space for reading one span. A Fetcher has a fixed number, which
// bounds both its memory and its requests in flight.
type worker struct {
	stored, plain []byte
	decoder       codec.Decoder
}

// takeWorker waits for an idle worker. The caller must give it to returnWorker.
func (f *Fetcher) takeWorker(ctx context.Context) (*worker, error) {
	select {
	case w := <-f.workers:
		if w == nil {
			w = &worker{}
		}
		return w, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (f *Fetcher) returnWorker(w *worker) { f.workers <- w }

// smallChunk is the stored size below which it is cheaper to read chunks together and copy
// them than to read each into its place.
const smallChunk = 64 << 10

// stream reads a span's chunks from r, which starts at the first of them, and decodes and
// delivers them in order. It returns how many it delivered, also with an error.
func (w *worker) stream(r io.Reader, table []format.Chunk, span []int, to sink) (delivered int, err error) {
	at := table[span[0]].Offset // of r's next byte
	for delivered < len(span) {
		first := &table[span[delivered]]
		if gap := first.Offset - at; gap > 0 {
			if _, err := w.readStored(r, gap); err != nil {
				return delivered, err
			}
		}

		if first.Codec == codec.Raw && first.Stored >= smallChunk {
			if err := w.readRaw(r, to, span[delivered], first); err != nil {
				return delivered, err
			}
			at = first.End()
			delivered++
			continue
		}

		group := nextGroup(table, span[delivered:])
		start, size := rangeOf(table, group)
		stored, err := w.readStored(r, size)
		if err != nil {
			return delivered, err
		}
		at = start + size
		n, err := w.decodeAll(to, table, group, stored)
		delivered += n
		if err != nil {
			return delivered, err
		}
	}
	return delivered, nil
}

// decodeAll delivers chunks from the stored bytes of their range, and returns how many it has.
func (w *worker) decodeAll(to sink, table []format.Chunk, chunks []int, stored []byte) (int, error) {
	start := table[chunks[0]].Offset
	for i, chunk := range chunks {
		c := &table[chunk]
		if err := w.decode(to, chunk, c, stored[c.Offset-start:][:c.Stored]); err != nil {
			return i, err
		}
	}
	return len(chunks), nil
}

// nextGroup returns the first of the chunks, with as many small ones after it as fit in
// the scratch space.
func nextGroup(table []format.Chunk, chunks []int) []int {
	start := table[chunks[0]].Offset
	for n := 1; n < len(chunks); n++ {
		if c := &table[chunks[n]]; c.Stored >= smallChunk || c.End()-start > format.MaxChunk {
			return chunks[:n]
		}
	}
	return chunks
}

// readStored returns the next n bytes of r, in scratch space that the next call reuses.
func (w *worker) readStored(r io.Reader, n int64) ([]byte, error) {
	w.stored = pool.Grow(w.stored, int(n))
	return w.stored, object.Fill(r, w.stored)
}

// readRaw reads a chunk that needs no decoding straight to where it belongs, and delivers it.
func (w *worker) readRaw(r io.Reader, to sink, chunk int, c *format.Chunk) error {
	plain, inPlace := w.bufferFor(to, chunk, c)
	if err := object.Fill(r, plain); err != nil {
		return err
	}
	return to.deliver(chunk, c, plain, inPlace)
}

// decode turns a chunk's stored bytes into its plain ones, and delivers it.
func (w *worker) decode(to sink, chunk int, c *format.Chunk, stored []byte) error {
	if c.Codec == codec.Raw {
		return to.deliver(chunk, c, stored, false)
	}
	plain, inPlace := w.bufferFor(to, chunk, c)
	if err := w.decoder.Decode(plain, stored, c.Codec); err != nil {
		return fmt.Errorf("%w: the chunk at offset %d: %w", fault.ErrCorrupt, c.Offset, err)
	}
	return to.deliver(chunk, c, plain, inPlace)
}

// bufferFor returns memory for a chunk's plain bytes: the sink's own if it offers any, and
// otherwise scratch space.
func (w *worker) bufferFor(to sink, chunk int, c *format.Chunk) (plain []byte, inPlace bool) {
	if to.direct != nil {
		if place := to.direct(chunk); place != nil {
			return place, true
		}
	}
	w.plain = pool.Grow(w.plain, int(c.Plain))
	return w.plain, false
}
