package pack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/pool"
)

// Capture copies the state's tensors into an arena, and runs its streams. After that the state
// no longer uses the caller's buffers, and uses the arena until it has been written.
func (s *State) Capture(ctx context.Context, arena *Arena) error {
	if err := s.takeWitnesses(ctx); err != nil {
		return err
	}
	type span struct{ part, at int }
	const spanSize = 8 << 20
	starts, size := make([]int, len(s.parts)), 0
	spans := make([]span, 0, len(s.parts))
	for i, p := range s.parts {
		if s.traits[i].private {
			continue
		}
		if p.size() >= s.ChunkSize { // Copies are fastest to the start of a page.
			size = pool.AlignUp(size)
		}
		starts[i] = size
		size += p.size()
		for at := 0; at < p.size(); at += spanSize {
			spans = append(spans, span{i, at})
		}
	}
	mem := arena.take(size)
	err := inParallel(ctx, len(spans), func(i int) error {
		p, at := &s.parts[spans[i].part], spans[i].at
		return p.copyTo(mem[starts[spans[i].part]+at:][:min(spanSize, p.size()-at)], at)
	})
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	for i, p := range s.parts {
		if !s.traits[i].private {
			s.parts[i] = part{mem: mem[starts[i]:][:p.size()]}
		}
	}
	return s.captureStreams()
}

// captureStreams runs each stream into a buffer of its own, which makes it an ordinary object.
func (s *State) captureStreams() error {
	for _, stream := range s.streams {
		var copied bytes.Buffer
		if err := stream.save(&copied); err != nil {
			return fmt.Errorf("save %q: %w", stream.Name, err)
		}
		stream.Size = copied.Len()
		s.parts[stream.part] = part{mem: copied.Bytes()}
		s.objects = append(s.objects, stream.ObjectSize)
		s.size += int64(stream.Size)
	}
	s.streams = nil
	return nil
}
