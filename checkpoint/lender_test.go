package checkpoint_test

import (
	"context"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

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
