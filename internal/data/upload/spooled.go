package upload

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// UploadSpooled uploads a file of the spool as a shard of the given save, verifying it on
// the way. The error is a [fault.BadSave] only if the file is missing or corrupt, or
// the store has another shard of that name.
func (u *Uploader) UploadSpooled(ctx context.Context, from *spool.Spool, file spool.File, as format.ID, base *catalog.Catalog) error {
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
		feed.ID = as
		return u.Upload(ctx, feed, base)
	})
}
