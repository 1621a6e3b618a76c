package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
)

// Snapshot is an open checkpoint. It is a [shard.Source], and is safe for
// concurrent use.
type Snapshot struct {
	checkpoint Checkpoint
	fetcher    *fetch.Fetcher
	reader     *reader                       // nil within a job's restore
	damage     atomic.Pointer[object.Damage] // the first that a read has met
	closed     atomic.Bool
}

var _ shard.Source = (*Snapshot)(nil)

// open reads the checkpoint's manifest.
func (s *Snapshot) open(ctx context.Context, cfg fetch.Config, run uuid.UUID) (err error) {
	s.fetcher, err = fetch.Open(ctx, cfg, format.Location{Run: run, ID: format.ID(s.checkpoint.ID)})
	return s.explain(ctx, err)
}

// Checkpoint describes the checkpoint, as it was when it was opened.
func (s *Snapshot) Checkpoint() Checkpoint { return s.checkpoint }

// Metadata returns what was given as [SaveOptions.Metadata].
func (s *Snapshot) Metadata() map[string]string { return maps.Clone(s.fetcher.Manifest.Metadata) }

// Entries lists the values that were saved, sorted by name and then owner,
// without reading them. The caller must not change them.
func (s *Snapshot) Entries() []shard.Entry { return s.fetcher.Manifest.Entries }

// Load fills state, which may name any of the entries, in any layout. It reads
// only the chunks that overlap it, and verifies each. It reports every mismatch
// at once, as [shard.ErrMismatch], before it touches a buffer. After any other
// error the buffers hold nothing of use.
//
// Tensors may share a buffer, wholly or in part, as tied weights do. If what was
// saved for them differs there, the error is an ErrMismatch that names both. It
// is found only by reading, so the buffers have then been written.
func (s *Snapshot) Load(ctx context.Context, state shard.State) error {
	if s.closed.Load() {
		return ErrClosed
	}
	if err := s.reader.acquire(ctx); err != nil {
		return err
	}
	return s.explain(ctx, s.fetcher.Load(ctx, state))
}

// explain adds the checkpoint's id and step to the error of a read. If the error shows
// damage, explain records that, and gives [ErrGone] instead if the checkpoint has been pruned.
func (s *Snapshot) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if damage := fetch.DamageIn(ctx, err); damage != nil {
		s.damage.CompareAndSwap(nil, damage)
		if s.reader != nil {
			err = s.reader.confirmDamage(ctx, err)
		}
	}
	return fmt.Errorf("checkpoint %s (step %d): %w", s.checkpoint.ID, s.checkpoint.Step, err)
}

// Piece is the part of a value that one rank saved. Offset and Shape describe a box within
// the value. The piece is Count elements of that box, in row-major order, after the first Skip.
type Piece struct {
	Rank          int
	Offset, Shape []int
	Skip, Count   int
}

// Pieces says which rank saved which part of an entry.
func (s *Snapshot) Pieces(entry shard.Entry) []Piece {
	m := s.fetcher.Manifest
	var pieces []Piece
	if i, ok := place.Find(m.Entries, entry.Name, entry.Owner); ok {
		for rank, r := range m.Placements[i].Pieces() {
			pieces = append(pieces, Piece{rank, slices.Clone(r.Offset), slices.Clone(r.Shape), r.Skip, r.Count})
		}
	}
	return pieces
}

// Close removes the pin that Load took. If that fails, the pin expires by itself.
func (s *Snapshot) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	return s.reader.release()
}
