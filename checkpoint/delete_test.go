package checkpoint_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// These tests are about deleting a whole run.

func (s *site) delete(opts checkpoint.DeleteOptions) (checkpoint.Deleted, error) {
	return s.run().Delete(s.ctx, opts)
}

func (s *site) wantObjects(want ...string) {
	s.Helper()
	if got := s.store.Names(); !slices.Equal(got, want) {
		s.Fatalf("the store has %q, want %q", got, want)
	}
}

func TestDeletingARunLeavesOnlyWhatIsNotItsOwn(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(2, 1, 2)
		others := []string{"eval/catalog", "group/notes.txt", "notes.txt", "saves/notes.txt"}
		for _, name := range others {
			s.store.Put(name, []byte("mine"))
		}
		all := s.store.Names()
		planned, err := s.delete(checkpoint.DeleteOptions{DryRun: true})
		s.ok(err)
		s.wantObjects(all...)

		done, err := s.delete(checkpoint.DeleteOptions{})
		s.ok(err)
		s.wantObjects(others...)
		if len(planned.Checkpoints) != 2 || done.Bytes != planned.Bytes || done.Bytes == 0 || done.Emptied || len(done.Left) != 4 {
			s.Errorf("planned %+v, and did %+v", planned, done)
		}
		s.is(second(s.delete(checkpoint.DeleteOptions{})), checkpoint.ErrNotFound)
		s.history(1, 7)
		s.wantSteps(7)
	})
}

func TestAFileAmongTheSavesKeepsAnEmptyRun(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		manifest, _ := s.object("manifest")
		notes := strings.Replace(manifest, "manifest", "notes.txt", 1)
		s.store.Put(notes, nil)
		done, err := s.delete(checkpoint.DeleteOptions{})
		s.ok(err)
		s.wantObjects("catalog", notes)
		s.wantSteps()
		if !done.Emptied {
			s.Errorf("did %+v", done)
		}
	})
}

func TestAMarkedRunIsNotDeletedUnasked(t *testing.T) {
	for name, mark := range map[string]func(s *site) error{
		"paper": func(s *site) error {
			return second(s.run().Pin(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "paper"}))
		},
		"being read": func(s *site) error {
			snapshot, err := s.run().Open(s.ctx, checkpoint.AtStep(1))
			s.ok(err)
			s.Cleanup(func() { _ = snapshot.Close() })
			return snapshot.Load(s.ctx, shard.State{})
		},
		"best": func(s *site) error {
			return second(s.run().Tag(s.ctx, checkpoint.AtStep(1), checkpoint.Mark{Name: "best"}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(1, 1, 2)
				// The mark comes after the first look at the catalog, and before the swap.
				marked := false
				s.fail(nil, func(_ int, op memstore.Op) bool {
					if op.Kind == memstore.OpSwap && !marked {
						marked = true
						s.ok(mark(s))
					}
					return false
				})
				s.is(second(s.delete(checkpoint.DeleteOptions{Force: true})), checkpoint.ErrProtected, name)
				s.is(second(s.delete(checkpoint.DeleteOptions{DryRun: true})), checkpoint.ErrProtected, name)
				s.verify()
				s.wantSteps(1, 2)
				s.ok(second(s.delete(checkpoint.DeleteOptions{Pinned: true})))
				s.wantObjects()
			})
		})
	}
}

func TestALiveRunIsNotDeletedUnasked(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		s.is(second(s.delete(checkpoint.DeleteOptions{Pinned: true})), checkpoint.ErrBusy)
		m.commit(2)

		done, err := s.delete(checkpoint.DeleteOptions{Force: true})
		if s.ok(err); !done.Emptied {
			s.Errorf("did %+v", done)
		}
		settle()
		s.is(second(s.saveOn(m.jobs[0], 3, checkpoint.SaveOptions{})), checkpoint.ErrFenced)
		m.crash()
		s.ok(second(s.delete(checkpoint.DeleteOptions{})))
		s.wantObjects()
	})
}

func TestAJobThatJoinsJustBeforeADeleteStopsIt(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		var m team
		s.fail(nil, func(rank int, op memstore.Op) bool {
			if rank < 0 && op.Kind == memstore.OpSwap && m.jobs == nil {
				m = s.launch(1)
			}
			return false
		})
		s.is(second(s.delete(checkpoint.DeleteOptions{})), checkpoint.ErrBusy)
		m.restore(1)
		m.commit(2)
		s.wantSteps(1, 2)
	})
}

func TestADeadRunIsDeletedWithItsUncommittedSaves(t *testing.T) {
	onSite(t, func(s *site) {
		m := s.launch(2)
		m.commit(1)
		s.fail(errOutage, func(rank int, op memstore.Op) bool { return rank == 1 && isUpload(rank, op) })
		m.save(2)
		settle()
		m.crash()
		s.heal()
		time.Sleep(time.Hour)
		s.ok(second(s.delete(checkpoint.DeleteOptions{})))
		s.wantObjects()
	})
}

func TestARunThatIsBeingCopiedToIsNotDeletedUnasked(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		dst := newSite(s.T)
		dst.fail(errOutage, func(_ int, op memstore.Op) bool { return strings.HasSuffix(op.Name, "manifest") })
		s.is(dst.backUp(s), errOutage)
		dst.heal()
		s.is(second(dst.delete(checkpoint.DeleteOptions{})), checkpoint.ErrBusy, "a copy")
		s.ok(second(dst.delete(checkpoint.DeleteOptions{Force: true})))
		dst.wantObjects()
	})
}

func TestADeleteThatIsCutShortAnywhereCanBeMadeAgain(t *testing.T) {
	onSite(t, func(whole *site) {
		whole.history(2, 1, 2)
		for allowed, finished := 0, false; !finished; allowed++ {
			s := whole.copyTo("copy")
			run, made := s.run(), make(chan struct{}, allowed)
			s.fail(errOutage, func(int, memstore.Op) bool {
				select {
				case made <- struct{}{}:
					return false
				default:
					return true
				}
			})
			finished = second(run.Delete(s.ctx, checkpoint.DeleteOptions{})) == nil
			s.heal()
			if len(s.store.Names()) == 0 {
				continue
			}
			if steps := s.steps(); len(steps) != 0 && len(steps) != 2 {
				s.Fatalf("after %d requests the checkpoints are %v", allowed, steps)
			}
			s.verify()
			s.ok(second(s.delete(checkpoint.DeleteOptions{})))
			s.wantObjects()
		}
	})
}

func TestAJobThatJoinsDuringADeleteKeepsItsRun(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		var m team
		s.fail(nil, func(rank int, op memstore.Op) bool {
			if rank < 0 && op.Kind == memstore.OpRemove && strings.HasPrefix(op.Name, "group/") && strings.Count(op.Name, "/") == 1 && m.jobs == nil {
				m = s.launch(1)
			}
			return false
		})
		s.ok(second(s.delete(checkpoint.DeleteOptions{})))
		m.commit(5)
		s.wantSteps(5)
	})
}

func TestDeletingACopyLeavesNoCatalogOfEitherForm(t *testing.T) {
	betweenKinds(t, func(from, to place) {
		from.train(1)
		to.copyOver(from)
		if from.path == "" || to.path == "" {
			to.train(2)
			to.copyOver(from)
		}
		to.ok(second(to.run().Delete(to.Context(), checkpoint.DeleteOptions{})))
		for name := range to.files() {
			to.Errorf("left %s", name)
		}
	})
}

func TestDeletingARunInADirectoryLeavesFilesThatHaveItsNames(t *testing.T) {
	p := newPlace(t, true)
	p.ok(second(p.run().Import(t.Context(), someWeights(), checkpoint.ImportOptions{})))
	p.put("catalog", []byte("of my data sets"))
	p.put("group", []byte("ablations"))
	done, err := p.run().Delete(t.Context(), checkpoint.DeleteOptions{})
	if p.ok(err); !slices.Equal(done.Left, []string{"catalog", "group"}) || len(p.files()) != 2 {
		t.Errorf("left %q", done.Left)
	}
}
