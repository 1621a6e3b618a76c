package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/commit"
	"github.com/cairnckpt/cairn/internal/drain"
	"github.com/cairnckpt/cairn/internal/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/join"
	"github.com/cairnckpt/cairn/internal/spool"
)

// Drained is what [Run.Drain] did.
type Drained struct {
	Shards    int          // that were uploaded, or found to be stored already
	Committed []Checkpoint // oldest first
	// Waiting says, for each newer save that is still not whole, what it lacks.
	Waiting []string
}

// Drain uploads what a dead job left in this node's spool, and commits the
// newest save that is then whole. Run it on each node whose disk survived: the
// last to finish commits. A new Join does the same by itself.
//
// It cannot tell that the job is dead. Beside a live one it does no damage, but
// what it commits settles the older saves that the job was still to upload.
func (r *Run) Drain(ctx context.Context) (Drained, error) {
	var result Drained
	cat, err := r.auditForDrain(ctx)
	if err != nil {
		return result, err
	}
	from := r.spool(cat.Run)
	holdings, ranks := join.Holdings(from, cat, r.log), map[format.ID][]int{}
	for _, h := range holdings {
		ranks[h.ID] = append(ranks[h.ID], h.Rank)
	}
	leftovers, err := join.Survey(ctx, r.store, cat, holdings)
	if err != nil {
		return result, err
	}

	committer := commit.Committer{Store: r.store, Term: cat.Term()}
	waiting := map[format.ID]error{}
	for _, save := range leftovers {
		id := save.ID
		if cat.Settled(id) {
			continue
		}
		sent, unreadable, err := r.sendShards(ctx, from, id, ranks[id])
		if result.Shards += sent; err == nil {
			committer.Floor = cat.Floor
			err = committer.Commit(ctx, id, save.World)
		}
		if errors.Is(err, commit.ErrIncomplete) || errors.Is(err, ErrRefused) || errors.Is(err, ErrAbandoned) {
			waiting[id] = errors.Join(err, errors.Join(unreadable...))
		} else if err != nil {
			return result, err
		}
		if cat, err = catalog.Load(ctx, r.store); err != nil {
			return result, err
		}
		if row := cat.Row(id); row != nil {
			result.Committed = append(result.Committed, describe(row))
		}
	}
	for _, save := range leftovers {
		if !cat.Settled(save.ID) {
			result.Waiting = append(result.Waiting, fmt.Sprint(waiting[save.ID]))
		}
	}
	return result, nil
}

func (r *Run) auditForDrain(ctx context.Context) (*catalog.Catalog, error) {
	if r.spoolDir == "" {
		return nil, errors.New("draining needs a Spool")
	}
	if _, err := r.fs.ReadDir(r.spoolDir); err != nil {
		return nil, fmt.Errorf("read the spool: %w", err)
	}
	cat, err := r.audit(ctx)
	if err == nil && cat.Generation == 0 {
		err = fmt.Errorf("%w: no job has run on %s", ErrNotFound, r.store)
	}
	return cat, err
}

// sendShards uploads this node's shards of a save, past any that are unreadable:
// another node may have those.
func (r *Run) sendShards(ctx context.Context, from *spool.Spool, id format.ID, ranks []int) (sent int, unreadable []error, err error) {
	uploader, progress := r.uploader(0, 1), &fetch.Progress{Report: r.opts.OnProgress}
	uploader.Sent = progress.Add
	for _, rank := range ranks {
		if sh, err := from.OpenShard(id, rank); err == nil {
			info, _ := sh.Info() // Send reports what is wrong
			progress.Total += info.Size
			sh.Close()
		}
	}
	for _, rank := range ranks {
		// Nothing is borrowed: other nodes may commit meanwhile.
		switch err := drain.Send(ctx, from, uploader, id, rank, nil); {
		case err == nil:
			sent++
		case drain.Hopeless(err):
			unreadable = append(unreadable, err)
		default:
			return sent, nil, err
		}
	}
	return sent, unreadable, nil
}
