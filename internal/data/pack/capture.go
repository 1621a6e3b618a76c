package pack

import (
	"bytes"
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/pool"
)

// Capture copies the state into arena, and runs its streams. After that the state no longer
// uses the caller's buffers, and uses the arena until it has been written. Capture returns the
// arena, or a larger one that took its place, to be given to the next capture.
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
		if p.size() >= s.ChunkSize {
			size = pool.AlignUp(size)
		}
		starts[i] = size
		size += p.size()
		for at := 0; at < p.size(); at += spanSize {
			spans = append(spans, span{i, at})
		}
	}
	if size > cap(arena) {
		arena = pool.AllocHuge(size + size/64) // objects vary in size from save to save
	}
	arena = arena[:cap(arena)]
	err := inParallel(ctx, len(spans), func(i int) error {
		p, at := &s.parts[spans[i].part], spans[i].at
		return p.copyTo(arena[starts[spans[i].part]+at:][:min(spanSize, p.size()-at)], at)
	})
	if err != nil {
		return arena, err
	}
	for i, p := range s.parts {
		s.parts[i] = part{mem: arena[starts[i]:][:p.size()]}
	}
	return arena, s.captureStreams()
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
