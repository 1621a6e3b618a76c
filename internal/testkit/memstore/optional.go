package memstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/tier"
)

func (o *object) rehydrating() bool { return time.Now().Before(o.rehydrated) }

// SetClass implements [tier.Classer].
func (s *Store) SetClass(ctx context.Context, name string, class tier.Class) error {
	if err := check(ctx, name); err != nil {
		return err
	}
	switch class {
	case tier.Hot, tier.Cool, tier.Cold, tier.Archive:
	default:
		return fmt.Errorf("move %s to class %q: %w", name, class, errors.ErrUnsupported)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.objects[name]
	switch {
	case o == nil:
		return fmt.Errorf("move %s: %w", name, tier.ErrNotFound)
	case class == tier.Archive:
		o.rehydrated = time.Time{}
	case o.class == tier.Archive:
		o.rehydrated = time.Now().Add(s.rehydration)
	}
	o.class = class
	return nil
}

// Compose implements [tier.Composer]. It can read any other *Store, also behind
// [Intercept], whose hook does not see those reads.
func (s *Store) Compose(ctx context.Context, name string, src tier.Store, spans []tier.Span, tail []byte, pace func(n int64) error) error {
	from, ok := unwrap(src).(*Store)
	if !ok {
		return fmt.Errorf("copy from %s: %w", src, errors.ErrUnsupported)
	}
	if pace == nil {
		pace = func(int64) error { return nil }
	}
	fetch := func(span tier.Span) ([]byte, error) {
		if err := pace(span.Len); err != nil {
			return nil, err
		}
		data, err := from.read(ctx, span.Name, span.Off, span.Len)
		if err == nil && int64(len(data)) != span.Len {
			return nil, fmt.Errorf("copy from %s: no %d bytes at offset %d", span.Name, span.Len, span.Off)
		}
		return data, err
	}
	return s.Create(ctx, name, func(yield func(tier.Part, error) bool) {
		for _, span := range spans {
			if data, err := fetch(span); !yield(tier.Part{Data: data}, err) {
				return
			}
		}
		if len(tail) > 0 {
			yield(tier.Part{Data: tail}, pace(int64(len(tail))))
		}
	})
}

// Now implements [tier.Clock].
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Add(s.skew), ctx.Err()
}
