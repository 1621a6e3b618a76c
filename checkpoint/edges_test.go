package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

func TestACopiedStateMayGrow(t *testing.T) {
	onSite(t, func(s *site) {
		job, note := s.launch(1).jobs[0], ""
		state := shard.State{"a note": shard.JSON(&note), "w": shard.Slice([]int8{1})}
		for step, size := range []int{0, 20, 10_000, 5} {
			note = strings.Repeat("x", size)
			s.ok(second(job.SaveWith(s.ctx, int64(step), state, checkpoint.SaveOptions{Mode: checkpoint.ModeCopy})))
		}
		note = ""
		s.ok(job.Close(), s.open(checkpoint.Latest()).Load(s.ctx, state))
		if note != "xxxxx" {
			s.Errorf("got %q", note)
		}
	})
}

func TestAStreamIsNotRunTwiceOnAFullDisk(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		m.commit(1)
		s.disks[0].SetCapacity(s.disks[0].Usage() + 100)
		queue := bytes.NewBuffer(make([]byte, 5000))
		state := shard.State{"queue": shard.Stream(func(w io.Writer) error { return second(queue.WriteTo(w)) }, nil)}
		s.is(second(m.jobs[0].Save(s.ctx, 2, state)), checkpoint.ErrNoSpace)
	})
}

func TestATensorWithoutPiecesIsNotSilentlyLeftOut(t *testing.T) {
	onSite(t, func(s *site) {
		s.is(second(s.launch(1).jobs[0].Save(s.ctx, 1, shard.State{"w": shard.Tensor([]int{4})})), shard.ErrInvalid, "no pieces")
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

func TestNothingIsDeletedByAStaleCatalog(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		old, _ := s.store.Get("catalog")
		s.launch(1).restore(2).commit(3)
		s.store.Put("catalog", old)
		s.is(second(s.run().Remove(s.ctx, checkpoint.AtStep(1))), checkpoint.ErrLostCatalog)
		s.is(second(s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &retention.Policy{Last: 1}})), checkpoint.ErrLostCatalog)
	})
}

func TestAReadOnlyRunWritesNothing(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		s.watch(func(op memstore.Op) {
			if !slices.Contains([]string{memstore.OpLoad, memstore.OpList, memstore.OpRead}, op.Kind) {
				s.Errorf("%s %s", op.Kind, op.Name)
			}
		})
		run, first := s.run(func(o *checkpoint.RunOptions) { o.ReadOnly, o.Spool = true, testSpool }), checkpoint.AtStep(1)
		s.ok(s.open(first).Load(s.ctx, someWeights()), second(run.Prune(s.ctx, checkpoint.PruneOptions{DryRun: true})))
		s.all([]error{
			second(run.Remove(s.ctx, first)), second(run.Pin(s.ctx, first, checkpoint.Mark{Name: "p"})), second(run.Rollback(s.ctx, first)),
			second(run.Prune(s.ctx, checkpoint.PruneOptions{})), second(run.Import(s.ctx, nil, checkpoint.ImportOptions{})),
			second(run.Drain(s.ctx)), second(run.Rehydrate(s.ctx, first)),
		}, tier.ErrDenied)
	})
}

func TestAReaderInACrowdGetsItsPinLater(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		var crowd []*checkpoint.Snapshot
		for range 9 {
			snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(1))
			s.ok(err, snapshot.Load(s.ctx, someWeights()))
			crowd = append(crowd, snapshot)
		}
		for _, snapshot := range crowd[:8] {
			s.ok(snapshot.Close())
		}
		time.Sleep(6 * time.Minute)
		_, err := s.run().Remove(s.ctx, checkpoint.AtStep(1))
		s.is(errors.Join(err, crowd[8].Close()), checkpoint.ErrProtected)
	})
}

func TestFollowNeverGoesBack(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2, 3)
		dst := newSite(s.T)
		s.ok(second(dst.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})))
		ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
		defer cancel()
		for c, err := range dst.run().Follow(ctx, 0) {
			if s.ok(err); c.Step != 3 {
				s.Fatalf("followed to step %d", c.Step)
			}
			s.ok(second(dst.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{All: true})))
		}
	})
}

func TestPrefetchMendsItsCache(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.loseDisks()
		run := s.run(func(o *checkpoint.RunOptions) { o.Spool = testSpool })
		s.disks[0].SetCapacity(100)
		s.is(second(run.Prefetch(s.ctx, checkpoint.Latest(), nil)), checkpoint.ErrNoSpace)
		s.disks[0].SetCapacity(1 << 20)
		s.ok(second(run.Prefetch(s.ctx, checkpoint.Latest(), nil)))
		s.flipSpool(0, ".cache", -1)
		s.ok(second(run.Prefetch(s.ctx, checkpoint.Latest(), nil)))
		if got := s.launch(1).restore(1).jobs[0].Stats().DownloadedBytes; got != 0 {
			s.Errorf("downloaded %d bytes", got)
		}
	})
}

func TestLocalOnlySavesNeverDisplaceTheLastOneBoundForTheStore(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.SpoolSaves = 3
		m := s.launch(1)
		s.fail(errOutage, isUpload)
		m.save(1, 2)
		for step := int64(3); step < 8; step++ {
			m.saveWith(step, checkpoint.SaveOptions{LocalOnly: true})
		}
		s.heal()
		m.close()
		s.wantSteps(1, 2)
	})
}

func TestACopyThatCanNeverCommitIsNotResumed(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		dst := newSite(s.T)
		copyLatest := func() error { return second(dst.run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})) }
		s.ok(copyLatest())
		s.launch(1).restore(1).commit(2)
		dst.fail(errOutage, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, "2-1/manifest") })
		s.is(copyLatest(), errOutage)
		dst.heal()
		dst.flip("1-1/rank-0.shard", 0) // which the unfinished copy has borrowed from
		s.is(second(dst.run().Verify(s.ctx)), checkpoint.ErrCorrupt)
		s.is(copyLatest(), checkpoint.ErrAbandoned)
		s.ok(copyLatest())
		dst.launch(1).restore(2)
	})
}
