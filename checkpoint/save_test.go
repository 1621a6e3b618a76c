package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about one rank's call to Save: its modes, the caller's buffers, and
// state that fails to be read.

func TestSavingWithoutRestoringIsRefused(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 5)
		m := s.launch(1)
		s.is(second(s.saveOn(m.jobs[0], 1, checkpoint.SaveOptions{})), checkpoint.ErrNotRestored, "StartOver")
		m.jobs[0].StartOver()
		m.commit(1)
		m.close()
		s.wantSteps(5, 1)
		s.is(second(s.saveOn(m.jobs[0], 2, checkpoint.SaveOptions{})), checkpoint.ErrClosed)
		s.ok(m.jobs[0].Close())
	})
}

func TestBuffersAreFreeWhenEachModeSaysSo(t *testing.T) {
	for name, mode := range map[string]checkpoint.Mode{"sync": checkpoint.ModeSync, "copy": checkpoint.ModeCopy, "borrow": checkpoint.ModeBorrow} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				slow := memfs.Intercept(s.disks[0], func(op memfs.Op) error {
					if op.Kind == memfs.OpOpen {
						time.Sleep(time.Second)
					}
					return nil
				})
				job := s.launch(1, func(c *checkpoint.Config) { c.SetSeams(slow, testChunk, testBlock) }).jobs[0]
				weights, cursor, log := make([]int32, 1000), 0, []byte{0}
				state := shard.State{"w": shard.Slice(weights), "cursor": shard.JSON(&cursor), "log": shard.Stream(
					func(w io.Writer) error { return second(w.Write(log)) },
					func(r io.Reader) error { return second(io.ReadFull(r, log)) })}
				for step := int64(1); step <= 3; step++ { // the same buffers each time
					weights[999], cursor, log[0] = int32(step), int(step), byte(step)
					start := time.Now()
					s.ok(second(job.SaveWith(s.ctx, step, state, checkpoint.SaveOptions{Mode: mode})))
					if waited := time.Since(start) > 0; waited != (mode == checkpoint.ModeSync) {
						s.Errorf("waited for the disk: %t", waited)
					}
					if cursor = -1; mode == checkpoint.ModeBorrow {
						s.ok(job.WaitLocal(s.ctx))
					}
					weights[999], log[0] = -1, 255
					settle()
				}
				s.ok(job.Close())
				for step := int64(1); step <= 3; step++ {
					snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(step))
					s.ok(err)
					s.ok(snapshot.Load(s.ctx, state), snapshot.Close())
					if int64(weights[999]) != step || int64(cursor) != step || !bytes.Equal(log, []byte{byte(step)}) {
						s.Errorf("step %d holds %d, %d and %d", step, weights[999], cursor, log)
					}
				}
			})
		})
	}
}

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

func TestATensorWithoutPiecesIsNotSilentlyLeftOut(t *testing.T) {
	onSite(t, func(s *site) {
		s.is(second(s.launch(1).jobs[0].Save(s.ctx, 1, shard.State{"w": shard.Tensor([]int{4})})), shard.ErrInvalid, "no pieces")
	})
}

func TestABackgroundFailureIsReportedOnce(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		broken := errors.New("device fell off the bus")
		state := shard.State{"x": shard.Stream(func(io.Writer) error { return broken }, nil)}
		borrow := checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow}
		s.ok(second(m.jobs[0].SaveWith(s.ctx, 1, state, borrow)))
		s.is(second(s.saveOn(m.jobs[0], 2, borrow)), broken)
		m.commit(3)
		s.ok(second(m.jobs[0].SaveWith(s.ctx, 4, state, borrow)))
		s.is(m.jobs[0].Close(), broken)
		s.wantSteps(2, 3)
	})
}

type readerFunc func(p []byte, off int64) (int, error)

func (f readerFunc) ReadAt(p []byte, off int64) (int, error) { return f(p, off) }

func onDevice(read readerFunc) shard.State {
	const size = 100 * testChunk
	return shard.State{"w": shard.Replicated(shard.Device(shard.U8, size, read, nil), size)}
}

type panickyJSON struct{ N int }

func (panickyJSON) MarshalJSON() ([]byte, error) { panic("boom") }

// outcomeOf returns a call's error, or its panic as one.
func outcomeOf(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("recovered: %v", p)
		}
	}()
	return call()
}

func TestAPanicInTheStateFailsOnlyThatSave(t *testing.T) {
	states := map[string]shard.State{
		"json":   {"v": shard.JSON(&panickyJSON{})},
		"device": onDevice(func([]byte, int64) (int, error) { panic("boom") }),
		"stream": {"w": shard.Slice(make([]byte, 5000)), "v": shard.Stream(func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 10))
			panic("boom")
		}, nil)},
	}
	for name, state := range states {
		for _, mode := range []checkpoint.Mode{checkpoint.ModeSync, checkpoint.ModeCopy, checkpoint.ModeBorrow} {
			for _, spool := range []string{testSpool, ""} {
				t.Run(fmt.Sprintf("%s/mode %d/spool %t", name, mode, spool != ""), func(t *testing.T) {
					onSite(t, func(s *site) {
						s.config.Spool, s.config.Transfer.Memory = spool, 1 // so that a buffer that leaks is missed
						m := s.launch(1)
						explode := func(step int64) {
							err := outcomeOf(func() error {
								_, err := m.jobs[0].SaveWith(s.ctx, step, state, checkpoint.SaveOptions{Mode: mode})
								return errors.Join(err, m.jobs[0].WaitLocal(s.ctx))
							})
							if err == nil || !strings.Contains(err.Error(), "boom") {
								s.Fatalf("got %v", err)
							}
						}
						s.within(promptly, func() {
							for step := range int64(4) {
								explode(step)
							}
							m.commit(5)
							explode(6)
							s.is(m.jobs[0].Close(), checkpoint.ErrAbandoned, "panic")
						})
						s.wantSteps(5)
						if open, temps := s.disks[0].OpenFiles(), containing(s.disks[0].Files(), ".tmp"); open > 0 || len(temps) > 0 {
							s.Errorf("%d files are open, and %v are left", open, temps)
						}
					})
				})
			}
		}
	}
}

func TestAHungDeviceHoldsNoCallPastItsDeadline(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.DrainTimeout = time.Minute
		job, hung := s.launch(1).jobs[0], make(chan struct{})
		state := onDevice(func(p []byte, _ int64) (int, error) { <-hung; return len(p), nil })
		s.ok(second(job.SaveWith(s.ctx, 1, state, checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow})))
		defer time.AfterFunc(time.Hour, func() { close(hung) }).Stop()
		s.within(2*time.Second, func() {
			ctx, cancel := context.WithTimeout(s.ctx, time.Second)
			defer cancel()
			s.is(second(job.Save(ctx, 2, state)), context.DeadlineExceeded)
		})
		s.within(time.Minute+2*time.Second, func() { s.is(job.Close(), checkpoint.ErrTimeout, "hung") })
		s.is(job.WaitLocal(s.ctx), checkpoint.ErrClosed)
	})
}

func TestACancelledSaveDoesNotReadTheDevice(t *testing.T) {
	onSite(t, func(s *site) {
		job, reads := s.launch(1).jobs[0], new(atomic.Int64)
		ctx, cancel := context.WithCancel(s.ctx)
		state := onDevice(func(p []byte, _ int64) (int, error) {
			reads.Add(1)
			cancel()
			return len(p), nil
		})
		s.is(second(job.Save(ctx, 1, state)), context.Canceled)
		began := reads.Load()
		s.is(second(job.Save(ctx, 2, state)), context.Canceled)
		if began > 25 || reads.Load() > began {
			s.Errorf("of 100 chunks, it read %d after a cancel, and %d in a cancelled call", began, reads.Load()-began)
		}
	})
}
