package upload

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// UploadSpooled uploads a file of the spool, verifying it on the way. The shard is stored
// under the given id, which need not be the file's. It borrows from cat as Upload does.
//
// A file that seems corrupt is read again before that is believed. The error is a
// [fault.BadSave] only if the file is missing or corrupt, or if the store has another shard
// of that name.
func (u *Uploader) UploadSpooled(ctx context.Context, from *spool.Spool, file spool.File, id format.ID, cat *catalog.Catalog) error {
	return object.Reread(func() error {
		local, err := from.OpenShard(file)
		if err != nil {
			return fmt.Errorf("%w: %w", spool.ErrUnreadable, err)
		}
		defer local.Close()
		feed, err := local.Feed()
		if err != nil {
			return fmt.Errorf("%w: %w", spool.ErrUnreadable, err)
		}
		feed.ID = id
		return u.Upload(ctx, feed, cat)
	})
}
