package drain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/run/commit"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// leader is rank 0's loop. It decides the fate of one save after another: it commits the
// save once every shard is stored, or abandons it once some rank has lost its shard.
type leader struct {
	*Drainer
	committer     commit.Committer
	losses        group.Board[ledger.Loss]
	confirmations group.Board[bool]
	unmatched     format.ID // the last save that the ranks were asked to confirm
	unconfirmed   int       // how many saves in a row some rank would not confirm
}

func newLeader(d *Drainer) *leader {
	g := d.cfg.Group
	r := &leader{Drainer: d, committer: commit.Committer{Store: g.Store, Term: g.Term, SavedIn: g.Term}}
	r.losses.Group, r.confirmations.Group = g, g
	return r
}

// work is the save that the leader is to decide on, as the ledger stood at one moment.
type work struct {
	ledger.Head
	loss ledger.Loss // rank 0's own, if it has lost the save
	cat  *catalog.Catalog
}

func (r *leader) nextWork(l *ledger.Ledger) (work, bool) {
	head, found := l.Head()
	loss, _ := l.NextLoss()
	// Another rank may lose the save while rank 0 is still uploading it.
	return work{head, loss, l.Catalog()}, found && (r.cfg.Group.World > 1 || head.Stored || head.Lost)
}

func (r *leader) run(ctx context.Context) {
	polls, backoff := wait.PollBackoff(1+r.cfg.Group.World/16), retries()
	var last ledger.Head
	for {
		w, err := await(ctx, r.Drainer, r.nextWork)
		if err != nil {
			return
		}
		if w.Head != last {
			last = w.Head
			polls.Reset()
		}
		decided, err := r.decide(ctx, w)
		if ctx.Err() != nil {
			return
		}
		r.Update(func(l *ledger.Ledger) { l.SetError(ledger.Committing, err) })

		// The other ranks' shards and losses arrive unannounced, so the leader looks again soon.
		delay := backoff.Next()
		if err == nil {
			backoff.Reset()
			delay = polls.Next()
		}
		if !w.Stored { // It is looking only for losses, which are rare.
			delay = max(delay, 200*time.Millisecond)
		}
		if decided || errors.Is(err, fault.ErrFenced) { // The head changes once the catalog is read.
			r.Poke()
			delay = time.Second
		}
		r.pause(ctx, delay, func(l *ledger.Ledger) bool { return headOf(l) != w.Head })
	}
}

// decide commits or abandons a save. It reports false if the save must wait for other ranks.
func (r *leader) decide(ctx context.Context, w work) (bool, error) {
	if w.Lost {
		return r.abandon(ctx, w, (*catalog.Catalog).SkipSaves, w.loss)
	}
	if w.Stored {
		switch err := r.commit(ctx, w); {
		case err == nil:
			r.unconfirmed = 0
			return true, nil
		case fault.Classify(err) != fault.BadSave:
			return false, err
		case errors.Is(err, fault.ErrIncomplete): // The shard may yet come, unless its rank has reported a loss.
		case errors.Is(err, commit.ErrUnmatched) && w.ID != r.unmatched:
			r.askToConfirm(w.ID)
		default:
			return r.abandonBadSave(ctx, w, err)
		}
	}
	loss, err := r.reportedLoss(ctx, w)
	if err != nil || loss.Through == 0 {
		return false, err
	}
	return r.abandon(ctx, w, (*catalog.Catalog).SkipSaves, loss)
}

// commit gives [fault.ErrIncomplete] while a shard or a confirmation has not arrived.
func (r *leader) commit(ctx context.Context, w work) error {
	req := commit.Request{ID: w.ID, World: r.cfg.Group.World, Floor: w.cat.Floor, Confirmed: w.ID == r.unmatched}
	if req.Confirmed {
		if err := r.checkConfirmations(ctx, w.ID); err != nil {
			return err
		}
	}
	// A local-only save commits only if it is rushed. A later save may have chosen its
	// base without expecting that, so pruning waits for the next commit.
	if !w.LocalOnly {
		req.Also = r.cfg.Retain
	}
	return r.committer.Commit(ctx, req)
}

// askToConfirm asks each rank whether its shard is of its last call for the save's step.
func (r *leader) askToConfirm(id format.ID) {
	r.unmatched = id
	r.Update(func(l *ledger.Ledger) { l.Ask(id.Seq) })
	r.Poke()
}

func (r *leader) checkConfirmations(ctx context.Context, id format.ID) error {
	r.confirmations.SetDir(confirmationsDir(id.Seq))
	if err := r.confirmations.Refresh(ctx); err != nil {
		return err
	}
	for rank, isLast := range r.confirmations.Notes {
		if !isLast {
			return fmt.Errorf("%w: rank %s has saved the step again, or had not gone on to another when a Wait needed to know", commit.ErrUnmatched, rank)
		}
	}
	if len(r.confirmations.Notes) < r.cfg.Group.World {
		return fault.ErrIncomplete
	}
	return nil
}

// abandonBadSave abandons a save that is whole and cannot commit. If that is the caller's mistake,
// the save is refused, so that the next Save on every rank tells of it.
func (r *leader) abandonBadSave(ctx context.Context, w work, why error) (bool, error) {
	const tolerated = 2
	unmatched, log := errors.Is(why, commit.ErrUnmatched), r.cfg.Logger.With("id", w.ID, "step", w.Step)
	mistake := errors.Is(why, fault.ErrRefused)
	if errors.Is(why, commit.ErrMisnumbered) {
		r.hearCounts(ctx)
		mistake = !View(r.Drainer, (*ledger.Ledger).KnowsOfRepeat)
	}
	transition := (*catalog.Catalog).SkipSaves
	switch {
	case unmatched && r.unconfirmed < tolerated:
	case unmatched: // The job keeps saving this step, and none of those saves can be matched.
		why = fmt.Errorf("%w; give the next save another step than %d, and it will commit", why, w.Step)
		transition = (*catalog.Catalog).Refuse
	case mistake:
		log.Error("save was refused", "error", why)
		transition = (*catalog.Catalog).Refuse
	default:
		log.Warn("save cannot commit", "error", why)
	}
	decided, err := r.abandon(ctx, w, transition, ledger.LossOf(w.Save, why))
	if decided && unmatched {
		r.unconfirmed++
	}
	return decided, err
}

// hearCounts has this rank read how the others have counted their saves.
func (r *leader) hearCounts(ctx context.Context) {
	r.Update(func(l *ledger.Ledger) { l.Listen(true) })
	r.AwaitRefresh(ctx)
	r.Update(func(l *ledger.Ledger) { l.Listen(false) })
}

// reportedLoss returns the longest loss that covers a save, or the zero loss. The loss of a
// later save waits for its turn, since abandoning that one would take this one with it.
func (r *leader) reportedLoss(ctx context.Context, w work) (longest ledger.Loss, err error) {
	r.losses.SetDir(lossDir(w.cat))
	err = r.losses.Refresh(ctx)
	for _, loss := range r.losses.Notes {
		if loss.Covers(w.Save) && loss.Through > longest.Through {
			longest = loss
		}
	}
	return longest, err
}

// abandon records a loss in the catalog, by the given transition.
func (r *leader) abandon(ctx context.Context, w work, transition func(*catalog.Catalog, catalog.Term, catalog.Skip) error, loss ledger.Loss) (bool, error) {
	g := r.cfg.Group
	skip := View(r.Drainer, func(l *ledger.Ledger) catalog.Skip { return l.SkipFor(loss) })
	_, err := catalog.Update(ctx, g.Store, func(c *catalog.Catalog) error {
		if err := c.CheckReached(g.Term.Run, w.cat.Floor); err != nil {
			return err
		}
		return transition(c, g.Term, skip)
	})
	return err == nil, err
}
