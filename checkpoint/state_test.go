package checkpoint_test

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about mistakes in what a state holds, and in when it is changed.

type lossyLoader struct {
	Epoch  int
	RNG    *rand.PCG
	offset int
}

// roundTrip saves one state and restores another, in two jobs, which it returns.
func (s *site) roundTrip(saved, restored shard.State) (saver, restorer team) {
	s.Helper()
	saver = s.launch(1)
	s.ok(saver.saveStates(func(int) shard.State { return saved })...)
	saver.close()
	restorer = s.launch(1)
	_, _, err := restorer.jobs[0].Restore(s.ctx, restored)
	s.ok(err)
	return saver, restorer
}

func TestWhatJSONLosesIsNamed(t *testing.T) {
	type base struct{ Shared int }
	type sound struct {
		base
		sync.Mutex
		Skipped func() `json:"-"`
		When    time.Time
		List    []struct{ X *float64 }
		Any     map[string]any
	}
	for name, c := range map[string]struct {
		saved, restored   shard.Value
		onSave, onRestore []string
	}{
		"hidden": {
			shard.JSON(&lossyLoader{3, rand.NewPCG(7, 9), 4096}), shard.JSON(&lossyLoader{}),
			[]string{`"v"`, "RNG is a *rand.PCG", "offset is unexported", "shard.Of"}, []string{"RNG", "offset"},
		},
		"rounded": {
			shard.JSON(&map[string]any{"seed": uint64(12345678901234567891)}), shard.JSON(&map[string]any{}),
			[]string{"seed is a uint64", "shard.Of"}, []string{"seed was saved as 12345678901234567891"},
		},
		"renamed": {
			shard.JSON(&[]struct{ Seen int }{{1}, {2}}), shard.JSON(&[]struct{ SamplesSeen int }{}),
			nil, []string{"[].Seen was saved, and no field", "[].SamplesSeen was not saved", "shard.Of"},
		},
		"sound": {shard.JSON(&sound{List: make([]struct{ X *float64 }, 1), Any: map[string]any{"a": []any{1.5, "b", nil}}}), shard.JSON(&sound{}), nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				saver, restorer := s.roundTrip(shard.State{"v": c.saved}, shard.State{"v": c.restored})
				saver.wantWarning(c.onSave...)
				restorer.wantWarning(c.onRestore...)
			})
		})
	}
}

func TestOfKeepsWhatJSONLosesOrRefuses(t *testing.T) {
	onSite(t, func(s *site) {
		type progress struct {
			BestLoss float64
			Loader   lossyLoader
		}
		saved, got := progress{math.Inf(1), lossyLoader{3, rand.NewPCG(7, 9), 4096}}, progress{Loader: lossyLoader{RNG: rand.NewPCG(1, 1)}}
		_, m := s.roundTrip(shard.Of(&saved), shard.Of(&got))
		if m.wantWarning(); !math.IsInf(got.BestLoss, 1) || *got.Loader.RNG != *saved.Loader.RNG || got.Loader.offset != 4096 {
			s.Errorf("got %+v", got)
		}
		s.is(second(m.jobs[0].Save(s.ctx, 2, shard.State{"p": shard.JSON(&saved)})), shard.ErrInvalid, "shard.Of")
		_, _, err := m.jobs[0].Restore(s.ctx, shard.Of(&struct{ Renamed float64 }{}))
		s.is(err, shard.ErrMismatch, `"Renamed"`)
	})
}

// needy cannot be encoded once it has been decoded.
type needy struct{ format *string }

func (n needy) MarshalJSON() ([]byte, error) { return []byte(*n.format), nil }
func (*needy) UnmarshalJSON([]byte) error    { return nil }

func TestLookingForWhatJSONLosesBreaksNoValue(t *testing.T) {
	type (
		Base  struct{ Owner any }
		model struct {
			Base
			Owner string
			Needy needy
		}
	)
	onSite(t, func(s *site) {
		cycle := map[string]any{}
		cycle["self"] = cycle
		saved, got := model{Base{cycle}, "me", needy{new("1")}}, model{}
		if s.roundTrip(shard.State{"v": shard.JSON(&saved)}, shard.State{"v": shard.JSON(&got)}); got.Owner != "me" {
			s.Errorf("got %+v", got)
		}
	})
}

func TestPointersThatHaveMovedSinceTheSaveAreAMismatch(t *testing.T) {
	type buffers struct{ A, B, Current *[1]float32 }
	onSite(t, func(s *site) {
		saved, got := buffers{A: &[1]float32{1}, B: &[1]float32{2}}, buffers{A: new([1]float32), B: new([1]float32)}
		saved.Current, got.Current = saved.B, got.B
		_, m := s.roundTrip(shard.Of(&saved), shard.Of(&got))
		got.Current = got.A
		_, _, err := m.jobs[0].Restore(s.ctx, shard.Of(&got))
		s.is(err, shard.ErrMismatch, `"A"`, `"Current"`)
	})
}

func TestACursorMayMoveWhileASaveBorrowsTheTensors(t *testing.T) {
	onSite(t, func(s *site) {
		moved := make(chan struct{})
		job := s.launch(1, s.failDisk(0, nil, func(op memfs.Op) bool {
			if op.Kind == memfs.OpReserve {
				<-moved
			}
			return false
		})).jobs[0]
		loader := struct{ Cursor int }{10}
		s.ok(second(job.SaveWith(s.ctx, 1, shard.Of(&loader), checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow})))
		loader.Cursor++
		close(moved)
		if _, _, err := job.Restore(s.ctx, shard.Of(&loader)); err != nil || loader.Cursor != 10 {
			s.Errorf("got %d and %v", loader.Cursor, err)
		}
	})
}

func TestAFieldThatCannotBeKeptStopsANewRunAtOnce(t *testing.T) {
	onSite(t, func(s *site) {
		job, state := s.launch(1).jobs[0], shard.Of(&struct{ Activation func() }{})
		_, _, err := job.Restore(s.ctx, state)
		s.is(err, shard.ErrInvalid, `"Activation"`)
		s.is(second(job.Save(s.ctx, 1, state)), shard.ErrInvalid, `"Activation"`)
	})
}

func TestAForgottenPerRankTagIsRefused(t *testing.T) {
	onSite(t, func(s *site) {
		s.all(s.launch(2).saveStates(func(rank int) shard.State {
			return shard.Of(&lossyLoader{RNG: rand.NewPCG(1, uint64(rank)), offset: rank})
		}), checkpoint.ErrRefused, `"RNG" differs`, `"offset" differs`, "per-rank")
	})
}

func TestCheckBorrowedFindsATensorThatChangesDuringItsSave(t *testing.T) {
	for _, spool := range []string{testSpool, ""} {
		t.Run("spool="+spool, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.Spool, s.config.CheckBorrowed = spool, true
				m := s.launch(1)
				m.ok(m.wait(m.saveWith(1, checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow}))...)

				// Both kinds of write are held up until the trainer has changed its weights.
				job, changed := m.jobs[0], make(chan struct{})
				device := heldDevice{make([]byte, 4), new(sync.Once), changed}
				weights := make([]float32, 4)
				state := shard.State{"a": shard.Replicated(shard.Device(shard.F32, 4, &device, nil), 1), "weights": shard.Slice(weights)}
				id, err := job.SaveWith(s.ctx, 2, state, checkpoint.SaveOptions{Mode: checkpoint.ModeBorrow})
				s.ok(err)
				device.data[0] = 1
				close(changed)
				s.is(job.WaitLocal(s.ctx), shard.ErrInvalid, `"a"`, "WaitLocal")
				s.is(job.Wait(s.ctx, id), checkpoint.ErrAbandoned)
				m.commit(3)
				s.wantSteps(1, 3)
			})
		})
	}
}

// heldDevice answers its first read at once, and the others when it is released.
type heldDevice struct {
	data     []byte
	first    *sync.Once
	released chan struct{}
}

func (d *heldDevice) ReadAt(p []byte, off int64) (int, error) {
	isFirst := false
	d.first.Do(func() { isFirst = true })
	if !isFirst {
		<-d.released
	}
	return copy(p, d.data[off:]), nil
}
