package pack

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
)

// Freeze sums the state's tensors as they are now. A feed that later reads anything else cannot
// be sealed, so a tensor that the caller changes during the write is never stored torn.
func (s *State) Freeze(ctx context.Context, buffers *pool.Pool) error {
	feed, err := s.Feed(ctx, format.Header{}, format.Labels{})
	if err == nil {
		err = feed.Sum(ctx, buffers)
	}
	if err == nil {
		s.frozen = feed.Chunks
	}
	return err
}

// checkUnchanged names the first tensor that the feed has read otherwise than Freeze did.
func (f *Feed) checkUnchanged() error {
	if f.state == nil {
		return nil
	}
	for i, was := range f.state.frozen {
		if f.Chunks[i].Sum == was.Sum {
			continue
		}
		parts, err := format.DecodeLayout(nil, f.Layout)
		if err != nil {
			return err
		}
		return place.Invalid(parts[was.Part].Name, errors.New("it changed while it was being written: after a ModeBorrow save, call WaitLocal before changing the state"))
	}
	return nil
}
