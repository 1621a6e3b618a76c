package salvage

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// upload does this rank's part of a task. It returns the files that turned out to be bad,
// by the rank of their shard. Any other failure is the error.
func (s *Salvager) upload(ctx context.Context, task Task) (bad map[int]*fault.Remote, err error) {
	bad = map[int]*fault.Remote{}
	for _, sh := range task.Uploads {
		if sh.Holder != s.Group.Rank {
			continue
		}
		err := s.retry(ctx, func() error { return s.uploadShard(ctx, sh, task.Save) })
		if fault.Classify(err) == fault.BadSave {
			s.Logger.Warn("a copy of a leftover shard is bad", "id", task.Save, "shard", sh.Rank, "error", err)
			bad[sh.Rank] = fault.ToRemote(err)
		} else if err != nil {
			return nil, err
		}
	}
	return bad, nil
}

// uploadShard uploads a spooled shard as part of the given save.
func (s *Salvager) uploadShard(ctx context.Context, sh spooledShard, as format.ID) (err error) {
	// The shard may borrow from a checkpoint that this salvage has just committed. One that is
	// owed borrows nothing, since the latest checkpoint is newer than it is.
	var base *catalog.Catalog
	if !s.Command && as.After(s.Catalog.Floor) {
		base, err = catalog.Load(ctx, s.Group.Store)
		if err != nil {
			return err
		}
	}
	return s.withFile(sh, func(f spool.File) error { return s.Uploader.UploadSpooled(ctx, s.Spool, f, as, base) })
}

// withFile calls use on this node's files of a shard, until one is not bad. There are several
// only if somebody has copied them here, or if nodes share a spool.
func (s *Salvager) withFile(sh spooledShard, use func(spool.File) error) error {
	files, err := s.Spool.Leftovers(s.Catalog)
	if err != nil {
		return err
	}
	err = fmt.Errorf("%w: the shard of rank %d has gone from the spool", fault.ErrIncomplete, sh.Rank)
	for _, f := range files {
		if f.ID != sh.File || f.Rank != sh.Rank {
			continue
		}
		err = use(f)
		if fault.Classify(err) != fault.BadSave {
			break
		}
	}
	return err
}
