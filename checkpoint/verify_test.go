package checkpoint_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// These tests are about what counts as damage when a restore or Verify checks stored
// bytes.

func TestEveryBitOfAStoredCheckpointIsChecked(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Transfer.Compression = checkpoint.CompressOn
		job, note := s.launch(1).jobs[0], strings.Repeat("compressible ", 20)
		weights := slices.Repeat([]float32{1, 2.5, -3, 0.1}, 80)
		want, wantNote := slices.Clone(weights), note
		state := shard.State{"w": shard.Slice(weights), "note": shard.JSON(&note)}
		s.ok(second(job.Save(s.ctx, 1, state)), job.Close())
		run := s.run(func(o *checkpoint.RunOptions) { o.ReadOnly = true })
		for _, object := range []string{".shard", "manifest"} {
			_, data := s.object(object)
			for at := range data {
				s.flip(object, at)
				clear(weights)
				note = ""
				snapshot, err := run.Open(s.ctx, checkpoint.Latest())
				if err == nil {
					err = snapshot.Load(s.ctx, state)
				}
				// A bit that the codec ignores is harmless.
				if !errors.Is(err, checkpoint.ErrCorrupt) && (err != nil || !slices.Equal(weights, want) || note != wantNote) {
					s.Fatalf("byte %d of %s: %v", at, object, err)
				}
				s.flip(object, at)
			}
		}
	})
}

func TestABrokenTransferIsNotCorruption(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.loseDisks()
		m := s.launch(1)
		s.fail(io.ErrUnexpectedEOF, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, ".shard") })
		_, errs := m.tryRestore()
		_, err := s.run().Verify(s.ctx)
		s.all(append(errs, err), io.ErrUnexpectedEOF)
		s.heal()
		m.restore(2)
	})
}

func TestTheCallersOwnErrorsAreNotDamage(t *testing.T) {
	onSite(t, func(s *site) {
		other := newSite(s.T)
		other.history(1, 1)
		other.flip(".shard", 0)

		s.config.Spool, s.config.Transfer.Bandwidth = "", 1000
		m := s.launch(1)
		load := func(io.Reader) error { return other.open(checkpoint.Latest()).Load(s.ctx, someWeights()) }
		state := shard.State{"w": shard.Slice(make([]byte, 2000)), "s": shard.Stream(func(io.Writer) error { return nil }, load)}
		s.ok(m.saveStates(func(int) shard.State { return state })...)

		_, _, err := m.jobs[0].Restore(s.ctx, state)
		s.is(err, checkpoint.ErrCorrupt, `restore "s"`)
		_, _, err = m.jobs[0].RestoreFunc(s.ctx, func(ctx context.Context, snapshot *checkpoint.Snapshot) error {
			ctx, cancel := context.WithTimeoutCause(ctx, time.Millisecond, tier.ErrNotFound) // as an errgroup does
			defer cancel()
			return snapshot.Load(ctx, state)
		})
		s.is(err, tier.ErrNotFound)
		if c := s.list()[0]; c.Status != checkpoint.StatusOK {
			s.Errorf("it is %s: %s", c.Status, c.Damage)
		}
	})
}

func TestADeviceIsGivenOnlyVerifiedBytes(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.flip(".shard", 0)
		gpu := make(device, 4*modelRows*modelCols)
		state := shard.State{"frozen.a": shard.Replicated(shard.Device(shard.F32, len(gpu), nil, gpu), modelRows, modelCols)}
		s.is(s.open(checkpoint.Latest()).Load(s.ctx, state), checkpoint.ErrCorrupt)
		if slices.Max(gpu[:testChunk]) != 0 {
			s.Error("the bad chunk reached the device")
		}
	})
}
