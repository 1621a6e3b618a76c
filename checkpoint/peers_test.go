package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memnet"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

// onPeerSite has every launch keep one copy. Each disk is a node, and no upload succeeds until s.heal.
func onPeerSite(t *testing.T, test func(s *site)) {
	onFastSite(t, func(s *site) {
		s.config.Peers.Copies = 1
		s.fail(errOutage, isUpload)
		test(s)
	})
}

// protect saves a step, and waits until it would survive the loss of a node.
func (m team) protect(step int64, opts checkpoint.SaveOptions) {
	m.Helper()
	id := m.saveWith(step, opts)
	m.ok(m.waitProtected(id)...)
}

func (m team) waitProtected(id checkpoint.ID) []error {
	return m.each(func(job *checkpoint.Job) error { return job.WaitProtected(m.ctx, id) })
}

// crashProtected leaves a local-only save of a step in the spools, with its copies.
func (s *site) crashProtected(world int, step int64) {
	s.Helper()
	m := s.launch(world)
	m.protect(step, localOnly)
	m.crash()
}

// keepNodes has the next launch's ranks on the given nodes, where -1 is an empty one.
func (s *site) keepNodes(nodes ...int) {
	old := s.disks
	s.loseDisks()
	for rank, node := range nodes {
		if node >= 0 {
			s.disks[rank] = old[node]
		}
	}
}

func stall(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestASaveSurvivesTheLossOfAnyNodeWithNothingUploaded(t *testing.T) {
	for name, nodes := range map[string][]int{
		"first replaced": {-1, 1, 2, 3}, "last replaced": {0, 1, 2, -1}, "one of each pair": {-1, 1, -1, 3},
		"fewer": {0, 2, 3}, "moved about": {3, -1, 0, 2}, "more": {-1, -1, 0, 2, 3, -1}, "sharing nodes": {1, 1, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			onPeerSite(t, func(s *site) {
				s.crashProtected(4, 7)
				s.keepNodes(nodes...)
				m := s.launch(len(nodes))
				for rank, r := range m.resume(7) {
					if r.StoreBytes != 0 || nodes[rank] < 0 && (r.SpoolBytes != 0 || r.PeerBytes == 0) {
						s.Errorf("rank %d restored %+v", rank, r)
					}
				}
				s.heal()
				m.close()
				s.wantSteps(7)
				s.verify()
			})
		})
	}
}

func TestTwoCopiesSurviveTheLossOfAnyTwoNodes(t *testing.T) {
	for pair := range 25 {
		if a, b := pair/5, pair%5; a < b {
			t.Run(fmt.Sprint(a, b), func(t *testing.T) {
				onPeerSite(t, func(s *site) {
					s.config.Peers.Copies = 2
					s.crashProtected(5, 1)
					s.disks[a], s.disks[b] = memfs.New(), memfs.New()
					s.launch(5).resume(1)
				})
			})
		}
	}
}

func TestPerRankValuesFollowTheirRanks(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(3)
		s.ok(m.each(func(job *checkpoint.Job) error {
			id, err := job.SaveWith(s.ctx, 1, shard.State{"cursor": shard.PerRank(shard.JSON(new(10 + job.Rank())))}, localOnly)
			return errors.Join(err, job.WaitProtected(s.ctx, id))
		})...)
		m.crash()
		s.keepNodes(2, -1, 0)
		s.ok(s.launch(3).each(func(job *checkpoint.Job) error {
			cursor := 0
			_, _, err := job.Restore(s.ctx, shard.State{"cursor": shard.PerRank(shard.JSON(&cursor))})
			if cursor != 10+job.Rank() {
				s.Errorf("rank %d got the cursor %d", job.Rank(), cursor)
			}
			return err
		})...)
	})
}

func TestAReplacedNodeReadsACheckpointFromItsPeer(t *testing.T) {
	onPeerSite(t, func(s *site) {
		s.heal()
		m := s.launch(2)
		m.commit(1)
		settle()
		m.close()
		for range 2 { // The second time, the files are of a launch before the last.
			s.keepNodes(0, -1)
			m = s.launch(2)
			from, errs := m.tryRestore()
			s.ok(errs...)
			if r := from[1]; r.Pending || r.PeerBytes == 0 || r.StoreBytes != 0 {
				s.Errorf("it restored %+v", r)
			}
			m.crash()
		}
	})
}

func TestBadPeersCostOnlyTime(t *testing.T) {
	for name, misbehave := range map[string]memnet.Hook{
		"lies":    func(_ context.Context, t memnet.Traffic) error { flipMiddle(t.Reply); return nil },
		"stalls":  func(ctx context.Context, _ memnet.Traffic) error { return stall(ctx) },
		"refuses": func(context.Context, memnet.Traffic) error { return memnet.ErrRefused },
		"lies only about chunks": func(_ context.Context, t memnet.Traffic) error {
			if !bytes.Contains(t.Reply, []byte("trained")) && len(t.Reply) > 100 {
				t.Reply[0] ^= 1
			}
			return nil
		},
	} {
		for copies := 1; copies <= 2; copies++ {
			t.Run(fmt.Sprint(name, copies), func(t *testing.T) {
				onPeerSite(t, func(s *site) {
					s.config.Peers.Copies = copies
					s.crashProtected(3, 1)
					s.keepNodes(-1, 1, 2)
					s.net.Intercept(func(ctx context.Context, t memnet.Traffic) error {
						if t.Callee == 1 {
							return misbehave(ctx, t)
						}
						return nil
					})
					time.AfterFunc(time.Minute, s.heal)
					from, errs := s.launch(3).tryRestore()
					s.ok(errs...)
					if r := from[0]; r.Step != 1 || (r.StoreBytes == 0) != (copies == 2) {
						s.Errorf("it restored %+v", r)
					}
				})
			})
		}
	}
}

func flipMiddle(p []byte) {
	if len(p) > 0 {
		p[len(p)/2] ^= 1
	}
}

func TestACorruptCopyOfALostShardFallsBackToAnOlderSave(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2)
		m.protect(1, localOnly)
		m.protect(2, localOnly)
		m.crash()
		s.flipSpool(0, "1-2.rank-1.copy", 10)
		s.keepNodes(0, -1)
		s.heal()
		s.launch(2).restore(1)
	})
}

func TestACorruptShardIsMadeGoodFromItsCopy(t *testing.T) {
	onPeerSite(t, func(s *site) {
		s.crashProtected(2, 1)
		s.flipSpool(1, "1-1.rank-1.shard", 10)
		m := s.launch(2)
		m.resume(1)
		s.heal()
		m.close()
		s.wantSteps(1)
		s.verify()
	})
}

func TestACopyIsVerifiedBeforeItCounts(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2)
		s.net.Intercept(func(_ context.Context, t memnet.Traffic) error {
			if t.Name == "read" && !bytes.Contains(t.Reply, []byte("trained")) {
				flipMiddle(t.Reply)
			}
			return nil
		})
		s.all(m.waitProtected(m.saveWith(1, localOnly)), checkpoint.ErrUnprotected, "cannot copy", "checksum")
		s.net.Intercept(nil)
		settle()
		m.protect(2, localOnly)
	})
}

func TestACorruptShardDoesNotKeepLaterSavesUnprotected(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2)
		s.ok(second(s.saveOn(m.jobs[0], 1, localOnly)))
		s.flipSpool(0, "1-1.rank-0.shard", 10)
		s.ok(second(s.saveOn(m.jobs[1], 1, localOnly)))
		settle()
		m.saveWith(2, localOnly)
		settle()
		if stats := m.jobs[0].Stats(); stats.ProtectedStep != 2 || stats.Unprotected != "" {
			s.Errorf("the figures are %+v", stats)
		}
	})
}

func TestDrainFinishesASaveFromAPeersCopies(t *testing.T) {
	onPeerSite(t, func(s *site) {
		s.crashProtected(2, 1)
		s.heal()
		drained, err := s.run(func(o *checkpoint.RunOptions) { o.Spool = testSpool }).Drain(s.ctx)
		s.ok(err)
		if drained.Shards != 2 {
			s.Errorf("it drained %+v", drained)
		}
		s.loseDisks()
		s.launch(3).restore(1)
	})
}

// However slow the copies are, the step that Stats shows must survive, within the budget.
func TestTheProtectedSaveStaysUntilANewerOneIsWhole(t *testing.T) {
	for _, every := range []time.Duration{time.Second, 3 * time.Second, 7 * time.Second} {
		for lost := range 2 {
			t.Run(fmt.Sprint(every, lost), func(t *testing.T) {
				onPeerSite(t, func(s *site) {
					m, start := s.launch(4, func(c *checkpoint.Config) { c.Peers.Bandwidth = 200 * int64(1+c.Rank) }), time.Now()
					for step := int64(1); step <= 100; step++ {
						m.saveWith(step, checkpoint.SaveOptions{LocalOnly: step%10 != 0})
						time.Sleep(every)
						own, copies := containing(s.disks[0].Files(), ".rank-0."), containing(s.disks[0].Files(), ".rank-1.")
						if len(own) > 6 || len(copies) > 2 {
							s.Fatalf("at step %d, the spool has %v and %v", step, own, copies)
						}
					}
					stats := m.jobs[0].Stats()
					if stats.ProtectedStep < 50 || stats.Unprotected != "" || stats.CopiedBytes > 200*int64(time.Since(start).Seconds()+1) {
						s.Fatalf("the figures are %+v", stats)
					}
					m.crash()
					s.disks[lost] = memfs.New()
					from, errs := s.launch(4).tryRestore()
					s.ok(errs...)
					if from[0].Step < stats.ProtectedStep {
						s.Errorf("step %d was protected, and step %d was restored", stats.ProtectedStep, from[0].Step)
					}
				})
			})
		}
	}
}

// slowCatalog holds up a launch's requests for the catalog, from when a channel is put in gate until
// that channel is closed.
func slowCatalog(gate *atomic.Pointer[chan struct{}]) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		c.Store = memstore.Intercept(c.Store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
			if release := gate.Load(); release != nil && op.Name == "catalog" {
				_ = wait.For(ctx, *release, wait.Forever) // The request fails if ctx has ended.
			}
			return do(ctx)
		})
	}
}

func TestAReplacedJobKeepsTheCopiesThatItsSuccessorFound(t *testing.T) {
	onPeerSite(t, func(s *site) {
		var gate atomic.Pointer[chan struct{}]
		old := s.launch(2, slowCatalog(&gate))
		old.protect(1, localOnly)
		answer := make(chan struct{})
		gate.Store(&answer)
		next := s.launch(1) // It has rank 1's shard only as a copy.
		old.protect(2, localOnly)
		old.saveWith(3, localOnly)
		time.Sleep(200 * time.Millisecond)
		close(answer)
		settle()
		next.resume(1)
	})
}

func TestSavesAreProtectedWhileTheCatalogDoesNotAnswer(t *testing.T) {
	onPeerSite(t, func(s *site) {
		var gate atomic.Pointer[chan struct{}]
		m := s.launch(2, slowCatalog(&gate))
		gate.Store(new(make(chan struct{})))
		for step := range int64(5) {
			s.within(2*time.Second, func() { m.protect(step+1, localOnly) })
		}
	})
}

func TestAPinnedSaveIsCopiedEvenIfItIsNotTheNewest(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2, func(c *checkpoint.Config) { c.Peers.Bandwidth = 1000 })
		m.saveWith(1, localOnly)
		time.Sleep(time.Second)
		m.saveWith(2, checkpoint.SaveOptions{Pin: "keep"})
		for step := int64(3); step <= 6; step++ {
			m.protect(step, localOnly)
		}
		m.crash()
		s.keepNodes(-1, 1)
		s.heal()
		s.launch(2).restore(6).close()
		s.wantSteps(2, 6)
	})
}

func TestShardsOfDifferentCallsAreNotProtected(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2)
		s.all(m.each(func(job *checkpoint.Job) error {
			id, err := s.saveOn(job, int64(1+job.Rank()), localOnly)
			return errors.Join(err, job.WaitProtected(s.ctx, id))
		}), checkpoint.ErrUnprotected, "same call")
	})
}

func TestAJobThatCannotBeProtectedTrainsOnAndSaysSo(t *testing.T) {
	for why, spoil := range map[string]func(*site, *checkpoint.Config){
		"one node":                 func(_ *site, c *checkpoint.Config) { c.Peers.Node = "only" },
		"rank 1 has not set Peers": func(_ *site, c *checkpoint.Config) { c.Peers.Copies = 1 - c.Rank%2 },
		"rank 2 (": func(s *site, _ *checkpoint.Config) {
			s.net.Intercept(func(ctx context.Context, t memnet.Traffic) error {
				if t.Caller == 2 || t.Callee == 2 {
					return stall(ctx)
				}
				return nil
			})
		},
	} {
		t.Run(why, func(t *testing.T) {
			onPeerSite(t, func(s *site) {
				s.heal()
				var log bytes.Buffer
				m := s.launch(3, func(c *checkpoint.Config) {
					spoil(s, c)
					if c.Rank == 0 {
						c.Logger = slog.New(slog.NewTextHandler(&log, nil))
					}
				})
				s.within(time.Minute, func() { s.all(m.waitProtected(m.saveWith(1, localOnly)), checkpoint.ErrUnprotected) })
				m.protect(2, checkpoint.SaveOptions{}) // A commit protects it too.
				if stats := m.jobs[0].Stats(); stats.ProtectedStep != 2 || !strings.Contains(stats.Unprotected, why) || stats.Err != nil {
					s.Errorf("the figures are %+v", stats)
				}
				m.close()
				if strings.Count(log.String(), "not protected") != 1 {
					s.Errorf("it logged:\n%s", &log)
				}
			})
		})
	}
}

func TestProtectionComesBackAfterAPartition(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(4)
		m.protect(1, localOnly)
		s.net.Intercept(func(ctx context.Context, _ memnet.Traffic) error { return stall(ctx) })
		for step := int64(2); step <= 20; step++ {
			s.within(0, func() { m.saveWith(step, localOnly) })
			time.Sleep(5 * time.Second)
		}
		want := func(step int64, unprotected bool) {
			for rank, job := range m.jobs {
				if stats := job.Stats(); stats.ProtectedStep != step || (stats.Unprotected != "") != unprotected {
					s.Fatalf("on rank %d, the figures are %+v", rank, stats)
				}
			}
		}
		want(1, true)
		s.net.Intercept(nil)
		settle()
		want(20, false)
	})
}

func TestCopiesGiveWayOnAFullDisk(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2)
		m.protect(1, localOnly)
		data, err := s.disks[0].ReadFile(s.spooled(0, "1-1.rank-0.shard"))
		s.ok(err)
		s.disks[0].SetCapacity(int64(len(data)) * 5 / 2)
		m.saveWith(2, localOnly)
		settle()
		if stats := m.jobs[1].Stats(); stats.Protected || !strings.Contains(stats.Unprotected, "rank 0 cannot copy") {
			s.Errorf("the figures are %+v", stats)
		}
	})
}

func TestTheLogShowsTheAddressAndTheRate(t *testing.T) {
	onPeerSite(t, func(s *site) {
		var logs [2]bytes.Buffer
		m := s.launch(2, func(c *checkpoint.Config) { c.Logger = slog.New(slog.NewTextHandler(&logs[c.Rank], nil)) })
		m.protect(1, localOnly)
		m.crash()
		if log := logs[0].String(); !strings.Contains(log, "address=port-") || !strings.Contains(log, "rate=") {
			s.Errorf("it logged:\n%s", log)
		}
	})
}

func TestPeersRefusesSettingsThatCannotWork(t *testing.T) {
	for word, edit := range map[string]func(*checkpoint.Config){
		"must be 1 or 2":    func(c *checkpoint.Config) { c.Peers.Copies = 3 },
		"Spool is required": func(c *checkpoint.Config) { c.Spool = "" },
		"at least 5":        func(c *checkpoint.Config) { c.SpoolSaves = 4 },
	} {
		t.Run(word, func(t *testing.T) {
			onPeerSite(t, func(s *site) {
				if _, err := s.join(0, 1, edit); err == nil || !strings.Contains(err.Error(), word) {
					s.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestEachByteLeavesTheStoreOnce(t *testing.T) {
	const rows, cols = 64, 64
	full := make([]float32, rows*cols)
	for i := range full {
		full[i] = float32(i)
	}
	layouts := map[string]func(rank int) (got, want []float32, value shard.Value){
		"replicated": func(int) ([]float32, []float32, shard.Value) {
			got := make([]float32, len(full))
			return got, full, shard.Replicated(shard.Mem(got), rows, cols)
		},
		"by columns": func(rank int) (got, want []float32, _ shard.Value) {
			for row := range rows {
				want = append(want, full[row*cols+rank*cols/4:][:cols/4]...)
			}
			got = make([]float32, len(want))
			return got, want, shard.Tensor([]int{rows, cols}, shard.Piece{Data: shard.Mem(got), Offset: []int{0, rank * cols / 4}, Shape: []int{rows, cols / 4}})
		},
	}
	for name, layout := range layouts {
		for _, broken := range []bool{false, true} {
			t.Run(fmt.Sprint(name, broken), func(t *testing.T) {
				onPeerSite(t, func(s *site) {
					s.heal()
					m := s.launch(4)
					s.ok(m.saveStates(func(int) shard.State { return shard.State{"w": shard.Replicated(shard.Mem(full), rows, cols)} })...)
					m.close()
					s.loseDisks()
					s.disks[3] = s.disks[2]
					s.net.Intercept(func(_ context.Context, t memnet.Traffic) error {
						if broken && t.Name == "relay" {
							flipMiddle(t.Reply)
						}
						return nil
					})
					m = s.launch(4)
					s.ok(m.each(func(job *checkpoint.Job) error {
						got, want, value := layout(job.Rank())
						_, _, err := job.Restore(s.ctx, shard.State{"w": value})
						if !slices.Equal(got, want) {
							s.Errorf("rank %d got another state", job.Rank())
						}
						return err
					})...)
					var downloaded int64
					for _, job := range m.jobs {
						downloaded += job.Stats().DownloadedBytes
					}
					if !broken && downloaded != 4*rows*cols {
						s.Errorf("the job downloaded %d bytes for a state of %d", downloaded, 4*rows*cols)
					}
				})
			})
		}
	}
}

// peerLoad runs a job through a lost node, and returns the most peers that any rank talked
// to, the most requests that any made of them, and the most that any but rank 0 made of the store.
func peerLoad(s *site, world int) (peers, requests, storeRequests int) {
	var mu sync.Mutex
	talked, asked, stored := map[any]map[any]bool{}, map[any]int{}, make([]atomic.Int64, world)
	s.net.Intercept(func(_ context.Context, t memnet.Traffic) error {
		mu.Lock()
		defer mu.Unlock()
		for _, ends := range [][2]any{{t.Caller, t.Callee}, {t.Callee, t.Caller}} {
			if talked[ends[0]] == nil {
				talked[ends[0]] = map[any]bool{}
			}
			talked[ends[0]][ends[1]] = true
		}
		if t.Reply == nil {
			asked[t.Caller]++
		}
		return nil
	})
	s.fail(errOutage, func(rank int, op memstore.Op) bool {
		if op.Kind == memstore.OpCreate || op.Kind == memstore.OpRead && strings.Contains(op.Name, "/draft/") {
			stored[rank].Add(1)
		}
		return false
	})
	s.disks = make([]*memfs.FS, world)
	mount := func(node int) { // Each node has four ranks.
		disk := memfs.New()
		for i := range 4 {
			s.disks[4*node+i] = disk
		}
	}
	for node := range world / 4 {
		mount(node)
	}
	state := func(job *checkpoint.Job, row []float32) shard.State {
		return shard.State{"w": shard.Rows(shard.Mem(row), job.Rank(), world, len(row))}
	}
	m := s.launch(world)
	s.ok(m.each(func(job *checkpoint.Job) (err error) {
		for step := int64(1); step <= 3 && err == nil; step++ {
			id, saveErr := job.SaveWith(s.ctx, step, state(job, []float32{float32(job.Rank()), float32(step)}), localOnly)
			err = errors.Join(saveErr, job.WaitProtected(s.ctx, id))
		}
		return err
	})...)
	m.crash()
	mount(1)
	m = s.launch(world)
	s.ok(m.each(func(job *checkpoint.Job) error {
		row := make([]float32, 2)
		from, _, err := job.Restore(s.ctx, state(job, row))
		if !slices.Equal(row, []float32{float32(job.Rank()), 3}) {
			s.Errorf("rank %d got %v from %+v", job.Rank(), row, from)
		}
		return err
	})...)
	m.crash()
	for rank := range world {
		peers, requests = max(peers, len(talked[rank])), max(requests, asked[rank])
		if rank > 0 {
			storeRequests = max(storeRequests, int(stored[rank].Load()))
		}
	}
	return peers, requests, storeRequests
}

var peersWorld = flag.Int("peers.world", 96, "the larger of the worlds in which to count a rank's requests; a multiple of 4")

func TestARanksLoadDoesNotGrowWithTheWorld(t *testing.T) {
	for _, world := range []int{32, *peersWorld} {
		t.Run(fmt.Sprint(world), func(t *testing.T) {
			onPeerSite(t, func(s *site) {
				peers, requests, storeRequests := peerLoad(s, world)
				s.Logf("at most %d peers, %d requests of them, and %d writes or reads of the draft", peers, requests, storeRequests)
				// A rank has a parent, eight children, a keeper, and a holder or the ranks that it holds for.
				if peers > 12 || requests > 60 || storeRequests > 20 {
					s.Fail()
				}
			})
		})
	}
}

func TestStatusShowsTheProtectedStepAndTheResumedSave(t *testing.T) {
	onPeerSite(t, func(s *site) {
		status := func() checkpoint.JobStatus {
			settle()
			status, err := s.run().Status(s.ctx)
			s.ok(err)
			return status
		}
		m := s.launch(2)
		m.protect(7, localOnly)
		if got := status(); !got.Protected || got.ProtectedStep != 7 || got.Unprotected != "" || got.Salvaging {
			s.Errorf("the status is %+v", got)
		}
		m.crash()
		s.keepNodes(0)
		id := s.launch(1).resume(7)[0].ID
		if got := status(); got.Protected || !strings.Contains(got.Unprotected, "one node") || !got.Salvaging || got.Pending != id || got.Ranks[0].Behind {
			s.Errorf("the status is %+v", got)
		}
	})
}

// cutPeers breaks the requests of one name, or all if it is empty.
func (s *site) cutPeers(name string) {
	s.net.Intercept(func(_ context.Context, t memnet.Traffic) error {
		if name == "" || t.Name == name {
			return memnet.ErrRefused
		}
		return nil
	})
}

func TestAResumeKeepsTheProtectedSaveToo(t *testing.T) {
	for _, nodes := range [][]int{{0, 1}, {-1, 1}} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			onPeerSite(t, func(s *site) {
				s.config.SpoolSaves = 12
				m := s.launch(2)
				m.protect(1, localOnly)
				s.cutPeers("")
				for step := int64(2); step <= 10; step++ {
					m.saveWith(step, localOnly)
				}
				m.crash()
				s.net.Intercept(nil)
				s.keepNodes(nodes...)
				if nodes[0] == 0 {
					m = s.launch(2)
					m.resume(10)
					settle()
					m.crash()
					s.keepNodes(-1, 1)
				}
				s.launch(2).resume(1)
			})
		})
	}
}

func TestAProtectedSaveWhoseFileGoesBadIsUploadedFromItsCopy(t *testing.T) {
	for name, spoil := range map[string]func(*site){
		"corrupt": func(s *site) { s.flipSpool(1, "1-1.rank-1.shard", 10) },
		"deleted": func(s *site) { s.ok(s.disks[1].Remove(s.spooled(1, "1-1.rank-1.shard"))) },
		"both corrupt": func(s *site) {
			s.flipSpool(1, "1-1.rank-1.shard", 10)
			s.flipSpool(0, "1-1.rank-1.copy", 10)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onPeerSite(t, func(s *site) {
				m := s.launch(2)
				id := m.save(1)
				s.ok(m.waitProtected(id)...)
				spoil(s)
				s.cutPeers("read")
				s.heal()
				settle()
				s.net.Intercept(nil)
				if errs := m.wait(id); name == "both corrupt" {
					s.all(errs, checkpoint.ErrAbandoned)
				} else {
					s.ok(errs...)
					s.verify()
				}
			})
		})
	}
}

func TestCopyingNeverCostsTheLastSaveForTheStore(t *testing.T) {
	for _, budget := range []int{0, 5} {
		t.Run(fmt.Sprint(budget), func(t *testing.T) {
			onPeerSite(t, func(s *site) {
				s.config.SpoolSaves = budget
				m := s.launch(2)
				m.save(1)
				m.saveWith(2, checkpoint.SaveOptions{Pin: "keep"})
				m.save(3)
				m.protect(4, localOnly)
				s.cutPeers("read")
				m.saveWith(5, localOnly)
				time.Sleep(time.Second)
				for step := int64(6); step <= 8; step++ {
					errs := m.each(func(job *checkpoint.Job) error { return second(s.saveOn(job, step, localOnly)) })
					if budget == 0 {
						s.ok(errs...)
					}
				}
				s.heal()
				m.close()
				s.wantSteps(1, 2, 3)
			})
		})
	}
}

func TestEveryRankHearsOfProtectionBeforeTheOthersClose(t *testing.T) {
	onPeerSite(t, func(s *site) {
		s.disks = append(s.disks, s.disks[:4]...) // With these, the tree has three levels.
		m := s.launch(12)
		s.net.Intercept(func(context.Context, memnet.Traffic) error {
			time.Sleep(time.Millisecond)
			return nil
		})
		id := m.saveWith(1, localOnly)
		s.within(time.Second/2, func() {
			s.ok(m.each(func(job *checkpoint.Job) error { return errors.Join(job.WaitProtected(s.ctx, id), job.Close()) })...)
		})
	})
}

func TestCopiesGiveWayToAnotherRankOfTheNode(t *testing.T) {
	onPeerSite(t, func(s *site) {
		s.disks[1] = s.disks[0] // Only rank 0 keeps copies of rank 2's shards.
		m := s.launch(3)
		m.protect(1, localOnly)
		s.cutPeers("")
		data, err := s.disks[0].ReadFile(s.spooled(0, "1-1.rank-0.shard"))
		s.ok(err)
		s.disks[0].SetCapacity(int64(len(data)) * 7 / 2)
		s.ok(second(s.saveOn(m.jobs[1], 2, localOnly)))
		settle()
		if stats := m.jobs[0].Stats(); stats.Protected {
			s.Errorf("with its copy gone, the figures are %+v", stats)
		}
	})
}

func TestAJobThatClosesAfterALocalSaveIsNotCalledDead(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2)
		m.protect(4, localOnly)
		m.close()
		status, err := s.run().Status(s.ctx)
		s.ok(err)
		if status.Liveness != checkpoint.LivenessClosed || status.ProtectedStep != 4 || status.Ranks[1].Node != "node of rank 1" {
			s.Errorf("the status is %+v", status)
		}
	})
}

func TestAStaleLocalSaveGivesWayBeforeThoseForTheStore(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2)
		m.save(1, 2, 3)
		m.saveWith(4, localOnly)
		m.protect(5, localOnly)
		s.cutPeers("read")
		m.saveWith(6, localOnly)
		time.Sleep(time.Second)
		m.saveWith(7, localOnly)
		s.heal()
		m.close()
		s.wantSteps(1, 2, 3)
	})
}

func TestABadFileWhoseKeeperHasDiedDoesNotHoldUpClose(t *testing.T) {
	onPeerSite(t, func(s *site) {
		m := s.launch(2, patient)
		m.protect(1, checkpoint.SaveOptions{})
		s.flipSpool(0, "1-1.rank-0.shard", 10)
		m.jobs[1].Crash()
		s.heal()
		s.within(namedWithin, func() { s.isDeath(m.jobs[0].Close(), 1) })
	})
}
