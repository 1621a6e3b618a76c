package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// These tests show that a checkpoint never mixes two states when ranks call Save again for
// a step, and that the job goes on committing.

type binaryByte byte

func (b *binaryByte) MarshalBinary() ([]byte, error) { return []byte{byte(*b)}, nil }
func (b *binaryByte) UnmarshalBinary(p []byte) error { *b = binaryByte(p[0]); return nil }

// versionKinds are the ways in which a rank can hold one byte of state.
var versionKinds = map[string]func(version *byte) shard.Value{
	"tensor": shard.Scalar[byte],
	"binary": func(v *byte) shard.Value { return shard.Binary((*binaryByte)(v)) },
	"stream": func(v *byte) shard.Value {
		return shard.Stream(func(w io.Writer) error { return second(w.Write([]byte{*v})) }, func(r io.Reader) error {
			p := make([]byte, 1)
			defer func() { *v = p[0] }()
			return second(io.ReadFull(r, p))
		})
	},
}

// versioned is a team of three whose state is a version on each rank.
type versioned struct {
	team
	value func(version *byte) shard.Value
}

func forEachKind(t *testing.T, test func(m versioned, kind string)) {
	for kind, value := range versionKinds {
		for _, spool := range []string{testSpool, ""} {
			t.Run(fmt.Sprintf("%s/spool %t", kind, spool != ""), func(t *testing.T) {
				onSite(t, func(s *site) {
					s.config.Spool = spool
					test(versioned{s.launch(3), value}, kind)
				})
			})
		}
	}
}

func (m versioned) saveOne(ctx context.Context, rank int, step int64, version byte, pin string) (checkpoint.ID, error) {
	return m.jobs[rank].SaveWith(ctx, step, shard.State{"v": shard.PerRank(m.value(&version))}, checkpoint.SaveOptions{Pin: pin})
}

// saveAll returns each rank's id. The call is cancelled on the ranks that fail.
func (m versioned) saveAll(step int64, version byte, pin string, failing ...int) []checkpoint.ID {
	m.Helper()
	ids := make([]checkpoint.ID, len(m.jobs))
	for rank, err := range parallel(len(ids), func(rank int) (err error) {
		ctx, cancel := context.WithCancel(m.ctx)
		defer cancel()
		if slices.Contains(failing, rank) {
			cancel()
		}
		ids[rank], err = m.saveOne(ctx, rank, step, version, pin)
		return err
	}) {
		if slices.Contains(failing, rank) {
			m.is(err, context.Canceled)
		} else {
			m.ok(err)
		}
	}
	return ids
}

func (m versioned) waitAll(ids []checkpoint.ID) []error {
	return m.each(func(job *checkpoint.Job) error { return job.Wait(m.ctx, ids[job.Rank()]) })
}

// versions returns the version of each checkpoint, and fails if any is a mix.
func (m versioned) versions() (versions []byte) {
	m.Helper()
	for _, c := range m.list() {
		got := make([]byte, c.World)
		for rank := range got {
			m.ok(m.open(checkpoint.WithID(c.ID)).Load(m.ctx, shard.State{"v": shard.FromRank(rank, m.value(&got[rank]))}))
		}
		if slices.Min(got) != slices.Max(got) {
			m.Fatalf("%s is a mix of the versions %v", c.ID, got)
		}
		versions = append(versions, got[0])
	}
	return slices.Compact(versions)
}

func (m versioned) wantVersions(want ...byte) {
	m.Helper()
	if got := m.versions(); !slices.Equal(got, want) {
		m.Fatalf("the checkpoints are of versions %v, want %v", got, want)
	}
}

func TestARetryOnAllRanksCostsAtMostThatSave(t *testing.T) {
	for name, tc := range map[string]struct {
		version byte
		pin     string
		failing []int
	}{
		"same state": {1, "", []int{1}}, "new state": {2, "", []int{1}}, "pinned": {1, "final", []int{1}},
		"rank 0 failed": {2, "", []int{0}}, "all failed": {2, "", []int{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			forEachKind(t, func(m versioned, _ string) {
				m.saveAll(7, 1, "", tc.failing...)
				m.saveAll(7, tc.version, tc.pin)
				if ids := m.saveAll(8, 3, ""); len(slices.Compact(ids)) != 1 {
					m.Errorf("the next step has the ids %v", ids)
				}
				m.saveAll(8, 4, "")
				m.within(30*time.Second, m.close)
				// Without a spool, a rank has no shard left to offer for the retry.
				if got := m.versions(); m.config.Spool != "" || len(got) != 2 {
					m.wantVersions(tc.version, 3, 4)
				} else {
					m.wantVersions(3, 4)
				}
			})
		})
	}
}

func TestAFinalSaveThatAllRanksRetryIsCommittedByClose(t *testing.T) {
	for kind, value := range versionKinds {
		t.Run(kind, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := versioned{s.launch(3), value}
				m.saveAll(7, 1, "", 1)
				m.saveAll(7, 2, "final")
				m.within(20*time.Second, m.close)
				m.wantVersions(2)
			})
		})
	}
}

func TestALoneRepeatCommits(t *testing.T) {
	for _, rank := range []int{0, 2} {
		forEachKind(t, func(m versioned, kind string) {
			ids := m.saveAll(7, 1, "", rank)
			settle()
			id, err := m.saveOne(m.ctx, rank, 7, 1, "")
			if m.ok(err); id != ids[1] {
				m.Errorf("the repeat is %s, and the save %s", id, ids[1])
			}
			if kind == "stream" { // which cannot be compared, so the others must move on
				settle()
				m.wantVersions()
			} else {
				m.ok(m.waitAll(ids)...)
			}
			m.ok(m.waitAll(m.saveAll(8, 2, ""))...)
			m.wantVersions(1, 2)
		})
	}
}

func TestWaitDoesNotHangOnCallsThatCannotBeMatched(t *testing.T) {
	forEachKind(t, func(m versioned, kind string) {
		m.saveAll(7, 1, "", 1)
		ids := m.saveAll(7, 2, "")
		var errs []error
		m.within(20*time.Second, func() { errs = m.waitAll(ids) })
		if kind == "tensor" { // its change shows that this is a new save
			m.ok(errs...)
		} else {
			m.all(errs, checkpoint.ErrAbandoned)
		}
		m.ok(m.waitAll(m.saveAll(8, 3, ""))...)
		m.close()
		m.versions()
	})
}

// Rank 1's second call is a lone repeat, and its third is the others' second.
func TestALoneRepeatIsNotTakenForTheNextSaveOfItsStep(t *testing.T) {
	forEachKind(t, func(m versioned, _ string) {
		m.saveAll(7, 1, "", 1)
		m.ok(second(m.saveOne(m.ctx, 0, 7, 2, "")), second(m.saveOne(m.ctx, 2, 7, 2, "")), second(m.saveOne(m.ctx, 1, 7, 1, "")))
		m.is(m.jobs[0].Wait(m.ctx, checkpoint.ID{Generation: 1, Seq: 2}), checkpoint.ErrAbandoned)
		m.ok(second(m.saveOne(m.ctx, 1, 7, 2, "")))
		m.waitAll(m.saveAll(8, 3, "")) // which is lost if there is no spool to renumber it in
		m.ok(m.waitAll(m.saveAll(9, 4, ""))...)
		m.versions()
	})
}

func TestSavesMadeBeforeTheRanksHearOfARetryAreKept(t *testing.T) {
	for _, crash := range []bool{false, true} {
		t.Run(fmt.Sprint("crash ", crash), func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.SpoolSaves = 6
				m := versioned{s.launch(3), versionKinds["binary"]}
				s.fail(errOutage, everything)
				m.saveAll(7, 1, "", 1)
				m.saveAll(7, 2, "")
				m.saveAll(8, 3, "paper")
				ids := m.saveAll(9, 4, "")
				if ids[0] == ids[1] {
					s.Fatalf("the ranks agree on %v without the store", ids)
				}
				if crash {
					m.crash()
					s.heal()
					s.launch(3)
					m.wantVersions(3, 4)
					return
				}
				s.heal()
				s.ok(m.waitAll(ids)...)
				m.wantVersions(2, 3, 4)
			})
		})
	}
}

// The drain commits step 9 under the id that rank 1, which is one behind, gives to step 10.
func TestACheckpointOfAnotherStepIsNotTakenForARanksSave(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.SpoolSaves = 6
		m := versioned{s.launch(3), versionKinds["binary"]}
		s.fail(errOutage, func(rank int, _ memstore.Op) bool { return rank >= 0 })
		m.saveAll(7, 1, "", 1)
		m.saveAll(7, 2, "")
		drained := m.saveAll(9, 3, "")[0]
		for _, node := range []int{0, 2, 1} {
			s.ok(second(s.drain(s.disks[node])))
		}
		s.wantSteps(9)
		id, err := m.saveOne(m.ctx, 1, 10, 4, "")
		if err != nil || id != drained {
			s.Fatalf("step 10 has the id %v (%v), and step 9 has %v", id, err, drained)
		}
		s.fail(errOutage, func(_ int, op memstore.Op) bool { return op.Name != format.CatalogName })
		s.is(m.jobs[1].Wait(m.ctx, id), checkpoint.ErrAbandoned, "another step")
		s.is(m.jobs[1].WaitProtected(m.ctx, id), checkpoint.ErrAbandoned)
		s.is(m.jobs[1].Close(), checkpoint.ErrAbandoned)
	})
}

// Rank 1 is two ids behind when it comes back to step 8, which the others have
// given that id on their first visit.
func TestTwoVisitsToAStepAreNotMixed(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.SpoolSaves = 8
		m := versioned{s.launch(3), versionKinds["binary"]}
		s.fail(errOutage, func(_ int, op memstore.Op) bool {
			return op.Kind == memstore.OpCreate && strings.Contains(op.Name, "/notes-")
		})
		m.saveAll(7, 1, "", 1)
		m.saveAll(7, 1, "", 1)
		m.saveAll(7, 1, "")
		for i, step := range []int64{8, 7, 8} {
			m.saveAll(step, byte(2+i), "")
		}
		settle()
		m.wantVersions(1)
	})
}

func TestARankThatLeftOutASaveCatchesUp(t *testing.T) {
	for _, localEvery := range []int64{1, 2} {
		for _, forgetful := range []int{0, 1} {
			t.Run(fmt.Sprint(localEvery, forgetful), func(t *testing.T) {
				onSite(t, func(s *site) {
					m := s.launch(2)
					for step := int64(1); step <= 8; step++ {
						for rank, job := range m.jobs {
							if step != 1 || rank != forgetful {
								_, err := s.saveOn(job, step, checkpoint.SaveOptions{LocalOnly: step%localEvery != 0})
								if err != nil {
									s.is(err, checkpoint.ErrRefused)
								}
							}
						}
						time.Sleep(10 * time.Second)
					}
					m.close()
					if steps := s.steps(); !slices.Contains(steps, 4) {
						s.Errorf("the checkpoints are of steps %v", steps)
					}
					s.launch(2).restore(8)
				})
			})
		}
	}
}

func TestAnIdThatWaitCalledAbandonedNeverCommits(t *testing.T) {
	for _, world := range []int{1, 2} {
		t.Run(fmt.Sprint(world), func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(world)
				id := m.failOn(0, 1)
				s.all(m.wait(id), checkpoint.ErrAbandoned, "out of space")
				m.commit(1)
				s.all(m.wait(id), checkpoint.ErrAbandoned)
				if stats := m.jobs[world-1].Stats(); stats.Skipped != 1 || !strings.Contains(stats.LastLoss, "out of space") {
					s.Errorf("the stats are %+v", stats)
				}
			})
		})
	}
}

func TestWaitDoesNotCallAbandonedWhatLandedAfterAll(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Spool = ""
		m := s.launch(2)
		var landed atomic.Bool
		s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
			if rank == 1 && landed.Load() {
				return errOutage
			}
			err := do(ctx)
			if rank == 1 && isUpload(rank, op) {
				landed.Store(true)
				return errOutage
			}
			return err
		})
		id, _ := s.saveOn(m.jobs[1], 1, checkpoint.SaveOptions{})
		if err := m.jobs[1].Wait(s.ctx, id); !errors.Is(err, errOutage) || errors.Is(err, checkpoint.ErrAbandoned) {
			s.Errorf("got %v", err)
		}
		s.ok(second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{})), m.jobs[0].Wait(s.ctx, id))
	})
}

// Rank 1's first upload lands though it seems to fail, so its id is taken by the
// first state when the rank comes to save the second.
func TestARepeatIsNotServedByAnotherStateThatLanded(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Spool = ""
		m := versioned{s.launch(2), versionKinds["binary"]}
		s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
			if err := do(ctx); rank == 0 || !isUpload(rank, op) {
				return err
			}
			return errOutage
		})
		s.is(second(m.saveOne(s.ctx, 1, 7, 1, "")), errOutage)
		s.is(second(m.saveOne(s.ctx, 1, 7, 2, "")), errOutage)
		s.ok(second(m.saveOne(s.ctx, 0, 7, 1, "")), second(m.saveOne(s.ctx, 0, 7, 2, "")))
		settle()
		s.is(m.jobs[1].Wait(s.ctx, checkpoint.ID{Generation: 1, Seq: 1}), checkpoint.ErrRefused, "earlier try")
		s.heal()
		id, err := m.saveOne(s.ctx, 1, 7, 2, "")
		s.ok(err)
		m.close()
		s.ok(second(s.run().Find(s.ctx, checkpoint.WithID(id))))
		m.wantVersions(1, 2)
	})
}

func TestARepeatThatAddsAPinIsKept(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		s.fail(errOutage, isUpload)
		m.save(1, 2)
		m.failOn(0, 3)
		m.saveWith(3, checkpoint.SaveOptions{Pin: "paper"})
		m.save(4, 5, 6)
		s.heal()
		m.close()
		if steps := s.steps(); !slices.Contains(steps, 3) {
			s.Errorf("the checkpoints are of steps %v", steps)
		}
	})
}

// Rank 1 can never learn whether its second call was the others' second too.
func TestAJobThatKeepsSavingAnUnmatchedStepIsTold(t *testing.T) {
	onSite(t, func(s *site) {
		m := versioned{s.launch(3), versionKinds["tensor"]}
		m.saveAll(7, 1, "", 1)
		s.ok(second(m.saveOne(s.ctx, 1, 7, 1, "")))
		for version := byte(2); version <= 5; version++ {
			m.saveAll(7, version, "")
			settle()
		}
		s.all(parallel(3, func(rank int) error { return second(m.saveOne(s.ctx, rank, 8, 6, "")) }), checkpoint.ErrRefused, "another step than 7")
		m.close()
		m.wantVersions(1, 5, 6)
	})
}

func TestWaitEndsOnARepeatThatCameTooLate(t *testing.T) {
	forEachKind(t, func(m versioned, _ string) {
		ids := m.saveAll(7, 1, "", 1)
		m.is(m.jobs[0].Wait(m.ctx, ids[0]), checkpoint.ErrAbandoned)
		settle()
		late, err := m.saveOne(m.ctx, 1, 7, 1, "")
		m.ok(err)
		m.within(promptly, func() { m.is(m.jobs[1].Wait(m.ctx, late), checkpoint.ErrRefused) })
		m.ok(m.waitAll(m.saveAll(8, 2, ""))...)
	})
}

func TestAWaitDoesNotHurryRanksThatHaveMovedOn(t *testing.T) {
	onSite(t, func(s *site) {
		m := versioned{s.launch(3), versionKinds["stream"]}
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 2 && strings.Contains(op.Name, "/confirm-") })
		time.AfterFunc(time.Minute, s.heal)
		m.saveAll(7, 1, "paper", 1)
		s.ok(second(m.saveOne(s.ctx, 1, 7, 1, "paper")))
		s.ok(m.waitAll(m.saveAll(8, 2, ""))...)
		m.wantVersions(1, 2)
	})
}

func TestARankThatCannotReadTheNotesKeepsItsSavesUntilItCan(t *testing.T) {
	onSite(t, func(s *site) {
		m := versioned{s.launch(3), versionKinds["tensor"]}
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 1 && strings.Contains(op.Name, "/notes-") })
		m.saveAll(7, 1, "", 1)
		m.saveAll(7, 1, "")
		m.saveAll(8, 2, "paper")
		settle()
		s.heal()
		m.close()
		m.wantVersions(1, 2)
	})
}

func TestARetryDoesNotFillTheSmallestSpool(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.SpoolSaves = 3
		m := versioned{s.launch(3), versionKinds["tensor"]}
		s.fail(errOutage, isUpload)
		m.saveAll(6, 1, "")
		m.saveAll(7, 2, "", 1)
		m.saveAll(7, 2, "")
		for step := int64(8); step <= 13; step++ {
			m.saveAll(step, byte(step), "")
		}
		m.crash()
		s.heal()
		s.launch(3)
		m.wantVersions(13)
	})
}

func TestARestoreThatTimesOutOnOneRankStillCounts(t *testing.T) {
	onSite(t, func(s *site) {
		m := versioned{s.launch(2), versionKinds["tensor"]}
		load := func(context.Context, *checkpoint.Snapshot) error { return nil }
		s.ok(m.each(func(job *checkpoint.Job) error {
			slow := shard.Stream(func(io.Writer) error { time.Sleep(time.Duration(job.Rank()) * time.Minute); return nil }, nil)
			s.ok(second(job.SaveWith(s.ctx, 1, shard.State{"v": shard.PerRank(slow)}, checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow})))
			ctx, cancel := context.WithTimeout(s.ctx, time.Second)
			defer cancel()
			_, _, err := job.RestoreFunc(ctx, load)
			s.is(err, context.DeadlineExceeded)
			_, _, err = job.RestoreFunc(s.ctx, load)
			return err
		})...)
		ids := m.saveAll(2, 2, "", 1)
		s.ok(second(m.saveOne(s.ctx, 1, 2, 2, "")))
		s.ok(m.waitAll(ids)...)
	})
}

func TestARetryThatAddsAPinDoesNotCommitWithoutIt(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Spool = ""
		m := s.launch(2)
		s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
			if err := do(ctx); rank == 0 || !isUpload(rank, op) {
				return err
			}
			return errOutage
		})
		s.is(second(s.saveOn(m.jobs[1], 1, checkpoint.SaveOptions{})), errOutage)
		s.heal()
		id, err := s.saveOn(m.jobs[1], 1, checkpoint.SaveOptions{Pin: "final"})
		s.ok(err, second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{})), second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{Pin: "final"})))
		m.close()
		if c, err := s.run().Find(s.ctx, checkpoint.WithID(id)); err != nil || len(c.Pins) != 1 {
			s.Errorf("got %+v, %v", c, err)
		}
	})
}

// The retry is rank 1's first save of the step, so its local-only one gets the id
// that the others are uploading the retry under.
func TestAnIdThatIsLocalOnlyOnOneRankHoldsNobodyUp(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.failOn(1, 1)
		m.failOn(1, 1)
		s.ok(m.each(func(job *checkpoint.Job) error {
			return second(s.saveOn(job, 1, checkpoint.SaveOptions{LocalOnly: true}))
		})...)
		s.fail(errOutage, func(_ int, op memstore.Op) bool { return op.Kind == memstore.OpSwap })
		m.save(2)
		s.heal()
		s.within(time.Minute, m.close)
		s.launch(2).restore(2)
	})
}
