// Package commit turns a save whose shards are all in the store into a checkpoint.
//
// [Committer.Commit] reads the end of each shard, and never its chunks. It checks that the
// shards are of one state (calls.go), that their replicas agree (replicas.go), that their
// pieces cover each tensor exactly once (layout.go), and that the shards from which they
// borrow are still there (lenders.go). It then writes the manifest (manifest.go) and swaps
// the catalog. Only the swap makes the checkpoint exist, so a commit that is interrupted
// at any point can be tried again, by this process or by a later salvage.
//
// To refuse a save is to give [fault.ErrRefused], because its shards do not fit together.
// Recording that in the catalog is left to the caller.
package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Committer commits saves for the holder of a term. It is for one goroutine.
type Committer struct {
	Store tier.Store
	Term  catalog.Term
	// SavedIn is the term in which the saves were made. In a salvage it is an earlier one.
	SavedIn catalog.Term

	layout *layout // that of the last save, which most saves share
	editor catalog.Editor
}

// Request names a save to commit.
type Request struct {
	ID format.ID
	// World is the number of shards that the save must have, or 0 to go by what its shards say.
	World int
	// Confirmed says that every rank has confirmed that its shard is of the last call that
	// it made for that step. Such shards are of one state, however many calls each rank made.
	Confirmed bool
	// Floor is one that the catalog is known to have reached. The commit fails on a catalog
	// below it, and the manifest records it so that later writers can make the same check.
	Floor format.ID
	// Also, if it is set, makes further changes in the swap that commits the save. It is
	// not called on a catalog in which the save has committed already.
	Also func(*catalog.Catalog)
}

// Commit makes a checkpoint of a save. It succeeds if the save has committed already.
//
// After [fault.ErrIncomplete], or an error of the store, a later try may succeed. A save
// that gives [fault.ErrRefused] or [fault.ErrAbandoned] will never commit, except that
// [ErrUnmatched] can be overcome with [Request.Confirmed].
func (c *Committer) Commit(ctx context.Context, req Request) error {
	save := format.Location{Run: c.Term.Run, ID: req.ID}
	sizes, err := object.ListShards(ctx, c.Store, save)
	if err != nil {
		return err
	}
	shards, err := c.openShards(ctx, save, req.World, sizes)
	if err != nil {
		return c.explainDamage(ctx, req.ID, err)
	}
	now := time.Now()
	if err := c.checkFit(ctx, shards, req.Confirmed); err != nil {
		return c.explainDamage(ctx, req.ID, err)
	}
	manifest, row, err := assemble(shards, c.layout, req.Floor, now)
	if err != nil {
		return err
	}
	if err := c.checkLenders(ctx, shards); err != nil {
		return err
	}
	if err := c.writeManifest(ctx, manifest); err != nil {
		return c.explainDamage(ctx, req.ID, err)
	}
	return c.swap(ctx, req, row, bases(shards))
}

// checkFit refuses shards that do not make up one whole state. If they do, it leaves their
// merged layout in c.layout.
func (c *Committer) checkFit(ctx context.Context, shards []storedShard, confirmed bool) error {
	if err := checkHeaders(shards); err != nil {
		return err
	}
	if err := c.checkCalls(shards, confirmed); err != nil {
		return err
	}
	if err := checkWitnesses(shards); err != nil {
		return refuse(err)
	}
	if !c.layout.describes(shards) {
		merged, err := mergeLayouts(ctx, shards)
		if err != nil {
			return err
		}
		c.layout = merged
	}
	if len(c.layout.entries) == 0 { // an empty checkpoint could get a real one pruned
		return refuse(errors.New("no rank's state has anything in it"))
	}
	return nil
}

// swap lists the row in the stored catalog. This is the moment at which the save commits.
func (c *Committer) swap(ctx context.Context, req Request, row catalog.Row, bases []format.ID) error {
	_, err := c.editor.Update(ctx, c.Store, func(cat *catalog.Catalog) error {
		if err := cat.CheckReached(c.Term.Run, req.Floor); err != nil {
			return err
		}
		isNew := !cat.Committed(req.ID)
		if err := cat.Commit(c.Term, row, bases); err != nil {
			return err
		}
		if isNew && req.Also != nil {
			req.Also(cat)
		}
		return nil
	})
	return err
}

func refuse(why error) error { return fmt.Errorf("%w: %w", fault.ErrRefused, why) }

// explainDamage returns the result of a commit that has met err. A save with a missing or
// corrupt object is refused, unless the catalog shows that it was settled meanwhile, so that
// its objects may be being collected. The result is nil if somebody else committed it.
func (c *Committer) explainDamage(ctx context.Context, id format.ID, err error) error {
	if !errors.Is(err, fault.ErrCorrupt) {
		return err
	}
	cat, loadErr := catalog.Load(ctx, c.Store)
	if loadErr != nil {
		return loadErr
	}
	if done, why := cat.CheckCommit(c.Term, id); done || why != nil {
		return why
	}
	return refuse(err)
}
