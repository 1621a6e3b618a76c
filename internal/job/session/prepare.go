package session

import (
	"context"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/shard"
)

// Prepare starts to make a file ready for a save of the state, and memory too if it is to be copied.
func (s *Session) Prepare(ctx context.Context, state shard.State, copied bool) error {
	ctx, done := s.bind(ctx)
	defer done()
	release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	size := pack.Size(state, s.cfg.Pack)
	s.drainer.Expect(size)
	if copied {
		s.cfg.Buffers.arena.Prepare(size)
	}
	return nil
}

// Expect starts to make a file ready for a save of the state.
func (s *Session) Expect(state shard.State) { s.drainer.Expect(pack.Size(state, s.cfg.Pack)) }
