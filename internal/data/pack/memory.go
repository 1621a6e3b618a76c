package pack

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Capture copies the state into arena, growing it if need be, after which the
// caller's buffers are free. It returns the arena for the next capture.
func (s *State) Capture(ctx context.Context, arena []byte) ([]byte, error) {
	if err := s.takeWitnesses(ctx); err != nil {
		return arena, err
	}
	// Large parts start on a page, where copies are fastest.
	starts, size := make([]int, len(s.parts)), 0
	type span struct{ part, at int }
	const spanSize = 8 << 20
	spans := make([]span, 0, len(s.parts))
	for i, p := range s.parts {
		if p.size >= s.ChunkSize {
			size = pool.AlignUp(size)
		}
		starts[i], size = size, size+p.size
		for at := 0; at < p.size; at += spanSize {
			spans = append(spans, span{i, at})
		}
	}
	if size > cap(arena) {
		arena = pool.AllocHuge(size + size/64) // objects vary in size from save to save
	}
	arena = arena[:cap(arena)]
	err := each(ctx, len(spans), func(i int) error {
		p, at := &s.parts[spans[i].part], spans[i].at
		return copyOut(p.data, arena[starts[spans[i].part]+at:][:min(spanSize, p.size-at)], p.off+at)
	})
	if err != nil {
		return arena, err
	}
	for i, p := range s.parts {
		s.parts[i] = part{shard.Mem(arena[starts[i]:][:p.size]), 0, p.size}
	}

	for _, stream := range s.streams {
		var copied bytes.Buffer
		if err := stream.save(&copied); err != nil {
			return arena, fmt.Errorf("save %q: %w", stream.Name, err)
		}
		stream.Size = copied.Len()
		s.parts[stream.part] = part{shard.Mem(copied.Bytes()), 0, stream.Size}
		s.objects, s.size = append(s.objects, stream.ObjectSize), s.size+int64(stream.Size)
	}
	s.streams = nil
	return arena, nil
}

func (s *State) takeWitnesses(ctx context.Context) error {
	if err := s.takeSamples(ctx); err != nil {
		return err
	}
	replicas := s.replicas
	err := each(ctx, len(replicas), func(i int) error {
		data, witness := replicas[i].data, &s.witnesses[replicas[i].witness]
		if mem, ok := data.Bytes(); ok {
			witness.Sum = format.Checksum(mem)
			return nil
		}
		h, buf := xxh3.New(), make([]byte, min(data.Size(), s.ChunkSize))
		for at := 0; at < data.Size(); at += len(buf) {
			buf = buf[:min(len(buf), data.Size()-at)]
			if err := copyOut(data, buf, at); err != nil {
				return err
			}
			_, _ = h.Write(buf) // a hash takes all it is given
		}
		witness.Sum = h.Sum128().Bytes()
		return nil
	})
	if err == nil {
		s.replicas = nil
	}
	return err
}

// copyOut reads the caller's data, which for a device runs the caller's code.
func copyOut(data shard.Data, p []byte, off int) error {
	return fault.Guard(func() error { return fault.Callback(data.CopyTo(p, off)) })
}

// each calls do for 0 to n-1, on as many cores as a memory bus can feed.
func each(ctx context.Context, n int, do func(i int) error) error {
	var next atomic.Int64
	var g errgroup.Group
	for range min(n, runtime.GOMAXPROCS(0), 16) {
		g.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	return g.Wait()
}

// Feed returns the state as a shard to write. Call it again for another try.
func (s *State) Feed(ctx context.Context, header format.Header, labels format.Labels) (*Feed, error) {
	if err := s.takeWitnesses(ctx); err != nil {
		return nil, err
	}
	chunks := make([]format.Chunk, 0, s.chunks)
	for i, p := range s.parts {
		size := s.chunkSize(s.dtypes[i])
		for at := 0; at < p.size; at += size {
			chunks = append(chunks, format.Chunk{Part: int32(i), At: at, Plain: int32(min(size, p.size-at))})
		}
	}
	return &Feed{
		Shard: format.Shard{
			Header: header,
			Layout: s.layout.Bytes(),
			Chunks: chunks,
			Info:   format.Info{Size: s.size, Objects: slices.Clone(s.objects), Witnesses: s.witnesses, Labels: labels},
		},
		DTypes: s.dtypes,
		Read:   s.read,
		state:  s,
	}, nil
}

func (s *State) read(ctx context.Context, chunks []*format.Chunk, buf []byte) error {
	for _, c := range chunks {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		p := &s.parts[c.Part]
		if err := copyOut(p.data, buf[:c.Plain], p.off+c.At); err != nil {
			return err
		}
		c.Sum, buf = format.Checksum(buf[:c.Plain]), buf[c.Plain:]
	}
	return nil
}

// view returns the memory of neighbouring chunks, if it is all in one buffer.
func (s *State) view(first, last *format.Chunk) []byte {
	p := &s.parts[first.Part]
	mem, ok := p.data.Bytes()
	if !ok || first.Part != last.Part {
		return nil
	}
	return mem[p.off+first.At : p.off+last.At+int(last.Plain)]
}
