package pack

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// copyOut reads the caller's data, which for a device runs the caller's code.
func copyOut(data shard.Data, p []byte, off int) error {
	return fault.Guard(func() error { return fault.Callback(data.CopyTo(p, off)) })
}

// inParallel calls do for 0 to n-1, on as many cores as a memory bus can feed. The goroutines
// share a counter, because there may be a million calls that each take less time than
// starting a goroutine does.
func inParallel(ctx context.Context, n int, do func(i int) error) error {
	var next atomic.Int64
	var g errgroup.Group
	for range min(n, runtime.GOMAXPROCS(0), 16) {
		g.Go(func() error {
			for ctx.Err() == nil {
				i := int(next.Add(1)) - 1
				if i >= n {
					break
				}
				if err := do(i); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	return g.Wait()
}

// Feed returns the state as a shard to write. Each try at writing needs a new feed, and there
// can be another only while the state is [State.Repeatable].
func (s *State) Feed(ctx context.Context, header format.Header, labels format.Labels) (*Feed, error) {
	if err := s.takeWitnesses(ctx); err != nil {
		return nil, err
	}
	chunks := make([]format.Chunk, 0, s.countChunks())
	for i, p := range s.parts {
		size := s.chunkSize(i)
		for at := 0; at < p.size(); at += size {
			chunks = append(chunks, format.Chunk{Part: int32(i), At: at, Plain: int32(min(size, p.size()-at))})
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

// read is [Feed.Read] for a state in memory. It sums the copy, so the sum fits the bytes that
// are written even if the caller changes its buffer meanwhile.
func (s *State) read(ctx context.Context, chunks []*format.Chunk, buf []byte) error {
	for _, c := range chunks {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := s.parts[c.Part].copyTo(buf[:c.Plain], c.At); err != nil {
			return err
		}
		c.Sum = format.Checksum(buf[:c.Plain])
		buf = buf[c.Plain:]
	}
	return nil
}

// view returns the caller's memory from the start of one chunk to the end of another. It
// returns nil if they are in different parts, or on a device.
func (s *State) view(first, last *format.Chunk) []byte {
	p := &s.parts[first.Part]
	if p.device != nil || first.Part != last.Part {
		return nil
	}
	return p.mem[first.At : last.At+int(last.Plain)]
}
