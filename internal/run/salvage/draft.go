package salvage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/store/object"
)

const (
	// excerptBudget is how many bytes of small values a shard may send ahead through the store.
	excerptBudget = 1 << 20
	// spares is how many whole leftovers a job keeps when it resumes, beside those that must
	// commit and the newest that is protected: the newest, and one to fall back on. Without a
	// limit, a job that crashes faster than it uploads would fill its disks.
	spares = 2
)

// Draft is a leftover that the ranks may load before it has committed. Its shards have passed
// the checks of a commit, and its manifest and excerpts are in the group's draft directory.
type Draft struct {
	Row    catalog.Row  `json:"row"`
	Stored format.Ranks `json:"stored,omitempty"` // the shards that are in the store already
	// Kept lists the leftovers that stay pending, oldest first. The draft is the last.
	Kept []format.ID `json:"kept"`
	// Report says what the salvage is known to lose, before it has uploaded anything.
	Report Report `json:"report,omitzero"`
}

// PlanDraft is called on rank 0, after Plan. It returns the task of making a draft of the
// newest whole leftover, or the zero task if the salvage should come first.
func (s *Salvager) PlanDraft() Task {
	kept := s.planner.keptForDraft()
	// A save that is owed will not be the latest, and one that is stored commits in a moment.
	if s.Catalog.Owed != (catalog.Owed{}) || !slices.ContainsFunc(kept, func(l *leftover) bool { return l.uploads() != nil }) {
		return Task{}
	}
	newest := kept[len(kept)-1]
	// A file is found by its id, and has that in its footer.
	if slices.ContainsFunc(newest.uploads(), func(sh spooledShard) bool { return sh.File != newest.ID }) {
		return Task{}
	}
	return Task{Save: newest.ID, Uploads: newest.uploads()}
}

// Kept is called on rank 0, after Plan. It returns the leftovers that a job keeps when it
// resumes, oldest first. Those are also the ones that a restore is likely to want.
func (s *Salvager) Kept() (ids []format.ID) {
	for _, l := range s.planner.keptForDraft() {
		ids = append(ids, l.ID)
	}
	return ids
}

// keptForDraft returns the leftovers that a job keeps when it resumes, oldest first.
func (p *planner) keptForDraft() []*leftover {
	var kept []*leftover
	byAge := slices.SortedFunc(slices.Values(p.leftovers), func(a, b *leftover) int { return b.ID.Compare(a.ID) })
	protected := slices.IndexFunc(byAge, (*leftover).isProtected)
	for i, l := range byAge {
		if l.whyNotWhole() == nil && (l.MustCommit || len(kept) < spares || i == protected) {
			kept = append(kept, l)
		}
	}
	slices.Reverse(kept)
	return kept
}

// excerpts is a rank's message that says which excerpts it has stored.
type excerpts struct {
	Sizes   map[int]int64 `json:"sizes,omitempty"` // by the rank of the shard
	Failure *fault.Remote `json:"failure,omitempty"`
}

// Draft is called on every rank, with the task that PlanDraft returned on rank 0. It returns
// nil if no draft can be made. The salvage then finds out whether the save itself is bad.
func (s *Salvager) Draft(ctx context.Context, task Task) (*Draft, error) {
	own := excerpts{Sizes: map[int]int64{}}
	for _, sh := range task.Uploads {
		if sh.Holder == s.Group.Rank && own.Failure == nil {
			own.Failure = fault.ToRemote(s.retry(ctx, func() (err error) {
				own.Sizes[sh.Rank], err = s.storeExcerpt(ctx, sh)
				return err
			}))
		}
	}
	return group.Agree(ctx, s.Group, "excerpts", own, func(all []excerpts) (*Draft, error) {
		draft, err := s.makeDraft(ctx, all)
		if err != nil && ctx.Err() == nil {
			s.Logger.Warn("cannot resume from the last job's save where it lies; uploading it first", "id", task.Save, "because", err)
		}
		return draft, context.Cause(ctx)
	})
}

// storeExcerpt stores the excerpt of a spooled shard, and returns its size.
func (s *Salvager) storeExcerpt(ctx context.Context, sh spooledShard) (int64, error) {
	budget := excerptBudget
	if s.Group.World == 1 { // It has every shard that is not stored.
		budget = 0
	}
	var excerpt []byte
	err := s.withFile(sh, func(f spool.File) error {
		file, err := s.Spool.OpenShard(f)
		if err != nil {
			return err
		}
		defer file.Close()
		excerpt, err = file.Excerpt(budget)
		return err
	})
	if err != nil {
		return 0, err
	}
	return int64(len(excerpt)), object.Ensure(ctx, s.Group.Store, s.Group.DraftDir().Excerpt(sh.Rank), excerpt)
}

// makeDraft runs on rank 0. If it succeeds, the salvage gives up the leftovers that the draft
// does not keep.
func (s *Salvager) makeDraft(ctx context.Context, all []excerpts) (*Draft, error) {
	sizes := map[int]int64{}
	for rank, e := range all {
		if e.Failure != nil {
			return nil, fmt.Errorf("rank %d: %w", rank, e.Failure)
		}
		maps.Copy(sizes, e.Sizes)
	}
	p, store, dir := &s.planner, s.Group.Store, s.Group.DraftDir()
	kept := p.keptForDraft()
	newest := kept[len(kept)-1]
	save := s.Catalog.Locate(newest.ID)
	draft := &Draft{Stored: format.Missing(newest.world, func(rank int) bool { return newest.stored[rank] == 0 })}
	err := s.retry(ctx, func() error {
		manifest, row, err := p.committer(newest).Draft(ctx, newest.world, func(rank int) (*object.ShardReader, error) {
			if draft.Stored.Contains(rank) {
				return object.OpenListed(ctx, store, save, rank, newest.stored[rank])
			}
			return object.OpenAt(ctx, store, dir.Excerpt(rank), save, rank, sizes[rank])
		})
		if err != nil {
			return err
		}
		draft.Row = row
		data, err := manifest.Encode()
		if err != nil {
			return errors.Join(fault.ErrRefused, err)
		}
		return object.Ensure(ctx, store, dir.Manifest(), data)
	})
	if err != nil {
		return nil, err
	}
	draft.Kept = s.Kept()
	for _, l := range p.leftovers {
		l.givenUp = !slices.Contains(kept, l)
	}
	draft.Report = p.reportAbove(newest.ID)
	return draft, nil
}
