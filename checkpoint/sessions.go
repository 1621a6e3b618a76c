package checkpoint

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/session"
)

// sessions has the job's current session, which a rollback replaces.
type sessions struct {
	current atomic.Pointer[session.Session] // nil until the job has joined

	mu   sync.Mutex
	held chan struct{} // is closed when the holder is done; nil if there is none
}

// settled returns the current session, once no rollback is under way. If there is nothing to
// wait for, it succeeds even if ctx has ended.
func (s *sessions) settled(ctx context.Context) (*session.Session, error) {
	s.mu.Lock()
	held := s.held
	s.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return s.current.Load(), nil
}

// hold returns the current session, which nobody else replaces until release is called.
func (s *sessions) hold(ctx context.Context) (_ *session.Session, release func(), err error) {
	for err == nil {
		s.mu.Lock()
		free := s.held == nil
		if free {
			s.held = make(chan struct{})
		}
		s.mu.Unlock()
		if free {
			return s.current.Load(), s.release, nil
		}
		_, err = s.settled(ctx)
	}
	return nil, nil, err
}

func (s *sessions) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.held)
	s.held = nil
}

// await has the current session wait for a save. If a rollback ends that session meanwhile, the
// next one says what has become of the save.
func (s *sessions) await(ctx context.Context, id ID, wait func(*session.Session, context.Context, format.ID) error) error {
	for asked := s.current.Load(); ; {
		err := wait(asked, ctx, format.ID(id))
		if !errors.Is(err, ErrFenced) && !errors.Is(err, ErrClosed) {
			return err
		}
		now, waitErr := s.settled(ctx)
		if waitErr != nil {
			return waitErr
		}
		if now == asked {
			return err
		}
		asked = now
	}
}
