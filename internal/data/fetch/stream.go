package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/codec"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// A sink takes verified chunks, which it knows by their place in the index.
// Calls for different chunks may run at once.
type sink struct {
	// direct returns the memory where a chunk belongs, if it has one place. The
	// chunk is read there before it is verified.
	direct func(chunk int) []byte
	// put is given every chunk once, with whether it is in direct's memory.
	put func(chunk int, plain []byte, inPlace bool) error
}

// worker is the scratch space of one transfer.
type worker struct {
	stored, plain []byte
	decoder       codec.Decoder
}

const (
	spanSize  = 8 << 20  // of one request
	gapSize   = 64 << 10 // is cheaper to read than to ask around
	smallSize = 64 << 10 // is cheaper to copy than to read on its own
)

// nextSpan returns how many of the chunks one ranged read can bring.
func nextSpan(table []format.Chunk, chunks []int) int {
	first := &table[chunks[0]]
	prev, plain := first, int(first.Plain)
	for n := 1; n < len(chunks); n++ {
		c := &table[chunks[n]]
		plain += int(c.Plain)
		gap := c.Offset - prev.End()
		if c.Lender != first.Lender || gap < 0 || gap > gapSize || c.End()-first.Offset > spanSize || plain > 4*spanSize {
			return n
		}
		prev = c
	}
	return len(chunks)
}

// stream takes a span's chunks from r, which starts at the first of them. It
// returns how many it delivered.
func (w *worker) stream(r io.Reader, table []format.Chunk, chunks []int, to sink) (int, error) {
	at := table[chunks[0]].Offset
	for done := 0; done < len(chunks); {
		c := &table[chunks[done]]
		if c.Offset > at {
			w.stored = pool.Grow(w.stored, int(c.Offset-at))
			if err := object.Fill(r, w.stored); err != nil {
				return done, err
			}
		}
		if c.Codec == codec.Raw && c.Stored >= smallSize {
			plain, inPlace := w.room(to, chunks[done], c)
			if err := object.Fill(r, plain); err != nil {
				return done, err
			}
			if err := deliver(to, chunks[done], c, plain, inPlace); err != nil {
				return done, err
			}
			at, done = c.End(), done+1
			continue
		}

		end := done + 1
		for end < len(chunks) && table[chunks[end]].Stored < smallSize && table[chunks[end]].End()-c.Offset <= format.MaxChunk {
			end++
		}
		at = table[chunks[end-1]].End()
		w.stored = pool.Grow(w.stored, int(at-c.Offset))
		if err := object.Fill(r, w.stored); err != nil {
			return done, err
		}
		for start := c.Offset; done < end; done++ {
			c := &table[chunks[done]]
			if err := w.decode(to, chunks[done], c, w.stored[c.Offset-start:][:c.Stored]); err != nil {
				return done, err
			}
		}
	}
	return len(chunks), nil
}

func (w *worker) decode(to sink, chunk int, c *format.Chunk, stored []byte) error {
	if c.Codec == codec.Raw {
		return deliver(to, chunk, c, stored, false)
	}
	plain, inPlace := w.room(to, chunk, c)
	if err := w.decoder.Decode(plain, stored, c.Codec); err != nil {
		return fmt.Errorf("%w: the chunk at offset %d: %w", fault.ErrCorrupt, c.Offset, err)
	}
	return deliver(to, chunk, c, plain, inPlace)
}

// room returns memory for a chunk's plain bytes: the sink's own if it can.
func (w *worker) room(to sink, chunk int, c *format.Chunk) (plain []byte, inPlace bool) {
	if to.direct != nil {
		if plain = to.direct(chunk); plain != nil {
			return plain, true
		}
	}
	w.plain = pool.Grow(w.plain, int(c.Plain))
	return w.plain, false
}

func deliver(to sink, chunk int, c *format.Chunk, plain []byte, inPlace bool) error {
	if err := c.Verify(plain); err != nil {
		return err
	}
	if err := to.put(chunk, plain, inPlace); err != nil {
		return sinkError{err}
	}
	return nil
}

// sinkError is a failure of the caller's, which no other copy would mend.
type sinkError struct{ error }

func (e sinkError) Unwrap() error { return e.error }

func isSinkError(err error) bool { return errors.As(err, new(sinkError)) }

// DamageIn returns the damage that a read found in its checkpoint, or nil. What
// the caller's own functions and contexts report is never that, whatever it wraps.
func DamageIn(ctx context.Context, err error) *object.Damage {
	if isSinkError(err) || ctx.Err() != nil {
		return nil
	}
	damage, _ := errors.AsType[*object.Damage](err)
	return damage
}

// packInto returns a sink that lays the chunks end to end in buf.
func packInto(buf []byte, table []format.Chunk, chunks []int) sink {
	places := make(map[int][]byte, len(chunks))
	for _, chunk := range chunks {
		places[chunk], buf = buf[:table[chunk].Plain], buf[table[chunk].Plain:]
	}
	return sink{
		direct: func(chunk int) []byte { return places[chunk] },
		put: func(chunk int, plain []byte, inPlace bool) error {
			if !inPlace {
				copy(places[chunk], plain)
			}
			return nil
		},
	}
}
