package checkpoint_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about a spool that holds as many saves as it may, or whose disk is full.

func TestASpoolFullOfSavesThatMustBeKept(t *testing.T) {
	for name, block := range map[string]bool{"fails": false, "blocks": true} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.config.SpoolSaves, s.config.BlockWhenFull = 3, block
				m := s.launch(1)
				s.fail(errOutage, everything)
				m.save(1)
				m.saveWith(2, checkpoint.SaveOptions{Pin: "paper"})
				m.save(3)
				time.AfterFunc(time.Minute, s.heal)
				if !block {
					s.is(second(s.saveOn(m.jobs[0], 4, checkpoint.SaveOptions{})), checkpoint.ErrSpoolFull)
					time.Sleep(2 * time.Minute)
				}
				m.commit(4)
				s.wantSteps(1, 2, 3, 4)
				if pins := s.list()[1].Pins; len(pins) != 1 || pins[0].Name != "paper" {
					s.Errorf("the pins are %v", pins)
				}
			})
		})
	}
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

func TestACancelledSaveDropsNoWaitingOne(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		s.fail(errOutage, isUpload)
		m.save(1, 2, 3, 4)
		cancelled, cancel := context.WithCancel(s.ctx)
		cancel()
		_, state := model(m.jobs[0], 5)
		s.is(second(m.jobs[0].Save(cancelled, 5, state)), context.Canceled)
		s.heal()
		s.is(m.jobs[0].Close(), checkpoint.ErrAbandoned, "1-5")
		s.wantSteps(1, 2, 3, 4)
	})
}

func TestAFullDiskCostsNoCheckpoint(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		s.disks[1].SetCapacity(100)
		save := func(step int64) []error {
			return m.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, step, checkpoint.SaveOptions{})) })
		}
		s.is(save(2)[1], checkpoint.ErrNoSpace)
		if files := containing(s.disks[1].Files(), ".rank-"); len(files) > 0 {
			s.Errorf("left %v", files)
		}
		s.verify()

		// One rank retries alone, and keeps the id.
		s.disks[1].SetCapacity(1 << 20)
		settle()
		id, err := s.saveOn(m.jobs[1], 2, checkpoint.SaveOptions{})
		s.ok(err)
		s.ok(m.wait(id)...)

		// With room for one save, the cache gives way.
		s.disks[1].SetCapacity(s.disks[1].Usage() + 100)
		m.commit(3, 4)
		s.wantSteps(1, 2, 3, 4)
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

// beside returns another run, at a location of its own, whose jobs use the same nodes.
func (s *site) beside(location string) *site {
	other := newSite(s.T)
	other.disks = s.disks
	other.store.SetLocation(location)
	return other
}

func TestOtherRunsCachesGiveWayAndTheirUndrainedSavesDoNot(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		s.fail(errOutage, isUpload)
		m.save(1)
		m.crash()
		s.heal()
		s.disks[0].SetCapacity(s.disks[0].Usage() * 5 / 2)
		for i := range 5 {
			next := s.beside(fmt.Sprint("run ", i))
			next.history(1, 1, 2)
			next.wantSteps(1, 2)
			s.disks[0].SetCapacity(s.disks[0].Usage() + 100)
		}
		s.launch(1).restore(1)
	})
}

func TestAPrefetchMakesRoomToo(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.loseDisks()
		s.beside("first").history(1, 1)
		s.beside("second").history(1, 1)
		s.disks[0].SetCapacity(s.disks[0].Usage() + 100)
		s.ok(second(s.run(func(o *checkpoint.RunOptions) { o.Spool = testSpool }).Prefetch(s.ctx, checkpoint.Latest(), nil)))
	})
}

func TestRunsThatAStoreHeldBeforeDoNotPileUp(t *testing.T) {
	onSite(t, func(s *site) {
		s.beside("elsewhere").history(1, 1)
		for range 3 {
			s.beside("reused").history(1, 1)
		}
		if files := containing(s.disks[0].Files(), ".rank-"); len(files) != 2 {
			s.Errorf("the spool holds %q", files)
		}
	})
}
