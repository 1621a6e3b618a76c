package checkpoint_test

import (
	"io"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

func (s *site) wantBlanks(want int) {
	s.Helper()
	settle()
	if got := containing(s.disks[0].Files(), ".blank"); len(got) != want {
		s.Errorf("the blanks are %v, want %d", got, want)
	}
}

func TestAFileIsReadyForEachSaveThatHasNoneToOverwrite(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		s.wantBlanks(0)
		_, errs := m.tryRestore()
		s.ok(errs...)
		s.wantBlanks(1)
		m.commit(1)
		s.wantBlanks(1)
		m.commit(2)
		s.wantBlanks(0)
		m.crash()

		m = s.launch(1).restore(2)
		s.wantBlanks(1)
		m.close()
		s.wantBlanks(0)
	})
}

func TestASaveThatComesBeforePrepareHasEndedIsWhole(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		for step := int64(1); step <= 20; step++ {
			s.ok(m.each(func(job *checkpoint.Job) error {
				_, state := model(job, step)
				return job.Prepare(s.ctx, state, checkpoint.ModeCopy)
			})...)
			s.ok(m.wait(m.saveWith(step, checkpoint.SaveOptions{Mode: checkpoint.ModeCopy}))...)
			m.restore(step)
		}
		m.close()
	})
}

func TestPrepareRefusesWhatSaveWould(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		if err := m.jobs[0].Prepare(s.ctx, someWeights(), 9); err == nil {
			s.Error("a mode that does not exist was accepted")
		}
		s.ok(m.jobs[0].Prepare(s.ctx, shard.State{"bad": {}}, checkpoint.ModeCopy)) // Save is left to say what is wrong.
		m.close()
		s.is(m.jobs[0].Prepare(s.ctx, someWeights(), checkpoint.ModeSync), checkpoint.ErrClosed)
	})
}

func TestARankThatHoldsLittleLeavesTheDiskToOneThatCannotTryTwice(t *testing.T) {
	onSite(t, func(s *site) {
		s.disks[1] = s.disks[0]
		state := func(rank int) shard.State {
			save := func(w io.Writer) error { return second(w.Write(noise([]int{1 << 18, 10}[rank]))) }
			load := func(r io.Reader) error { return second(io.Copy(io.Discard, r)) }
			return shard.State{"s": shard.PerRank(shard.Stream(save, load))}
		}
		m := s.launch(2)
		s.ok(m.saveStates(state)...)
		m.close()

		s.disks[0].SetCapacity(s.disks[0].Usage() * 33 / 16)
		m = s.launch(2)
		s.ok(m.each(func(job *checkpoint.Job) error {
			_, _, err := job.Restore(s.ctx, state(job.Rank()))
			return err
		})...)
		s.wantBlanks(1)
		s.ok(m.saveStates(state)...)
		m.close()
	})
}
