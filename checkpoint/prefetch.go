package checkpoint

import (
	"context"
	"errors"

	"github.com/cairnckpt/cairn/internal/data/fetch"
)

// Prefetch downloads a checkpoint into this node's spool, so that a job which
// starts here restores it from the node's own disk. If ranks is not nil, only
// the shards that it accepts are fetched. If the disk is full, other runs' caches give way.
func (r *Run) Prefetch(ctx context.Context, which Selector, ranks func(rank int) bool) (Checkpoint, error) {
	if r.spoolDir == "" {
		return Checkpoint{}, errors.New("prefetching needs a Spool")
	}
	s, err := r.Open(ctx, which)
	if err != nil {
		return Checkpoint{}, err
	}
	if ranks == nil {
		ranks = func(int) bool { return true }
	}
	err = s.reader.acquire(ctx)
	if err == nil {
		for again := true; again; {
			progress := &fetch.Progress{Report: r.opts.OnProgress, Total: s.checkpoint.Bytes}
			err = s.explain(ctx, s.fetcher.Prefetch(ctx, ranks, progress.Add))
			again = errors.Is(err, ErrNoSpace) && s.fetcher.Spool.Reclaim(s.checkpoint.Bytes)
		}
	}
	return s.checkpoint, errors.Join(err, s.Close())
}
