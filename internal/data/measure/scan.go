// Package measure reads whole values from a source, in bounded memory, to say something about
// them: a checksum that does not depend on their layout, or the statistics of a tensor.
package measure

import (
	"context"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Window is how many bytes are worth loading at a time.
const Window = 32 << 20

// Sums returns the checksum of each entry's bytes, in row-major order.
func Sums(ctx context.Context, src shard.Source, entries []shard.Entry, window int) ([]format.Sum, error) {
	sums := make([]format.Sum, len(entries))
	hash, current := xxh3.New(), -1
	err := scan(ctx, src, entries, window, func(entry int, data []byte) {
		if entry != current {
			hash.Reset()
			current = entry
		}
		_, _ = hash.Write(data) // A hash never fails.
		sums[entry] = hash.Sum128().Bytes()
	})
	return sums, err
}

// scan gives visit all the bytes of each entry in turn, in order. Each call has whole elements,
// and may use them only until it returns.
func scan(ctx context.Context, src shard.Source, entries []shard.Entry, window int, visit func(entry int, data []byte)) error {
	s := scanner{src: src, visit: visit, buf: make([]byte, 0, window), state: shard.State{}}
	for i := range entries {
		add := s.addTensor
		if entries[i].Kind != shard.KindTensor {
			add = s.readObject
		}
		if err := add(ctx, i, &entries[i]); err != nil {
			return err
		}
	}
	return s.flush(ctx)
}

// scanner gathers as many tensors as fit in its buffer into one load.
type scanner struct {
	src   shard.Source
	visit func(entry int, data []byte)

	buf    []byte
	state  shard.State
	queued []part
}

type part struct {
	entry int
	data  []byte
}

func (s *scanner) addTensor(ctx context.Context, i int, e *shard.Entry) error {
	for skip, total := 0, region.Volume(e.Shape); skip < total; {
		// A multiple of eight elements ends on a byte, whatever their size.
		n := min(total-skip, e.DType.Len(cap(s.buf)-len(s.buf))&^7)
		if _, taken := s.state[e.Name]; taken || n == 0 {
			if err := s.flush(ctx); err != nil {
				return err
			}
			continue
		}
		data := s.buf[len(s.buf):][:e.DType.Size(n)]
		v := shard.Tensor(e.Shape, shard.Piece{Data: shard.Mem(data).As(e.DType), Flat: true, Skip: skip})
		v.Owner = e.Owner
		s.buf, s.state[e.Name], s.queued = s.buf[:len(s.buf)+len(data)], v, append(s.queued, part{i, data})
		skip += n
	}
	return nil
}

func (s *scanner) flush(ctx context.Context) error {
	if len(s.queued) == 0 {
		return nil
	}
	if err := s.src.Load(ctx, s.state); err != nil {
		return err
	}
	for _, p := range s.queued {
		s.visit(p.entry, p.data)
	}
	s.buf, s.state, s.queued = s.buf[:0], shard.State{}, s.queued[:0]
	return nil
}

func (s *scanner) readObject(ctx context.Context, i int, e *shard.Entry) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	v := shard.Stream(nil, func(r io.Reader) error {
		_, err := io.Copy(visitor(func(data []byte) { s.visit(i, data) }), r)
		return err
	})
	v.Owner = e.Owner
	return s.src.Load(ctx, shard.State{e.Name: v})
}

type visitor func(data []byte)

func (v visitor) Write(data []byte) (int, error) {
	v(data)
	return len(data), nil
}
