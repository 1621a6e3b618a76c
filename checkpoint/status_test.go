package checkpoint_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

const (
	isLive    = checkpoint.LivenessLive
	isDead    = checkpoint.LivenessDead
	isClosed  = checkpoint.LivenessClosed
	isUnknown = checkpoint.LivenessUnknown
)

// clockless hides a store's optional interfaces.
type clockless struct{ tier.Store }

// wantLiveness fails unless a reader that may not write sees the job so, and then each rank.
func (s *site) wantLiveness(store tier.Store, want ...checkpoint.Liveness) {
	s.Helper()
	run, err := checkpoint.OpenRun(s.ctx, store, checkpoint.RunOptions{ReadOnly: true})
	s.ok(err)
	status, err := run.Status(s.ctx)
	s.ok(err)
	got := []checkpoint.Liveness{status.Liveness}
	for _, r := range status.Ranks {
		got = append(got, r.Liveness)
	}
	if !slices.Equal(got, want) {
		s.Fatalf("the job and its ranks are %v, want %v", got, want)
	}
}

// crashUndrained leaves a checkpoint of step 1, and a save of step 2 that is only in the spools.
func (s *site) crashUndrained() {
	m := s.launch(2)
	m.commit(1)
	s.fail(errOutage, isUpload)
	m.save(2)
	settle()
	m.crash()
	s.heal()
}

func (s *site) tryImport() error {
	return second(s.run().Import(s.ctx, someWeights(), checkpoint.ImportOptions{Step: 7}))
}

func TestStatusTellsTheLivingFromTheDead(t *testing.T) {
	for _, skew := range []time.Duration{-day, day} {
		for _, hasClock := range []bool{true, false} {
			t.Run(fmt.Sprint(skew, hasClock), func(t *testing.T) {
				onSite(t, func(s *site) {
					s.store.SetSkew(skew)
					s.fail(tier.ErrDenied, func(rank int, op memstore.Op) bool {
						return rank < 0 && !slices.Contains([]string{memstore.OpLoad, memstore.OpList, memstore.OpRead}, op.Kind)
					})
					reader, limit := s.client(-1), time.Duration(0)
					if !hasClock {
						reader, limit = clockless{reader}, 75*time.Second
					}
					want := func(liveness ...checkpoint.Liveness) {
						s.Helper()
						time.Sleep(namedWithin)
						s.within(limit, func() { s.wantLiveness(reader, liveness...) })
					}
					want(isUnknown)
					m := s.launch(3)
					want(isLive, isLive, isLive, isLive)
					m.jobs[0].Crash()
					s.ok(m.jobs[1].Close())
					want(isLive, isDead, isClosed, isLive)
					m.jobs[2].Crash()
					want(isDead, isDead, isClosed, isDead)
					s.history(1, 1)
					want(isClosed, isClosed)
				})
			})
		}
	}
}

func TestStatusPassesOverASaveThatWasSkipped(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.saveWith(1, checkpoint.SaveOptions{LocalOnly: true}) // It keeps the floor below the next.
		s.all(m.wait(m.failOn(1, 2)), checkpoint.ErrAbandoned)
		settle()
		s.object("1-2/rank-0.shard")
		if status, err := s.run().Status(s.ctx); err != nil || status.Pending != (checkpoint.ID{}) {
			s.Fatalf("the pending save is %s: %v", status.Pending, err)
		}
	})
}

func TestAnImportAfterACrashNeedsNoForceAndLosesNothing(t *testing.T) {
	finishers := map[string]func(s *site){
		"drain": func(s *site) {
			for _, disk := range s.disks[:2] {
				s.ok(second(s.run(func(o *checkpoint.RunOptions) {
					o.Spool = testSpool
					o.SetSeams(disk, testChunk, testBlock)
				}).Drain(s.ctx)))
			}
		},
		"join": func(s *site) { s.launch(2).close() },
	}
	for name, finish := range finishers {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.crashUndrained()
				s.within(75*time.Second, func() { s.ok(s.tryImport()) })
				s.wantSteps(1, 7)
				if status, err := s.run().Status(s.ctx); err != nil || !status.Owed {
					s.Fatalf("the status is %+v: %v", status, err)
				}
				finish(s)
				s.wantSteps(1, 2, 7)
				if latest, err := s.run().Find(s.ctx, checkpoint.Latest()); err != nil || latest.Step != 7 {
					s.Fatalf("the latest is of step %d: %v", latest.Step, err)
				}
				s.verify()
			})
		})
	}
}

func TestACopyAfterACrashNeedsNoForceAndLosesNothing(t *testing.T) {
	onSite(t, func(s *site) {
		other := newSite(s.T)
		other.history(1, 9)
		m := s.launch(2)
		s.fail(errOutage, isUpload)
		m.save(2)
		m.crash()
		s.heal()
		s.ok(second(s.run().CopyFrom(s.ctx, other.run(), checkpoint.CopyOptions{})))
		s.launch(2).restore(9)
		s.wantSteps(2, 9)
	})
}

func TestADiscardAfterACrashNeedsNoForce(t *testing.T) {
	onSite(t, func(s *site) {
		s.crashUndrained()
		s.ok(s.run().Discard(s.ctx, checkpoint.DiscardOptions{}))
		s.launch(2).restore(1)
	})
}

func TestAToolWaitsNoLongerThanItMust(t *testing.T) {
	onSite(t, func(s *site) {
		s.launch(2).crash()
		time.Sleep(time.Hour)
		s.within(5*time.Second, func() { s.ok(s.tryImport()) })
		for _, job := range s.launch(2).jobs {
			job.Abort()
		}
		s.within(0, func() { s.ok(s.tryImport()) })
	})
}

func TestAToolLeavesALiveJobAlone(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		s.within(promptly+time.Second, func() { s.is(s.tryImport(), checkpoint.ErrBusy, "is alive", "--force") })

		// Just after an outage, every sign of life is old.
		s.fail(errOutage, everything)
		time.Sleep(time.Hour + time.Second/2)
		s.heal()
		s.is(s.tryImport(), checkpoint.ErrBusy, "is alive")
		m.commit(1)

		m.jobs[0].Crash()
		time.Sleep(time.Hour + time.Second)
		s.is(s.tryImport(), checkpoint.ErrBusy, "is alive")
	})
}

func TestAToolLeavesAloneAJobThatStartsWhileItWaits(t *testing.T) {
	onSite(t, func(s *site) {
		s.crashUndrained()
		imported := make(chan error)
		go func() { imported <- s.tryImport() }()
		time.Sleep(promptly)
		m := s.launch(2)
		s.is(<-imported, checkpoint.ErrBusy)
		m.restore(2).commit(3)
	})
}

func TestAToolThatCannotSeeTheJobDoesNotCallItDead(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
			if rank < 0 && strings.HasSuffix(op.Name, "/bulletin") {
				return errOutage
			}
			return do(ctx)
		})
		s.is(s.tryImport(), errOutage)
		m.commit(1)
	})
}

func TestDrainWarnsOfALiveJob(t *testing.T) {
	onSite(t, func(s *site) {
		warns := func() bool {
			var log bytes.Buffer
			time.Sleep(namedWithin)
			s.ok(second(s.run(func(o *checkpoint.RunOptions) {
				o.Spool, o.Logger = testSpool, slog.New(slog.NewTextHandler(&log, nil))
			}).Drain(s.ctx)))
			return strings.Contains(log.String(), "the job is alive")
		}
		m := s.launch(2)
		m.commit(1)
		whileAlive := warns()
		m.crash()
		if whenDead := warns(); !whileAlive || whenDead {
			s.Fatalf("it warns of a live job: %t; of a dead one: %t", whileAlive, whenDead)
		}
	})
}
