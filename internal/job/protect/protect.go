// Package protect copies a job's saves between its nodes, so that losing one node loses none.
//
// Each rank is the keeper of a few wards on other nodes, and pulls their shards into its own
// spool (copy.go). A save is worth copying only if every rank does so, and the ranks must know
// which save is the newest with all its copies, so that none of them overwrites that one. So
// they form a tree (tree.go). Reports of what each rank has go up it, and rank 0's verdict
// comes down (verdict.go). A rank talks only to its parent, its children, its wards and its
// keepers, however large the job is, and none of that goes through the store.
//
// All of this is advisory. If it fails, the job trains on and says that it is unprotected.
package protect

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Config is what a Protector needs.
type Config struct {
	Mesh    *peer.Mesh
	Drainer *drain.Drainer
	Owner   *spool.Owner
	Buffers *pool.Pool
	Meter   *object.Meter // counts and paces the copies that this rank pulls
	Saves   int           // how many copies of one ward's shards this rank may have
	Logger  *slog.Logger
}

// Protector is one rank's part in the copying. It is safe for concurrent use.
type Protector struct {
	cfg     Config
	wards   []int
	changed wait.Signal // announces each change to the fields below, and to the copies

	mu       sync.Mutex
	verdict  verdict        // the last that this rank has heard, or on rank 0 has reached
	children map[int]*child // by rank
	failures [tasks]failure
	shunned  map[int64]time.Time // the saves that this rank has failed to copy, and when
	pauses   int                 // how many calls to Save are in progress
	// fenceChecked is closed once the catalog has been read since the protected save last changed.
	fenceChecked <-chan struct{}
}

// New returns a protector, and has the mesh answer its requests.
func New(cfg Config) *Protector {
	checked := make(chan struct{})
	close(checked) // No save is protected yet.
	p := &Protector{cfg: cfg, wards: cfg.Mesh.Wards(), children: map[int]*child{}, shunned: map[int64]time.Time{}, fenceChecked: checked}
	for rank := cfg.Mesh.Rank*fanOut + 1; rank <= (cfg.Mesh.Rank+1)*fanOut && rank < cfg.Mesh.World(); rank++ {
		p.children[rank] = &child{heard: time.Now()}
	}
	peer.Handle(cfg.Mesh, "report", p.takeReport)
	peer.Handle(cfg.Mesh, "verdict", p.giveVerdict)
	return p
}

// Start runs the protector's loops, in wg, until ctx ends. The mesh must be serving.
func (p *Protector) Start(ctx context.Context, wg *sync.WaitGroup) {
	wg.Go(func() { p.copyLoop(ctx) })
	wg.Go(func() { p.reportLoop(ctx) })
	if p.cfg.Mesh.Rank != 0 {
		wg.Go(func() { p.listenLoop(ctx) })
	}
	wg.Go(func() { p.informLoop(ctx) })
	wg.Go(func() {
		for wait.Sleep(ctx, time.Second) == nil {
			lost := p.cfg.Owner.RecountCopies()
			if lost {
				p.changed.Notify()
			}
		}
	})
}

// update changes the protector's fields, and wakes its loops.
func (p *Protector) update(change func()) {
	defer p.changed.Notify()
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// repeat calls step at once, and again after each change to the protector or the ledger, until
// ctx ends. It calls it each second too, since a peer's silence is announced by nothing.
func (p *Protector) repeat(ctx context.Context, step func()) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for ctx.Err() == nil {
		own, ledger := p.changed.Next(), p.cfg.Drainer.Changed()
		step()
		select {
		case <-own:
		case <-ledger:
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func retries() wait.Backoff { return wait.Backoff{Min: 50 * time.Millisecond, Max: 5 * time.Second} }
