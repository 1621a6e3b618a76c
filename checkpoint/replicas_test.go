package checkpoint_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about tensors that several ranks hold.

func (s *site) wantDiffering(c checkpoint.Checkpoint, want ...string) {
	s.Helper()
	if !slices.Equal(c.DifferingReplicas, want) {
		s.Errorf("the replicas of %q are said to differ, want %q", c.DifferingReplicas, want)
	}
}

func TestReplicasThatDifferAreNamed(t *testing.T) {
	for name, mode := range map[string]checkpoint.Mode{"sync": checkpoint.ModeSync, "copy": checkpoint.ModeCopy, "borrow": checkpoint.ModeBorrow} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(4)
				s.ok(m.each(func(job *checkpoint.Job) error {
					rank := job.Rank()
					small, large, same, half, pair := make([]byte, 8<<10), make([]byte, 20_001), make([]byte, 20_001), make([]byte, 4), make([]byte, 4)
					if rank == 3 {
						small[5000], large[len(large)-1], pair[0] = 1, 1, 1
					}
					half[0] = byte(rank / 2) // equal on the two ranks that hold it
					halves := func(data []byte) shard.Value {
						return shard.Tensor([]int{8}, shard.Piece{Data: shard.Mem(data), Offset: []int{rank / 2 * 4}, Shape: []int{4}, Replica: rank % 2, Replicas: 2})
					}
					onDevice := func(data []byte) shard.Value {
						return shard.Replicated(shard.Device(shard.U8, len(data), bytes.NewReader(data), nil), len(data))
					}
					id, err := job.SaveWith(s.ctx, 1, shard.State{
						"small": shard.Slice(small), "large": shard.Slice(large), "same": shard.Slice(same),
						"device.small": onDevice(small), "device.large": onDevice(large), "device.same": onDevice(same),
						"half": halves(half), "pair": halves(pair), "own": shard.PerRank(shard.Slice(small)),
					}, checkpoint.SaveOptions{Mode: mode})
					if err == nil && mode == checkpoint.ModeBorrow {
						err = job.WaitLocal(s.ctx)
					}
					if err != nil {
						return err
					}
					same[0] = byte(rank) // the buffers are the trainer's again
					return job.Wait(s.ctx, id)
				})...)
				want := []string{"device.large", "device.small", "large", "pair", "small"}
				s.wantDiffering(s.list()[0], want...)
				s.ok(m.each(func(job *checkpoint.Job) error {
					from, _, err := job.Restore(s.ctx, nil)
					s.wantDiffering(from.Checkpoint, want...)
					return err
				})...)
				m.close()

				copies, err := newSite(s.T).run().CopyFrom(s.ctx, s.run(), checkpoint.CopyOptions{})
				s.ok(err, s.store.Remove(s.ctx, "catalog"))
				s.wantDiffering(copies[0], want...)
				repaired, _, err := checkpoint.Repair(s.ctx, s.store, s.runOptions())
				s.ok(err)
				s.wantDiffering(repaired[0], want...)
			})
		})
	}
}

func TestAmongManyReplicasEachIsStillCompared(t *testing.T) {
	onSite(t, func(s *site) {
		const tensors = 5000
		m := s.launch(4)
		save := func(differs func(i int) bool) {
			s.ok(m.saveStates(func(rank int) shard.State {
				state := shard.State{}
				for i := range tensors {
					value := 0
					if differs(i) {
						value = rank
					}
					state[fmt.Sprintf("bn.%04d", i)] = shard.Scalar(&value)
				}
				return state
			})...)
		}
		save(func(i int) bool { return i%1000 == 7 })
		s.wantDiffering(s.list()[0], "bn.0007", "bn.1007", "bn.2007", "bn.3007", "bn.4007")
		save(func(int) bool { return true })
		if names := s.list()[1].DifferingReplicas; len(names) != 16 || names[0] != "bn.0000" {
			s.Errorf("the names are %q", names)
		}
	})
}

func TestTheNameOfADifferingReplicaIsMadeFitForTheCatalog(t *testing.T) {
	onSite(t, func(s *site) {
		name := "\xff" + strings.Repeat("n", 4000)
		s.ok(s.launch(2).saveStates(func(rank int) shard.State { return shard.State{name: shard.Scalar(&rank)} })...)
		s.wantDiffering(s.list()[0], "?"+name[1:256]+"...")
	})
}

func TestReplicasShareTheWritingAndANodeTheDownload(t *testing.T) {
	onSite(t, func(s *site) {
		const world, size = 8, 64 * testChunk
		want := make([]byte, size+100*64)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		stateOf := func(buf []byte) shard.State {
			state := shard.State{"large": shard.Slice(buf[:size])}
			for i := range 100 {
				state[fmt.Sprint("small", i)] = shard.Slice(buf[size+64*i:][:64])
			}
			return state
		}
		m := s.launch(world)
		s.ok(m.saveStates(func(int) shard.State { return stateOf(want) })...)
		for _, job := range m.jobs {
			if saved, even := job.Stats().SavedBytes, int64(len(want)/world); saved < even*3/4 || saved > even*5/4 {
				s.Errorf("rank %d wrote %d bytes, and an even share is %d", job.Rank(), saved, even)
			}
		}
		m.close()

		downloaded := func() (total int64) {
			m = s.launch(world)
			s.ok(m.each(func(job *checkpoint.Job) error {
				got := make([]byte, len(want))
				_, _, err := job.Restore(s.ctx, stateOf(got))
				if !bytes.Equal(got, want) {
					s.Errorf("rank %d restored other bytes", job.Rank())
				}
				return err
			})...)
			for _, job := range m.jobs {
				total += job.Stats().DownloadedBytes
			}
			m.close()
			return total
		}
		newNode := func() { s.loseDisks(); s.disks = slices.Repeat(s.disks[:1], world) }
		newNode()
		if got := downloaded(); got != int64(len(want)) {
			s.Errorf("the node downloaded %d bytes of %d", got, len(want))
		}
		newNode()
		s.ok(second(s.run(func(o *checkpoint.RunOptions) { o.Spool = testSpool }).Prefetch(s.ctx, checkpoint.Latest(), nil)))
		s.flipSpool(0, "rank-3.cache", -1)
		if got := downloaded(); got == 0 || got > testChunk {
			s.Errorf("after a prefetch with one bad chunk, the node downloaded %d bytes", got)
		}
	})
}
