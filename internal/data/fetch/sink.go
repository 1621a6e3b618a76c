package fetch

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// A sink takes the chunks of a read, which it knows by their positions in the shard's
// chunk table. Calls for different chunks may run at once.
type sink struct {
	// put is given each chunk once, after it has been verified. With inPlace, plain is
	// the memory that direct returned. Otherwise it is valid only during the call.
	put func(chunk int, plain []byte, inPlace bool) error
	// direct, if set, returns the memory where a chunk belongs, or nil if it has no one
	// place. The chunk is read there before it is verified, which saves a copy.
	direct func(chunk int) []byte
	// shared, if set, reports whether other ranks want a chunk too.
	shared func(chunk int) bool
	// count, if set, is given the size of each chunk that is delivered.
	count *atomic.Int64
}

// countedIn returns the sink with another count.
func (s sink) countedIn(count *atomic.Int64) sink {
	s.count = count
	return s
}

// isShared reports whether other ranks want a chunk too.
func (s sink) isShared(chunk int) bool { return s.shared != nil && s.shared(chunk) }

// deliver verifies the plain bytes of the chunk c, and puts them in the sink. Every chunk
// goes through it, whatever its source.
func (s sink) deliver(chunk int, c *format.Chunk, plain []byte, inPlace bool) error {
	if err := c.Verify(plain); err != nil {
		return err
	}
	if err := s.put(chunk, plain, inPlace); err != nil {
		return sinkError{err}
	}
	if s.count != nil {
		s.count.Add(int64(len(plain)))
	}
	return nil
}

// bufferSink returns a sink that lays the given chunks end to end in buf.
func bufferSink(buf []byte, table []format.Chunk, chunks []int) sink {
	places := make(map[int][]byte, len(chunks))
	for _, chunk := range chunks {
		size := table[chunk].Plain
		places[chunk] = buf[:size]
		buf = buf[size:]
	}
	return placesSink(places)
}

// placesSink returns a sink that puts each chunk in the memory that is given for it.
func placesSink(places map[int][]byte) sink {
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

// sinkError is a failure to take good bytes, such as an error from the caller's device.
// Reading them from another source would not help, and the checkpoint is not at fault.
type sinkError struct{ error }

func (e sinkError) Unwrap() error { return e.error }

func isSinkError(err error) bool {
	_, ok := errors.AsType[sinkError](err)
	return ok
}

// DamageIn returns the damage that a read found in its checkpoint, or nil. An error from
// the caller's own functions or context is never damage, whatever it wraps.
func DamageIn(ctx context.Context, err error) *object.Damage {
	if isSinkError(err) || ctx.Err() != nil {
		return nil
	}
	damage, _ := errors.AsType[*object.Damage](err)
	return damage
}
