package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about shards that borrow unchanged chunks from an older shard, their
// lender.

func TestUnchangedChunksAreBorrowed(t *testing.T) {
	onSite(t, func(s *site) {
		s.config.Keep.Last = 2
		s.history(2, 1, 2)
		s.loseDisks()
		m := s.launch(2).restore(2) // across a restart
		m.commit(3, 4)
		m.close()
		first := checkpoint.ID{Generation: 1, Seq: 1}
		for _, c := range s.list() {
			if !slices.Equal(c.Borrows, []checkpoint.ID{first}) || c.StoredBytes > c.Bytes/2 {
				s.Errorf("step %d stores %d of %d bytes and borrows from %v", c.Step, c.StoredBytes, c.Bytes, c.Borrows)
			}
		}
		s.loseDisks()
		s.launch(3).restore(4).close()

		usage, err := s.run().Usage(s.ctx)
		before := s.storedBytes()
		s.ok(err, second(s.run().Remove(s.ctx, checkpoint.AtStep(3))))
		if usage.Total != before || usage.Checkpoints[0].Frees != before-s.storedBytes() {
			s.Errorf("usage was %+v, and the store went from %d to %d bytes", usage, before, s.storedBytes())
		}
		s.verify()
	})
}

func TestAShardThatIsMostlyDeadIsNotBorrowedFrom(t *testing.T) {
	onSite(t, func(s *site) {
		values := make([]int64, 100*testChunk/8)
		change := func(from, to int) checkpoint.Checkpoint {
			for i := from * len(values) / 100; i < to*len(values)/100; i++ {
				values[i] += int64(i+1) << 20
			}
			c, err := s.run().Import(s.ctx, shard.State{"w": shard.Slice(values)}, checkpoint.ImportOptions{})
			s.ok(err)
			return c
		}
		a, b, c, d := change(0, 100), change(0, 30), change(30, 45), change(45, 55)
		if !slices.Equal(c.Borrows, []checkpoint.ID{a.ID, b.ID}) || !slices.Equal(d.Borrows, []checkpoint.ID{b.ID, c.ID}) {
			s.Errorf("they borrow from %v and %v", c.Borrows, d.Borrows)
		}
		s.prune(retention.Policy{Last: 1})
		if left := s.objects("/1-1/"); len(left) > 0 {
			s.Errorf("left %v", left)
		}
		s.verify()
	})
}

func TestADamagedSharedChunkIsNotBorrowedAgain(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(1)
		m.commit(1, 2, 3)
		s.flip("1-1/rank-0.shard", 0)
		s.is(second(s.run().Verify(s.ctx, checkpoint.AtStep(3))), checkpoint.ErrCorrupt)
		settle()
		m.commit(4) // step 2 is its base, and is not known to be damaged
		s.ok(second(s.run().Verify(s.ctx, checkpoint.AtStep(4))))
	})
}

func TestACommitNeedsItsBase(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		s.fail(errOutage, func(_ int, op memstore.Op) bool {
			return op.Kind == memstore.OpCreate && strings.HasSuffix(op.Name, "manifest")
		})
		id := m.save(2)
		settle()
		s.flip("1-1/rank-1.shard", 0)
		s.is(second(s.run().Verify(s.ctx)), checkpoint.ErrCorrupt)
		s.heal()
		s.all(m.wait(id), checkpoint.ErrAbandoned)
		m.commit(3)
		s.ok(second(s.run().Verify(s.ctx, checkpoint.Latest())))
	})
}

const lenderShard = "1-1/rank-1.shard"

// lenderLosses are what an outside hand may do to a shard that is lent from.
var lenderLosses = map[string]func(s *site){
	"deleted":    func(s *site) { s.ok(s.store.Remove(s.ctx, s.objects(lenderShard)...)) },
	"cut short":  func(s *site) { name, data := s.object(lenderShard); s.store.Put(name, data[:100]) },
	"lengthened": func(s *site) { name, data := s.object(lenderShard); s.store.Put(name, append(data, 0)) },
}

func TestWhatALostLenderHeldIsUploadedAgain(t *testing.T) {
	for loss, lose := range lenderLosses {
		for name, world := range map[string]int{"the same job": 0, "the next job": 2, "fewer ranks": 1} {
			t.Run(loss+"/"+name, func(t *testing.T) {
				onSite(t, func(s *site) {
					s.config.Keep.Last = 1
					m := s.launch(2)
					m.commit(1, 2)
					settle()
					s.wantSteps(2)
					lose(s)
					if world > 0 {
						m.close()
						m = s.launch(world)
						for _, job := range m.jobs {
							job.StartOver()
						}
					}
					m.commit(3)
					m.close()
					if borrows := s.list()[0].Borrows; len(borrows) == 0 {
						s.Error("nothing was borrowed from the lender that is left")
					}
					s.loseDisks()
					s.launch(2).restore(3)
				})
			})
		}
	}
}

func TestASaveWhoseLenderGoesBeforeItCommitsIsAbandoned(t *testing.T) {
	for loss, lose := range lenderLosses {
		t.Run(loss, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(2)
				m.commit(1, 2)
				s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
					if rank == 1 && isUpload(rank, op) {
						lose(s)
					}
					return do(ctx)
				})
				s.all(m.wait(m.save(3)), checkpoint.ErrAbandoned)
				if manifests := s.objects("1-3/manifest"); len(manifests) > 0 {
					s.Errorf("a repair would list %v", manifests)
				}
				s.heal()
				m.commit(4)
				m.close()
				s.loseDisks()
				s.launch(2).restore(4)
			})
		})
	}
}

func TestALenderThatCannotBeReachedIsNotLost(t *testing.T) {
	for _, kind := range []string{memstore.OpRead, memstore.OpList} {
		t.Run(kind, func(t *testing.T) {
			onSite(t, func(s *site) {
				m := s.launch(2)
				m.commit(1, 2)
				s.fail(errOutage, func(_ int, op memstore.Op) bool { return op.Kind == kind && strings.Contains(op.Name, "/1-1") })
				id := m.save(3)
				settle()
				s.heal()
				s.ok(m.wait(id)...)
				if list := s.list(); list[2].StoredBytes >= list[0].StoredBytes {
					s.Error("everything was uploaded again")
				}
			})
		})
	}
}

func TestLendersCostOneRequestARankAndOneForTheCommit(t *testing.T) {
	onSite(t, func(s *site) {
		const world = 6
		m := s.launch(world)
		m.commit(1, 2)
		settle()
		requests := 0
		s.watch(func(op memstore.Op) {
			if strings.Contains(op.Name, "/1-1") {
				requests++
			}
		})
		m.commit(3)
		settle()
		if requests != world+1 {
			s.Errorf("there were %d requests about the lender, want %d", requests, world+1)
		}
	})
}

// Each rank changes other tensors, and by other amounts, so no two would choose the same lenders
// to do without.
func TestACheckpointHasFewLendersWhateverItsRanksChange(t *testing.T) {
	onSite(t, func(s *site) {
		const world, tensors, saves = 3, 400, 100
		data, states := make([][]byte, world), make([]shard.State, world)
		for rank := range states {
			data[rank], states[rank] = noise(tensors*4*testChunk), shard.State{}
			for i := range tensors {
				states[rank][fmt.Sprint("w", i)] = shard.PerRank(shard.Slice(data[rank][i*4*testChunk:][:4*testChunk]))
			}
		}
		m := s.launch(world)
		for step := range saves {
			s.ok(m.each(func(job *checkpoint.Job) error {
				rank := job.Rank()
				for i := range (step + rank) % 3 {
					data[rank][(3*step+i)*4*testChunk] += byte(1 + rank)
				}
				id, err := job.Save(s.ctx, int64(step), states[rank])
				return errors.Join(err, job.Wait(s.ctx, id))
			})...)
		}
		m.close()
		most, first := 0, checkpoint.ID{Generation: 1, Seq: 1}
		for _, c := range s.list()[1:] {
			most = max(most, len(c.Borrows))
			if !slices.Contains(c.Borrows, first) {
				s.Errorf("step %d has uploaded all that never changed", c.Step)
			}
		}
		if most != 16 {
			s.Errorf("a checkpoint borrows from up to %d saves, want 16", most)
		}
		s.verify()
	})
}

func TestATableWithSparseUpdatesUploadsLittleAndIsReadInFewRequests(t *testing.T) {
	onSite(t, func(s *site) {
		const size, changedRows, saves = 4 << 20, 8, 10
		var trainer struct {
			Table []byte `cairn:",sparse-updates"`
		}
		trainer.Table = noise(size)
		m := s.launch(1, func(c *checkpoint.Config) { c.SetSeams(s.disks[0], 0, 0) })
		for step := range saves {
			for row := range changedRows {
				trainer.Table[row*size/changedRows+step*32<<10]++
			}
			s.ok(m.saveStates(func(int) shard.State { return shard.Of(&trainer) })...)
		}
		m.close()
		for _, c := range s.list()[1:] {
			if c.StoredBytes > size/40 {
				s.Errorf("%s stores %d bytes for %d rows", c.ID, c.StoredBytes, changedRows)
			}
		}
		got := make([]byte, size)
		requests := s.shardReads(func() { s.ok(s.open(checkpoint.Latest()).Load(s.ctx, shard.State{"Table": shard.Slice(got)})) })
		if !slices.Equal(got, trainer.Table) || requests > saves+2 {
			s.Errorf("the table took %d reads; it is as it was saved: %t", requests, slices.Equal(got, trainer.Table))
		}
	})
}
