package checkpoint_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/dir"
)

// These tests are about runs that a tool such as rsync or rclone has copied, file by file.

// place is a directory, or else an object store.
type place struct {
	*testing.T
	tier.Store
	path    string
	objects *memstore.Store
}

func (p place) ok(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func newPlace(t *testing.T, isDirectory bool) place {
	if !isDirectory {
		objects := memstore.New()
		return place{T: t, Store: objects, objects: objects}
	}
	p := place{T: t, path: t.TempDir()}
	var err error
	p.Store, err = dir.Open(p.path, dir.Options{})
	p.ok(err)
	return p
}

// betweenKinds runs a test for each pair of kinds of store in which a catalog is not simply replaced.
func betweenKinds(t *testing.T, test func(from, to place)) {
	for name, kinds := range map[string][2]bool{"directory to objects": {true, false}, "objects to directory": {false, true}, "directories": {true, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newPlace(t, kinds[0]), newPlace(t, kinds[1]))
		})
	}
}

func (p place) files() map[string][]byte {
	files := map[string][]byte{}
	if p.objects != nil {
		for _, name := range p.objects.Names() {
			files[name], _ = p.objects.Get(name)
		}
		return files
	}
	root := os.DirFS(p.path)
	p.ok(fs.WalkDir(root, ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files[name], err = fs.ReadFile(root, name)
		}
		return err
	}))
	return files
}

func (p place) put(name string, data []byte) {
	if p.objects != nil {
		p.objects.Put(name, data)
		return
	}
	path := filepath.Join(p.path, name)
	p.ok(os.MkdirAll(filepath.Dir(path), 0o700))
	p.ok(os.WriteFile(path, data, 0o600))
}

// copyOver adds and replaces files, and deletes none.
func (p place) copyOver(from place) {
	for name, data := range from.files() {
		p.put(name, data)
	}
}

func (p place) run() *checkpoint.Run {
	p.Helper()
	run, err := checkpoint.OpenRun(p.Context(), p.Store, checkpoint.RunOptions{})
	p.ok(err)
	return run
}

// train runs a job that restores and then saves each step, and returns the step that it restored.
func (p place) train(steps ...int64) (restored int64) {
	p.Helper()
	job, err := checkpoint.Join(p.Context(), checkpoint.Config{Store: p.Store, World: 1})
	p.ok(err)
	_, _, err = job.Restore(p.Context(), shard.State{"step": shard.Scalar(&restored)})
	p.ok(err)
	for _, step := range steps {
		id, err := job.Save(p.Context(), step, shard.State{"step": shard.Scalar(&step)})
		p.ok(errors.Join(err, job.Wait(p.Context(), id)))
	}
	p.ok(job.Close())
	return restored
}

func (p place) pin(step int64, name string) {
	p.Helper()
	p.ok(second(p.run().Pin(p.Context(), checkpoint.AtStep(step), checkpoint.Mark{Name: name})))
}

func (p place) tag(step int64, name string) {
	p.Helper()
	p.ok(second(p.run().Tag(p.Context(), checkpoint.AtStep(step), checkpoint.Mark{Name: name})))
}

func (p place) want(list ...string) {
	p.Helper()
	wantListing(p.T, p.run(), list...)
}

func (p place) wantRefusal() {
	p.Helper()
	_, openErr := checkpoint.OpenRun(p.Context(), p.Store, checkpoint.RunOptions{})
	_, joinErr := checkpoint.Join(p.Context(), checkpoint.Config{Store: p.Store, World: 1})
	if !errors.Is(openErr, checkpoint.ErrLostCatalog) || !errors.Is(joinErr, checkpoint.ErrLostCatalog) {
		p.Fatalf("opening gave %v, and joining %v", openErr, joinErr)
	}
}

func (p place) repair() {
	p.Helper()
	_, repaired, err := checkpoint.Repair(p.Context(), p.Store, checkpoint.RunOptions{})
	if err != nil || !repaired {
		p.Fatalf("repaired: %v, %v", repaired, err)
	}
}

func TestACopyByAFileToolOpensWithItsMarks(t *testing.T) {
	betweenKinds(t, func(from, to place) {
		from.train(1, 2)
		from.pin(1, "paper")
		from.tag(2, "best")
		to.copyOver(from)
		to.want("1 paper", "2 #best")
		for latest := range to.run().Follow(to.Context(), time.Millisecond) {
			if latest.Step != 2 {
				to.Errorf("following began at step %d", latest.Step)
			}
			break
		}
		if step := to.train(3); step != 2 {
			to.Errorf("restored step %d", step)
		}
		to.tag(3, "best")

		back := newPlace(from.T, from.path != "")
		back.copyOver(to)
		back.want("1 paper", "2", "3 #best")
	})
}

func TestReadingACopyLeavesItAsItIs(t *testing.T) {
	from, to := newPlace(t, false), newPlace(t, true)
	from.train(1)
	to.copyOver(from)
	snapshot, err := to.run().Open(t.Context(), checkpoint.Latest())
	to.ok(err)
	to.ok(errors.Join(snapshot.Load(t.Context(), shard.State{"step": shard.Scalar(new(int64))}), snapshot.Close()))
	from.train(2)
	to.copyOver(from)
	to.want("1", "2")
}

func TestASecondCopyIsNeverAnsweredByTheFirst(t *testing.T) {
	for name, change := range map[string]func(place){
		"a later checkpoint": func(p place) { p.train(3); p.tag(2, "best") },
		"a moved tag":        func(p place) { p.tag(2, "best") },
		"a rollback":         func(p place) { p.tag(2, "best"); p.ok(second(p.run().Rollback(p.Context(), checkpoint.AtStep(1)))) },
		"a prune": func(p place) {
			p.tag(2, "best")
			p.ok(second(p.run().Prune(p.Context(), checkpoint.PruneOptions{Policy: &retention.Policy{Last: 1}})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			betweenKinds(t, func(from, to place) {
				from.train(1, 2)
				from.tag(1, "best")
				to.copyOver(from)
				to.tag(1, "seen")
				to.ok(second(to.run().Untag(to.Context(), "seen")))
				for range 10 { // The count of swaps gains a digit.
					from.tag(1, "again")
					from.ok(second(from.run().Untag(from.Context(), "again")))
				}
				change(from)
				to.copyOver(from)
				to.wantRefusal()
				to.repair()
				to.want(listing(from.T, from.run())...)
				to.ok(second(to.run().Verify(to.Context())))
			})
		})
	}
}

func TestARunThatComesBackKeepsThePinsOfBothPlaces(t *testing.T) {
	home, away := newPlace(t, true), newPlace(t, false)
	home.train(1, 2)
	away.copyOver(home)
	home.pin(1, "here")
	away.train(3)
	away.pin(2, "there")
	home.copyOver(away)
	home.wantRefusal()
	home.repair()
	home.want("1 here", "2 there", "3")
}

func TestAnOlderCopyDoesNotTakeARunBack(t *testing.T) {
	betweenKinds(t, func(from, to place) {
		from.train(1)
		to.copyOver(from)
		to.train(2)
		from.pin(1, "late")
		to.copyOver(from)
		to.ok(third(checkpoint.Repair(to.Context(), to.Store, checkpoint.RunOptions{})))
		if step := to.train(); step != 2 {
			to.Errorf("restored step %d", step)
		}
	})
}

func third[A, B any](_ A, _ B, err error) error { return err }

func TestAnOldStrayDoesNotStandInForALostCatalog(t *testing.T) {
	from, to := newPlace(t, true), newPlace(t, false)
	from.train(1)
	to.copyOver(from)
	to.train(2)
	to.copyOver(from)
	to.ok(to.Remove(t.Context(), "catalog"))
	to.wantRefusal()
	to.repair()
	to.want("1 repaired", "2 repaired")
}

func TestForksThatAreCopiedOverEachOtherAreRebuilt(t *testing.T) {
	betweenKinds(t, func(from, to place) {
		from.train(1)
		to.copyOver(from)
		to.train(20, 30)
		from.train(2)
		to.copyOver(from)
		to.wantRefusal()
		to.repair()
		// Both had a save 2-1, and the one that was copied in has replaced the other.
		to.want("1 repaired", "2 repaired", "30 repaired")
	})
}

func TestAnotherRunCopiedOverAStore(t *testing.T) {
	from, to := newPlace(t, true), newPlace(t, false)
	from.train(1)
	to.train(2)
	to.pin(2, "paper")
	to.copyOver(from)
	to.wantRefusal()
	if err := third(checkpoint.Repair(t.Context(), to.Store, checkpoint.RunOptions{})); err == nil {
		t.Fatal("a repair chose between two runs")
	}
	for name := range from.files() {
		if filepath.Dir(name) != "catalog.record" {
			to.ok(to.Remove(t.Context(), name))
		}
	}
	to.repair()
	to.want("2 paper")
}

func TestACopyOpensWithoutTheRightToDelete(t *testing.T) {
	from, to := newPlace(t, true), newPlace(t, false)
	from.train(1)
	to.copyOver(from)
	denied := []string{memstore.OpRemove}
	to.Store = memstore.Intercept(to.objects, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		if slices.Contains(denied, op.Kind) {
			return tier.ErrDenied
		}
		return do(ctx)
	})
	to.pin(1, "paper")
	to.want("1 paper")
	denied = append(denied, memstore.OpList)
	to.want("1 paper")
}

func (p place) keepLast(n int) {
	p.Helper()
	p.ok(second(p.run().Prune(p.Context(), checkpoint.PruneOptions{Policy: &retention.Policy{Last: n}})))
}

// own makes a copied catalog the store's own.
func (p place) own() {
	p.Helper()
	p.ok(second(p.run().SetMetrics(p.Context(), checkpoint.Latest(), map[string]float64{"seen": 1})))
}

func TestACopyThatWasCutShortCostsNoCheckpoint(t *testing.T) {
	for name, arrived := range map[string]func(name string, data []byte) []byte{
		"no saves": func(string, []byte) []byte { return nil },
		"half of each shard": func(name string, data []byte) []byte {
			if strings.HasSuffix(name, ".shard") {
				return data[:len(data)/2]
			}
			return data
		},
	} {
		t.Run(name, func(t *testing.T) {
			betweenKinds(t, func(from, to place) {
				from.train(1, 2)
				to.copyOver(from)
				to.own()
				from.train(3, 4)
				from.keepLast(2)
				for name, data := range from.files() {
					if strings.HasPrefix(name, "catalog") {
						to.put(name, data)
					} else if part := arrived(name, data); part != nil {
						to.put(name, part)
					}
				}
				to.wantRefusal()
				to.repair()
				to.want("1", "2", "3 damaged", "4 damaged")
				if step := to.train(); step != 2 {
					to.Errorf("restored step %d", step)
				}
				to.copyOver(from)
				to.ok(third(checkpoint.Repair(to.Context(), to.Store, checkpoint.RunOptions{})))
				to.ok(second(to.run().Verify(to.Context())))
				to.want("1", "2", "3", "4")
			})
		})
	}
}

func TestASecondCopyKeepsWhatWasMarkedInTheFirst(t *testing.T) {
	betweenKinds(t, func(from, to place) {
		from.train(1, 2, 3, 4, 5)
		to.copyOver(from)
		to.pin(1, "paper")
		to.tag(3, "prod")
		to.pin(5, "undone")
		from.ok(second(from.run().Rollback(from.Context(), checkpoint.AtStep(4))))
		from.train(6)
		from.keepLast(1)
		to.copyOver(from)
		to.repair()
		to.want("1 paper", "3 #prod", "5 rejected undone", "6")
		to.keepLast(1)
		to.ok(second(to.run().Verify(to.Context())))
	})
}

func TestAForkMadeBesideAJobIsNotTakenForItsFuture(t *testing.T) {
	for name, back := range map[string]bool{"copied again": false, "copied back": true} {
		t.Run(name, func(t *testing.T) {
			betweenKinds(t, func(from, to place) {
				job, err := checkpoint.Join(from.Context(), checkpoint.Config{Store: from.Store, World: 1})
				from.ok(err)
				for step := int64(1); step <= 3; step++ {
					id, err := job.Save(from.Context(), step, shard.State{"step": shard.Scalar(&step)})
					from.ok(errors.Join(err, job.Wait(from.Context(), id)))
					if step == 1 {
						to.copyOver(from)
						to.train() // Somebody tries out the backup.
					}
				}
				from.ok(job.Close())
				if back {
					from, to = to, from
				}
				to.copyOver(from)
				to.wantRefusal()
				to.repair()
				to.want("1 repaired", "2 repaired", "3 repaired")
			})
		})
	}
}

func TestChoosingAmongCatalogsCanBeInterruptedAnywhere(t *testing.T) {
	betweenKinds(t, func(from, first place) {
		from.train(1, 2)
		first.copyOver(from)
		first.pin(1, "paper")
		from.train(3)
		from.keepLast(1)
		first.copyOver(from)
		for allowed, done := 0, false; !done; allowed++ {
			to := newPlace(first.T, first.path != "")
			to.copyOver(first)
			done = third(checkpoint.Repair(&endsAfter{Context: to.Context(), checks: allowed}, to.Store, checkpoint.RunOptions{})) == nil
			to.ok(third(checkpoint.Repair(to.Context(), to.Store, checkpoint.RunOptions{})))
			to.want("1 paper", "3")
		}
	})
}

// endsAfter is a context that ends once it has been checked so many times, as each request does.
type endsAfter struct {
	context.Context
	checks int
}

func (c *endsAfter) Err() error {
	c.checks--
	if c.checks < 0 {
		return context.Canceled
	}
	return nil
}
