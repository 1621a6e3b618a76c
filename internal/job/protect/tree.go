package protect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/job/drain"
	"github.com/cairnckpt/cairn/internal/job/ledger"
)

const (
	// fanOut is how many children a rank has, at most.
	fanOut = 8
	// silenceLimit is how long a child may go without asking for a verdict.
	silenceLimit = 4 * peer.Patience
)

// child is what a rank has heard from one of its children.
type child struct {
	numberedReport
	heard time.Time
	told  ledger.Offer // the protected save in the last verdict that it was sent
}

// numberedReport lets a parent ignore a report that arrives after a later one.
type numberedReport struct {
	report
	Number int64 `json:"number"`
}

func (p *Protector) parent() int { return (p.cfg.Mesh.Rank - 1) / fanOut }

// withChild calls use, under the lock, for the child that has sent a request.
func (p *Protector) withChild(rank int, use func(*child)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.children[rank]
	if c == nil {
		return fmt.Errorf("%w: rank %d does not report to this one", peer.ErrBadRequest, rank)
	}
	c.heard = time.Now()
	use(c)
	return nil
}

func (p *Protector) takeReport(_ context.Context, reply *peer.Reply, r numberedReport) error {
	defer p.changed.Notify()
	return p.withChild(reply.Caller, func(c *child) {
		if r.Number > c.Number {
			c.numberedReport = r
		}
	})
}

// giveVerdict answers once the verdict is not the one that the child has, or after a while.
func (p *Protector) giveVerdict(ctx context.Context, reply *peer.Reply, has int64) error {
	ctx, cancel := context.WithTimeout(ctx, peer.Patience)
	defer cancel()
	for {
		changed := p.changed.Next()
		var v verdict
		if err := p.withChild(reply.Caller, func(*child) { v = p.verdict }); err != nil {
			return err
		}
		if v.Serial != has || wait.For(ctx, changed, wait.Forever) != nil {
			return p.sendVerdict(reply, v)
		}
	}
}

func (p *Protector) sendVerdict(reply *peer.Reply, v verdict) error {
	data, err := json.Marshal(v)
	if err == nil {
		err = reply.Send(data)
	}
	if err != nil {
		return err
	}
	defer p.changed.Notify()
	return p.withChild(reply.Caller, func(c *child) { c.told = v.Protected })
}

// Linger waits until the children have been told of the protected save, unless that has
// committed, or until ctx ends. They may be waiting for that very news.
func (p *Protector) Linger(ctx context.Context) {
	for ctx.Err() == nil {
		changed, cat := p.changed.Next(), p.cfg.Drainer.Catalog()
		p.mu.Lock()
		protected := p.verdict.Protected
		untold := slices.ContainsFunc(slices.Collect(maps.Values(p.children)), func(c *child) bool { return c.told != protected })
		p.mu.Unlock()
		if !untold || protected.Seq <= cat.LastSettled() {
			return
		}
		_ = wait.For(ctx, changed, wait.Forever) // The loop's condition sees the end of ctx.
	}
}

// branchReport returns what holds for this rank and all those below it. A child that has gone
// silent still counts with its last report, since its disk may well be there.
func (p *Protector) branchReport() report {
	r := p.ownReport()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, rank := range slices.Sorted(maps.Keys(p.children)) {
		c := p.children[rank]
		r = r.and(c.report)
		if r.Trouble == "" && time.Since(c.heard) > silenceLimit {
			r.Trouble = fmt.Sprintf("rank %d has not heard from %s", p.cfg.Mesh.Rank, p.cfg.Mesh.Name(rank))
		}
	}
	return r
}

// reportLoop sends the branch's report to the parent whenever it has changed. On rank 0, it
// reaches a verdict instead.
func (p *Protector) reportLoop(ctx context.Context) {
	var sent numberedReport
	arrived, backoff := true, retries()
	p.repeat(ctx, func() {
		r := p.branchReport()
		if p.cfg.Mesh.Rank == 0 {
			p.judge(r)
			return
		}
		if arrived && r.equal(sent.report) {
			return
		}
		sent = numberedReport{r, sent.Number + 1}
		err := p.cfg.Mesh.Ask(ctx, p.parent(), "report", sent, nil)
		arrived = err == nil
		p.endTry(ctx, reporting, p.unreachable(err), &backoff)
	})
}

func (p *Protector) judge(all report) {
	was := p.lastVerdict()
	if now := decide(all, was.Next); now != was.Protection {
		p.update(func() { p.verdict = verdict{now, was.Serial + 1} })
	}
}

func (p *Protector) lastVerdict() verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.verdict
}

// listenLoop keeps asking the parent for its next verdict. That also shows the parent that
// this rank is alive.
func (p *Protector) listenLoop(ctx context.Context) {
	backoff := retries()
	for ctx.Err() == nil {
		var v verdict
		err := p.cfg.Mesh.Ask(ctx, p.parent(), "verdict", p.lastVerdict().Serial, &v)
		if err == nil {
			p.update(func() { p.verdict = v })
		}
		p.endTry(ctx, listening, p.unreachable(err), &backoff)
	}
}

func (p *Protector) unreachable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rank %d cannot reach %s: %w", p.cfg.Mesh.Rank, p.cfg.Mesh.Name(p.parent()), err)
}

// informLoop gives each verdict to the ledger. This rank's own trouble goes with it, and so
// does the loss of a copy, since a rank that is cut off would never hear of those from rank 0.
func (p *Protector) informLoop(ctx context.Context) {
	p.repeat(ctx, func() {
		now := p.lastVerdict().Protection
		now.Trouble = cmp.Or(p.trouble(), now.Trouble)
		if len(p.uncopied(drain.View(p.cfg.Drainer, stockOf).id(now.Protected))) > 0 {
			now.Protected = ledger.Offer{}
		}
		was := drain.View(p.cfg.Drainer, (*ledger.Ledger).Protection)
		if now.Protected != was.Protected { // This must come before the ledger lets go of the older save.
			checked := p.cfg.Drainer.Refresh()
			p.update(func() { p.fenceChecked = checked })
		}
		if now != was {
			p.cfg.Drainer.Update(func(l *ledger.Ledger) { l.SetProtection(now) })
		}
	})
}
