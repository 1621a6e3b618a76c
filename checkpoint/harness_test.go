package checkpoint_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/testkit/memfs"
	"github.com/cairnckpt/cairn/internal/testkit/memnet"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
)

const (
	testChunk = 256
	testBlock = 1024
	testSpool = "/spool"
	modelRows = 12
	modelCols = 100
)

var errOutage = errors.New("503 server busy")

// site is a store and some nodes, in memory and in virtual time.
type site struct {
	*testing.T
	ctx    context.Context
	store  *memstore.Store
	disks  []*memfs.FS // by rank
	config checkpoint.Config
	hook   atomic.Pointer[rankHook]
	net    memnet.Network // between ranks that have Peers
}

// rankHook stands between a rank and the store. The operator is rank -1.
type rankHook func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error

func onSite(t *testing.T, test func(s *site)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(newSite(t)) })
}

func newSite(t *testing.T) *site {
	s := &site{T: t, ctx: t.Context(), store: memstore.New(), config: checkpoint.Config{Spool: testSpool}}
	s.config.Transfer.Compression = checkpoint.CompressOff
	s.loseDisks()
	return s
}

func (s *site) loseDisks() {
	s.disks = make([]*memfs.FS, 8)
	for i := range s.disks {
		s.disks[i] = memfs.New()
	}
}

func (s *site) intercept(hook rankHook) { s.hook.Store(&hook) }
func (s *site) heal()                   { s.hook.Store(nil) }

// fail makes the requests that match fail, without reaching the store.
func (s *site) fail(err error, match func(rank int, op memstore.Op) bool) {
	s.intercept(func(ctx context.Context, rank int, op memstore.Op, do func(context.Context) error) error {
		if match(rank, op) {
			return err
		}
		return do(ctx)
	})
}

// watch shows every request to see, one at a time.
func (s *site) watch(see func(op memstore.Op)) {
	var mu sync.Mutex
	s.fail(nil, func(_ int, op memstore.Op) bool {
		mu.Lock()
		defer mu.Unlock()
		see(op)
		return false
	})
}

func everything(int, memstore.Op) bool { return true }

func isUpload(_ int, op memstore.Op) bool {
	return op.Kind == memstore.OpCreate && strings.HasSuffix(op.Name, ".shard")
}

func (s *site) client(rank int) tier.Store {
	return memstore.Intercept(s.store, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		if hook := s.hook.Load(); hook != nil {
			return (*hook)(ctx, rank, op, do)
		}
		return do(ctx)
	})
}

func (s *site) join(rank, world int, edits ...func(*checkpoint.Config)) (*checkpoint.Job, error) {
	cfg := s.config
	cfg.Store, cfg.Rank, cfg.World = s.client(rank), rank, world
	cfg.SetSeams(s.disks[rank], testChunk, testBlock)
	cfg.SetListen(func() peer.Port { return s.net.Listen(rank) })
	for _, edit := range edits {
		edit(&cfg)
	}
	if cfg.Peers.Copies > 0 {
		cfg.Peers.Node = cmp.Or(cfg.Peers.Node, fmt.Sprint("node of rank ", slices.Index(s.disks, s.disks[rank])))
	}
	job, err := checkpoint.Join(s.ctx, cfg)
	if err == nil {
		s.Cleanup(job.Crash)
	}
	return job, err
}

func parallel(n int, do func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { errs[i] = do(i) })
	}
	wg.Wait()
	return errs
}

// team is the ranks of one launch.
type team struct {
	*site
	jobs []*checkpoint.Job
}

func (s *site) launch(world int, edits ...func(*checkpoint.Config)) team {
	s.Helper()
	jobs := make([]*checkpoint.Job, world)
	s.ok(parallel(world, func(rank int) (err error) {
		jobs[rank], err = s.join(rank, world, edits...)
		return err
	})...)
	return team{s, jobs}
}

func (m team) each(do func(job *checkpoint.Job) error) []error {
	return parallel(len(m.jobs), func(rank int) error { return do(m.jobs[rank]) })
}

// model returns a rank's rows of the weights as they are at a step. The first
// half of each rank's never changes; step 0 is all zeros.
func model(job *checkpoint.Job, step int64) ([]float32, shard.State) {
	first, end := job.Rank()*modelRows/job.World(), (job.Rank()+1)*modelRows/job.World()
	both := make([]float32, 0, 3*(end-first)*modelCols)
	for _, seed := range []uint64{0, 1, uint64(step) + 1} {
		for row := first; row < end; row++ {
			rng := rand.New(rand.NewPCG(seed, uint64(row)))
			for range modelCols {
				both = append(both, rng.Float32()*float32(min(step, 1)))
			}
		}
	}
	state, n := shard.State{}, len(both)/3
	for i, name := range []string{"frozen.a", "frozen.b", "trained"} {
		state[name] = shard.Rows(shard.Mem(both[i*n:(i+1)*n]), first, modelRows, modelCols)
	}
	return both, state
}

func (s *site) saveOn(job *checkpoint.Job, step int64, opts checkpoint.SaveOptions) (checkpoint.ID, error) {
	_, state := model(job, step)
	return job.SaveWith(s.ctx, step, state, opts)
}

func (m team) saveWith(step int64, opts checkpoint.SaveOptions) checkpoint.ID {
	m.Helper()
	ids := make([]checkpoint.ID, len(m.jobs))
	m.ok(m.each(func(job *checkpoint.Job) (err error) {
		ids[job.Rank()], err = m.saveOn(job, step, opts)
		return err
	})...)
	if len(slices.Compact(slices.Clone(ids))) != 1 {
		m.Fatalf("step %d has the ids %v", step, ids)
	}
	return ids[0]
}

func (m team) save(steps ...int64) (last checkpoint.ID) {
	m.Helper()
	for _, step := range steps {
		last = m.saveWith(step, checkpoint.SaveOptions{})
	}
	return last
}

// failOn saves a step on all ranks, of which one has a full disk for the moment.
func (m team) failOn(rank int, step int64) (id checkpoint.ID) {
	m.Helper()
	m.disks[rank].SetCapacity(1)
	defer m.disks[rank].SetCapacity(0)
	for _, job := range m.jobs {
		var err error
		if id, err = m.saveOn(job, step, checkpoint.SaveOptions{}); job.Rank() == rank {
			m.is(err, checkpoint.ErrNoSpace)
		} else {
			m.ok(err)
		}
	}
	return id
}

func (m team) wait(id checkpoint.ID) []error {
	return m.each(func(job *checkpoint.Job) error { return job.Wait(m.ctx, id) })
}

func (m team) commit(steps ...int64) (last checkpoint.ID) {
	m.Helper()
	for _, step := range steps {
		last = m.save(step)
		m.ok(m.wait(last)...)
	}
	return last
}

func (m team) tryRestore() ([]checkpoint.Restored, []error) {
	from := make([]checkpoint.Restored, len(m.jobs))
	return from, m.each(func(job *checkpoint.Job) (err error) {
		got, state := model(job, 0)
		var found bool
		if from[job.Rank()], found, err = job.Restore(m.ctx, state); err != nil {
			return err
		}
		if want, _ := model(job, from[job.Rank()].Step); !slices.Equal(got, want) || found != (from[job.Rank()].Step > 0) {
			m.Errorf("rank %d did not get the state of step %d", job.Rank(), from[job.Rank()].Step)
		}
		return nil
	})
}

// restore fails unless every rank gets the state of the step; 0 is a fresh run.
func (m team) restore(step int64) team {
	m.Helper()
	from, errs := m.tryRestore()
	m.ok(errs...)
	for rank, r := range from {
		if r.Step != step || r.ID != from[0].ID {
			m.Fatalf("rank %d restored %s (step %d), want step %d", rank, r.ID, r.Step, step)
		}
	}
	return m
}

func (m team) close() {
	m.Helper()
	m.ok(m.each((*checkpoint.Job).Close)...)
}

func (m team) crash() {
	for _, job := range m.jobs {
		job.Crash()
	}
}

// history leaves a closed run with a checkpoint of each step.
func (s *site) history(world int, steps ...int64) {
	s.Helper()
	m := s.launch(world)
	m.commit(steps...)
	m.close()
}

func (s *site) runOptions() checkpoint.RunOptions {
	opts := checkpoint.RunOptions{Transfer: s.config.Transfer}
	opts.SetSeams(s.disks[0], testChunk, testBlock)
	return opts
}

func (s *site) run(edits ...func(*checkpoint.RunOptions)) *checkpoint.Run {
	s.Helper()
	opts := s.runOptions()
	for _, edit := range edits {
		edit(&opts)
	}
	run, err := checkpoint.OpenRun(s.ctx, s.client(-1), opts)
	s.ok(err)
	return run
}

// drain runs the command on the node that has a disk.
func (s *site) drain(disk vfs.FS) (checkpoint.Drained, error) {
	return s.run(func(o *checkpoint.RunOptions) {
		o.Spool = testSpool
		o.SetSeams(disk, testChunk, testBlock)
	}).Drain(s.ctx)
}

func (s *site) list() []checkpoint.Checkpoint {
	s.Helper()
	list, err := s.run().List(s.ctx)
	s.ok(err)
	return list
}

func (s *site) steps() []int64 {
	s.Helper()
	var steps []int64
	for _, c := range s.list() {
		steps = append(steps, c.Step)
	}
	return steps
}

func (s *site) wantSteps(want ...int64) {
	s.Helper()
	if got := s.steps(); !slices.Equal(got, want) {
		s.Fatalf("the checkpoints are of steps %v, want %v", got, want)
	}
}

func (s *site) verify() {
	s.Helper()
	_, err := s.run().Verify(s.ctx)
	s.ok(err)
}

func containing(names []string, part string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, part) })
}

func (s *site) objects(part string) []string { return containing(s.store.Names(), part) }

func (s *site) object(part string) (string, []byte) {
	s.Helper()
	names := s.objects(part)
	if len(names) != 1 {
		s.Fatalf("the objects with %q are %v, want one", part, names)
	}
	data, _ := s.store.Get(names[0])
	return names[0], data
}

// flip changes one bit of an object, counting from the end if at is negative.
func (s *site) flip(part string, at int) {
	s.Helper()
	name, data := s.object(part)
	data[(at+len(data))%len(data)] ^= 4
	s.store.Put(name, data)
}

// spooled returns the first file on a rank's disk whose name has the given part.
func (s *site) spooled(rank int, part string) string {
	files := s.disks[rank].Files()
	return files[slices.IndexFunc(files, func(name string) bool { return strings.Contains(path.Base(name), part) })]
}

func (s *site) flipSpool(rank int, part string, at int) {
	s.Helper()
	name := s.spooled(rank, part)
	data, err := s.disks[rank].ReadFile(name)
	s.ok(err)
	data[(at+len(data))%len(data)] ^= 4
	s.ok(s.disks[rank].WriteFile(name, data))
}

func (s *site) ok(errs ...error) {
	s.Helper()
	if err := errors.Join(errs...); err != nil {
		s.Fatal(err)
	}
}

// is fails unless err matches kind and mentions all the words.
func (s *site) is(err, kind error, words ...string) {
	s.Helper()
	if !errors.Is(err, kind) {
		s.Fatalf("got %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			s.Fatalf("%q does not mention %q", err, word)
		}
	}
}

func (s *site) all(errs []error, kind error, words ...string) {
	s.Helper()
	for _, err := range errs {
		s.is(err, kind, words...)
	}
}

// within fails unless do takes no longer than limit, in virtual time.
func (s *site) within(limit time.Duration, do func()) {
	s.Helper()
	start := time.Now()
	do()
	if took := time.Since(start); took > limit {
		s.Fatalf("it took %s, want at most %s", took, limit)
	}
}

// second drops a result.
func second[T any](_ T, err error) error { return err }

// settle lets the background work come to rest.
func settle() { time.Sleep(time.Minute) }

// promptly is how long a call may wait for something that cannot come.
const promptly = 10 * time.Second

const day = 24 * time.Hour

func (s *site) tryLaunch(world int, edits ...func(*checkpoint.Config)) []error {
	return parallel(world, func(rank int) error { return second(s.join(rank, world, edits...)) })
}

// failDisk makes a rank's disk give an error for the operations that match.
func (s *site) failDisk(rank int, err error, match func(memfs.Op) bool) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		if c.Rank == rank {
			c.SetSeams(memfs.Intercept(s.disks[rank], func(op memfs.Op) error {
				if match(op) {
					return err
				}
				return nil
			}), testChunk, testBlock)
		}
	}
}

func opensShard(op memfs.Op) bool {
	return op.Kind == memfs.OpOpen && strings.HasSuffix(op.Path, ".shard")
}

func (s *site) open(which checkpoint.Selector) *checkpoint.Snapshot {
	s.Helper()
	snapshot, err := s.run(func(o *checkpoint.RunOptions) { o.ReadOnly = true }).Open(s.ctx, which)
	s.ok(err)
	return snapshot
}

// saveStates commits one checkpoint, and returns each rank's word on it.
func (m team) saveStates(state func(rank int) shard.State) []error {
	return m.each(func(job *checkpoint.Job) error {
		job.StartOver()
		id, err := job.Save(m.ctx, 1, state(job.Rank()))
		if err != nil {
			return err
		}
		return job.Wait(m.ctx, id)
	})
}

func (s *site) prune(policy retention.Policy) checkpoint.PrunePlan {
	s.Helper()
	plan, err := s.run().Prune(s.ctx, checkpoint.PruneOptions{Policy: &policy})
	s.ok(err)
	return plan
}

func someWeights() shard.State {
	return shard.State{"frozen.a": shard.Replicated(shard.Mem(make([]float32, modelRows*modelCols)), modelRows, modelCols)}
}

// listing describes each checkpoint by its step, any status but ok, its pins, and its #tags.
func listing(t *testing.T, run *checkpoint.Run) (lines []string) {
	t.Helper()
	list, err := run.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range list {
		words := []string{fmt.Sprint(c.Step)}
		if c.Status != checkpoint.StatusOK {
			words = append(words, string(c.Status))
		}
		for _, pin := range c.Pins {
			words = append(words, pin.Name)
		}
		for _, tag := range c.Tags {
			words = append(words, "#"+tag.Name)
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

func wantListing(t *testing.T, run *checkpoint.Run, want ...string) {
	t.Helper()
	if got := listing(t, run); !slices.Equal(got, want) {
		t.Fatalf("the checkpoints are %q, want %q", got, want)
	}
}
