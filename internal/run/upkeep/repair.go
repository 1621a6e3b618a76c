package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// Repair mends a lost catalog, stores it, and returns it. It returns nil, and changes nothing,
// if the catalog is sound. No job may be running.
//
// If the store has several catalogs, the newest may be sound. Otherwise Repair rebuilds one from
// the manifests. It then verifies every byte of every checkpoint, and writes nothing until it has
// finished, so a repair that is interrupted can simply be run again.
func Repair(ctx context.Context, cfg fetch.Config) (*catalog.Catalog, error) {
	store := cfg.Store
	if _, err := catalog.LoadForWrite(ctx, store); !errors.Is(err, fault.ErrLostCatalog) {
		return nil, err
	}
	adopted, err := catalog.AdoptNewest(ctx, store)
	forked := errors.Is(err, fault.ErrLostCatalog)
	if err != nil && !forked {
		return nil, err
	}
	if adopted {
		if cat, err := catalog.LoadForWrite(ctx, store); !errors.Is(err, fault.ErrLostCatalog) {
			return cat, err
		}
	}
	// A catalog that is only out of date can still be read, and much of it carries over.
	old, version, broken, err := catalog.Inspect(ctx, store)
	if err != nil {
		return nil, err
	}
	if old == nil || forked {
		run, err := findRun(ctx, store)
		if err != nil {
			return nil, err
		}
		old = &catalog.Catalog{Run: run}
	}
	if err := old.CheckWritable(); err != nil {
		return nil, err
	}
	cat, err := rebuild(ctx, cfg, old)
	if err != nil {
		return nil, err
	}
	if broken {
		if err := store.Remove(ctx, format.CatalogName); err != nil {
			return nil, err
		}
	}
	if err := catalog.Replace(ctx, store, version, cat); err != nil || !forked {
		return cat, err
	}
	return cat, catalog.RemoveStrays(ctx, store)
}

// findRun returns the one run that has a manifest in a store. If none has, it returns any
// run that has saves there.
func findRun(ctx context.Context, store tier.Store) (uuid.UUID, error) {
	runs, err := catalog.ListRuns(ctx, store)
	if err != nil || len(runs) == 0 {
		return uuid.Nil, err
	}
	var committed []uuid.UUID
	for _, run := range runs {
		found, err := hasManifest(ctx, store, run)
		if err != nil {
			return uuid.Nil, err
		}
		if found {
			committed = append(committed, run)
		}
	}
	switch len(committed) {
	case 0:
		return runs[0], nil
	case 1:
		return committed[0], nil
	}
	return uuid.Nil, fmt.Errorf("%s has checkpoints of several runs, %v: move all but one out of its %s directory", store, committed, format.SavesDir)
}

// hasManifest reports whether any of a run's saves has a manifest.
func hasManifest(ctx context.Context, store tier.Store, run uuid.UUID) (bool, error) {
	ids, err := catalog.ListSaves(ctx, store, run)
	if err != nil {
		return false, err
	}
	for _, id := range ids {
		files, err := filesOf(ctx, store, format.Location{Run: run, ID: id})
		if err != nil || files[format.ManifestFile] {
			return files[format.ManifestFile], err
		}
	}
	return false, nil
}

func filesOf(ctx context.Context, store tier.Store, save format.Location) (map[string]bool, error) {
	infos, err := object.List(ctx, store, save.Dir())
	files := map[string]bool{}
	for _, info := range infos {
		files[info.Name] = true
	}
	return files, err
}

// rebuild returns the catalog that is to replace old.
func rebuild(ctx context.Context, cfg fetch.Config, old *catalog.Catalog) (*catalog.Catalog, error) {
	ids, err := catalog.ListSaves(ctx, cfg.Store, old.Run)
	if err != nil {
		return nil, err
	}
	r := rebuilder{cfg: cfg, old: old, cat: old.BeginRepair(), verified: &fetch.Verified{Lenders: map[format.ID]bool{}}}
	for _, id := range ids {
		if err := r.relist(ctx, id); err != nil {
			return nil, err
		}
	}
	generation, err := catalog.NewestGeneration(ctx, cfg.Store, old.Run, ids)
	if err != nil {
		return nil, err
	}
	return r.cat, r.cat.FinishRepair(catalog.ToolLaunch(""), generation)
}

// rebuilder goes through a run's saves, oldest first.
type rebuilder struct {
	cfg      fetch.Config
	old, cat *catalog.Catalog
	verified *fetch.Verified // so that a chunk which many checkpoints borrow is read once
}

// relist lists a save if it has a manifest. A save that fails its checks is listed too, as
// damaged, so that what is left of it is not collected.
func (r *rebuilder) relist(ctx context.Context, id format.ID) error {
	r.verified.Lenders[id] = true // any later save may borrow from it
	files, err := filesOf(ctx, r.cfg.Store, r.cat.Locate(id))
	if err != nil || !files[format.ManifestFile] {
		return err
	}
	row, damages, err := r.readAndVerify(ctx, id)
	if was := r.old.Row(id); was != nil { // it has the marks and metrics that came later
		row = *was
	}
	if damage := fetch.DamageIn(ctx, err); damage != nil {
		damages = append(damages, damage)
	} else if errors.Is(err, tier.ErrArchived) {
		row.Class = tier.Archive
	} else if err != nil {
		return err
	}
	row.ID = id
	row.Rejected = row.Rejected || files[format.RejectedFile]
	r.cat.Relist(row, time.Now())
	for _, damage := range damages {
		r.cat.MarkDamaged(id, damage.Save, fault.ShortText(damage))
	}
	return nil
}

// readAndVerify returns the row in a save's manifest, and the damage in its shards. It
// returns a row even with an error: an unread one, if the manifest could not be read.
func (r *rebuilder) readAndVerify(ctx context.Context, id format.ID) (catalog.Row, []*object.Damage, error) {
	unread := catalog.Row{World: 1, Damage: "a manifest that the repair could not read; once it can be read, run `cairn verify`"}
	f, err := fetch.Open(ctx, r.cfg, r.cat.Locate(id))
	if err != nil {
		return unread, nil, err
	}
	recorded, err := catalog.ManifestRowOf(f.Manifest)
	if err != nil {
		return unread, nil, err
	}
	progress := &fetch.Progress{Report: r.cfg.Progress, Total: recorded.Bytes}
	damages, err := f.Verify(ctx, r.verified, progress.Add)
	return recorded.Row, damages, err
}
