package drain

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// CheckCanCommit fails if the next save to commit needs a rank that seems dead. A rank other than
// 0 that has stored its shard is not needed, except in a salvage, or while this rank may be
// waiting for its copy of a bad file. It suits [pulse.Pulse.Until].
func (d *Drainer) CheckCanCommit(ctx context.Context, death *pulse.Death) error {
	g, head := d.cfg.Group, View(d, headOf)
	needsAll := d.Catalog().Salvaging() || View(d, (*ledger.Ledger).UploadIsUnreadable)
	if !death.Ranks.Contains(0) && !needsAll {
		if head.ID == (format.ID{}) {
			return nil
		}
		sizes, err := object.ListShards(ctx, g.Store, d.cfg.Catalog.Locate(head.ID))
		lacking := format.Missing(g.World, func(rank int) bool { return sizes[rank] > 0 || !death.Ranks.Contains(rank) })
		if err != nil || lacking == nil {
			return nil //nolint:nilerr // While the store is out of reach, nobody can tell.
		}
	}
	return fmt.Errorf("%w: %w", fault.ErrStalled, death)
}

// CheckCanClose is like CheckCanCommit, but lets this rank finish an upload first. Its node may
// be about to go, and a salvage can do without a disk whose shard is stored.
func (d *Drainer) CheckCanClose(ctx context.Context, death *pulse.Death) error {
	uploading := View(d, func(l *ledger.Ledger) bool {
		_, busy := l.NextUpload()
		_, left := d.cfg.Uploader.Progress()
		return busy && !l.UploadIsUnreadable() || l.Catalog().Salvaging() && left > 0
	})
	if uploading {
		return nil
	}
	return d.CheckCanCommit(ctx, death)
}
