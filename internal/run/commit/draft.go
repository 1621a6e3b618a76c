package commit

import (
	"context"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Draft checks that a save's shards make up one whole state, as Commit does, and returns the
// manifest and the row that the save would have. It stores nothing. The shards need not be in
// the store: open returns the end of each, from wherever it is. The row has no time.
func (c *Committer) Draft(ctx context.Context, world int, open func(rank int) (*object.ShardReader, error)) (*format.Manifest, catalog.Row, error) {
	shards, err := openAll(world, open)
	if err == nil {
		err = c.checkFit(ctx, shards, false)
	}
	if err != nil {
		return nil, catalog.Row{}, err
	}
	return assemble(shards, c.layout, format.ID{}, time.Time{})
}
