package checkpoint_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

// These tests show that a reply which is garbled on its way is asked for again, and is not
// taken for damage.

// badReplies are the ways in which a reply can misreport a sound object. Nil
// stands for a reply that there is no such object.
var badReplies = map[string]func(data []byte) []byte{
	"first bit":  func(data []byte) []byte { data[0] ^= 1; return data },
	"middle bit": func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
	"last bit":   func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
	"cut short":  func(data []byte) []byte { return data[:len(data)-1] },
	"not found":  func([]byte) []byte { return nil },
}

// noisyLink is a store whose replies about shards and manifests go wrong. It
// spoils two reads in a row, starting at the one numbered from.
type noisyLink struct {
	tier.Store
	spoil func(data []byte) []byte
	from  int

	mu    sync.Mutex
	reads int
}

func (l *noisyLink) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	r, err := l.Store.Read(ctx, name, off, n)
	if err != nil || !strings.HasPrefix(name, "saves/") {
		return r, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reads++
	data, err := io.ReadAll(r)
	if err == nil && (l.reads == l.from || l.reads == l.from+1) {
		data = l.spoil(data)
	}
	if data == nil {
		return nil, tier.ErrNotFound
	}
	return io.NopCloser(bytes.NewReader(data)), err
}

func (l *noisyLink) use(cfg *checkpoint.Config) { cfg.Store = l }

func (l *noisyLink) run(s *site, edits ...func(*checkpoint.RunOptions)) *checkpoint.Run {
	opts := s.runOptions()
	for _, edit := range edits {
		edit(&opts)
	}
	run, err := checkpoint.OpenRun(s.ctx, l, opts)
	s.ok(err)
	return run
}

func TestABadReplyIsNotDamage(t *testing.T) {
	uses := map[string]func(s *site, link *noisyLink){
		"restore": func(s *site, link *noisyLink) { s.launch(1, link.use).restore(2).close() },
		"verify": func(s *site, link *noisyLink) {
			var done, total int64
			run := link.run(s, func(o *checkpoint.RunOptions) { o.OnProgress = func(d, t int64) { done, total = d, t } })
			s.ok(second(run.Verify(s.ctx)))
			if done != total || done == 0 {
				s.Errorf("counted %d bytes of %d", done, total)
			}
		},
		"repair": func(s *site, link *noisyLink) {
			s.ok(s.store.Remove(s.ctx, "catalog"))
			_, _, err := checkpoint.Repair(s.ctx, link, s.runOptions())
			s.ok(err)
		},
		"copy": func(s *site, link *noisyLink) {
			backup := newSite(s.T)
			s.ok(second(backup.run().CopyFrom(s.ctx, link.run(s), checkpoint.CopyOptions{})))
			backup.launch(1).restore(2).close()
		},
		"prefetch": func(s *site, link *noisyLink) {
			run := link.run(s, func(o *checkpoint.RunOptions) { o.Spool = testSpool })
			s.ok(second(run.Prefetch(s.ctx, checkpoint.Latest(), nil)))
		},
		"borrow and commit": func(s *site, link *noisyLink) {
			m := s.launch(1, link.use)
			m.jobs[0].StartOver()
			m.commit(3)
			m.close()
			if len(s.list()[2].Borrows) == 0 {
				s.Error("nothing was borrowed")
			}
		},
	}
	for use, do := range uses {
		for reply, spoil := range badReplies {
			t.Run(use+"/"+reply, func(t *testing.T) {
				onSite(t, func(s *site) {
					for from := 1; ; from++ {
						s := newSite(s.T)
						s.history(1, 1, 2)
						s.loseDisks()
						link := &noisyLink{Store: s.store, spoil: spoil, from: from}
						do(s, link)
						for _, c := range s.list() {
							if c.Status != checkpoint.StatusOK {
								s.Fatalf("after bad replies from read %d, step %d is %s: %s", from, c.Step, c.Status, c.Damage)
							}
						}
						if link.reads <= from {
							return
						}
					}
				})
			})
		}
	}
}

// The index of so many tensors does not come with the footer.
func TestABadReplyWithALongIndexIsNotDamage(t *testing.T) {
	onSite(t, func(s *site) {
		for from := 1; from < 8; from++ {
			s := newSite(s.T)
			link := &noisyLink{Store: s.store, spoil: badReplies["first bit"], from: from}
			values, state := make([]int, 1000), shard.State{}
			for i := range values {
				values[i], state[fmt.Sprint("layer.", i)] = i, shard.Scalar(&values[i])
			}
			want := slices.Clone(values)
			job := s.launch(1, link.use).jobs[0]
			s.ok(second(job.Save(s.ctx, 1, state)), job.Close())
			clear(values)
			snapshot, err := link.run(s).Open(s.ctx, checkpoint.Latest())
			s.ok(err)
			s.ok(snapshot.Load(s.ctx, state), snapshot.Close())
			if !slices.Equal(values, want) {
				s.Fatalf("after bad replies from read %d, the values are wrong", from)
			}
		}
	})
}

func TestEachChunkHasItsOwnReads(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1)
		s.loseDisks()
		link := &everyLongReplyIsBad{s.store}
		s.launch(1, func(cfg *checkpoint.Config) { cfg.Store = link }).restore(1)
	})
}

// everyLongReplyIsBad spoils the second chunk of every read of several chunks.
type everyLongReplyIsBad struct{ tier.Store }

func (l *everyLongReplyIsBad) Read(ctx context.Context, name string, off, n int64) (io.ReadCloser, error) {
	r, err := l.Store.Read(ctx, name, off, n)
	if err != nil || n <= testChunk || !strings.HasSuffix(name, ".shard") {
		return r, err
	}
	data, err := io.ReadAll(r)
	if !bytes.Contains(data, []byte("CAIRNSHD")) {
		data[testChunk] ^= 1
	}
	return io.NopCloser(bytes.NewReader(data)), err
}

func TestDamageIsReadThreeTimes(t *testing.T) {
	for _, c := range []struct {
		what, object string
		at, reads    int
	}{
		{"the manifest", "manifest", 40, 3},
		{"the footer", ".shard", -26, 3},
		{"the index", ".shard", -300, 3},
		{"a chunk", ".shard", 300, 1 + 3}, // the first read is of the index
	} {
		t.Run(c.what, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.history(1, 1)
				s.flip(c.object, c.at)
				run, reads := s.run(), 0
				s.watch(func(op memstore.Op) {
					if op.Kind == memstore.OpRead && strings.HasSuffix(op.Name, c.object) {
						reads++
					}
				})
				s.is(second(run.Verify(s.ctx)), checkpoint.ErrCorrupt)
				if reads != c.reads {
					s.Errorf("it was read %d times, want %d", reads, c.reads)
				}
			})
		})
	}
}

// wrongSizes is a store that gets the size of shards wrong in every other listing.
type wrongSizes struct {
	tier.Store
	mu    sync.Mutex
	wrong bool
}

func (w *wrongSizes) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		for info, err := range w.Store.List(ctx, dir) {
			if strings.HasSuffix(info.Name, ".shard") {
				w.mu.Lock()
				w.wrong = !w.wrong
				if w.wrong {
					info.Size ^= 8
				}
				w.mu.Unlock()
			}
			if !yield(info, err) {
				return
			}
		}
	}
}

func TestAWrongSizeInAListingCostsNoSave(t *testing.T) {
	onSite(t, func(s *site) {
		s.launch(1, func(cfg *checkpoint.Config) { cfg.Store = &wrongSizes{Store: s.store} }).commit(1, 2)
		s.wantSteps(1, 2)
	})
}

type failingDevice struct {
	err    error
	writes int
}

func (d *failingDevice) WriteAt([]byte, int64) (int, error) {
	d.writes++
	return 0, d.err
}

func TestTheCallersOwnErrorIsNoReasonToReadAgain(t *testing.T) {
	onSite(t, func(s *site) {
		s.ok(second(s.run().Import(s.ctx, shard.State{"w": shard.Slice([]byte{1})}, checkpoint.ImportOptions{})))
		device := &failingDevice{err: checkpoint.ErrCorrupt}
		err := s.open(checkpoint.Latest()).Load(s.ctx, shard.State{"w": shard.Replicated(shard.Device(shard.U8, 1, nil, device), 1)})
		if err == nil || device.writes != 1 {
			s.Errorf("the device was written %d times: %v", device.writes, err)
		}
	})
}

// noisyStore flips a bit in its next few replies. It is for one goroutine.
type noisyStore struct {
	tier.Store
	badLoads, badNames int
}

func (n *noisyStore) Load(ctx context.Context, name string, have tier.Version) ([]byte, tier.Version, error) {
	data, version, err := n.Store.Load(ctx, name, have)
	if n.badLoads > 0 && len(data) > 0 {
		n.badLoads--
		data = bytes.Clone(data)
		data[len(data)/2] ^= 1
	}
	return data, version, err
}

func (n *noisyStore) List(ctx context.Context, dir string) iter.Seq2[tier.Info, error] {
	return func(yield func(tier.Info, error) bool) {
		for info, err := range n.Store.List(ctx, dir) {
			if n.badNames > 0 && info.Name == "1-1" {
				n.badNames--
				info.Name = "3-1"
			}
			if !yield(info, err) {
				return
			}
		}
	}
}

func TestABadReplyIsNotALostCatalog(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		twice := func() tier.Store { return &noisyStore{Store: s.store, badLoads: 2} }
		s.ok(second(catalog.Load(s.ctx, twice())))
		s.ok(second(catalog.Update(s.ctx, twice(), func(*catalog.Catalog) error { return nil })))
		s.ok(second((&catalog.Follower{Store: twice()}).Load(s.ctx)))
		if cat, _, _, err := catalog.Inspect(s.ctx, twice()); cat == nil {
			s.Fatalf("Inspect gives no catalog, and %v", err)
		}
		s.is(second(catalog.Load(s.ctx, &noisyStore{Store: s.store, badLoads: 3})), checkpoint.ErrLostCatalog)
	})
}

func TestABadReplyCausesNoRepair(t *testing.T) {
	onSite(t, func(s *site) {
		s.history(1, 1, 2)
		for _, store := range []*noisyStore{{Store: s.store, badLoads: 1}, {Store: s.store, badNames: 1}} {
			_, repaired, err := checkpoint.Repair(s.ctx, store, s.runOptions())
			if repaired || err != nil || store.badLoads+store.badNames > 0 {
				s.Fatalf("repaired is %v, with %v and %+v", repaired, err, store)
			}
		}
	})
}
