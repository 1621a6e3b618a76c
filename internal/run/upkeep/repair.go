package upkeep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/tier"
)

// RepairPin is the pin on every row that a repair has rebuilt. The pins and the
// policy were lost with the catalog, so nothing may be pruned unasked.
const RepairPin = "repaired"

// Repair rebuilds a lost catalog from the manifests, and returns it. It returns
// nil, and changes nothing, if the catalog is sound. No job may be running.
func Repair(ctx context.Context, cfg fetch.Config) (*catalog.Catalog, error) {
	store := cfg.Store
	if _, err := catalog.LoadForWrite(ctx, store); !errors.Is(err, fault.ErrLostCatalog) {
		return nil, err
	}
	old, version, broken, err := catalog.Inspect(ctx, store)
	if err != nil {
		return nil, err
	}
	if old == nil {
		old = &catalog.Catalog{}
		if old.Run, err = findRun(ctx, store); err != nil {
			return nil, err
		}
	}
	if err := old.CheckWritable(); err != nil {
		return nil, err
	}
	// Only the rows are rebuilt. The rest carries over, unknown fields included.
	cat := new(*old)
	cat.Rows = nil
	ids, err := catalog.ListSaves(ctx, store, cat.Run)
	if err != nil {
		return nil, err
	}
	r := rebuilder{cfg: cfg, cat: cat, old: old, known: &fetch.Verified{Lenders: map[format.ID]bool{}}}
	for _, id := range ids {
		if err := r.add(ctx, id); err != nil {
			return nil, err
		}
	}

	// No id that may be in a store or a spool is ever given out again.
	if cat.Generation, err = catalog.NewestGeneration(ctx, store, cat.Run, ids); err != nil {
		return nil, err
	}
	cat.Generation = max(cat.Generation, old.Generation)
	if err := cat.Reset(catalog.ToolLaunch("")); err != nil {
		return nil, err
	}
	if broken {
		if err := store.Remove(ctx, format.CatalogName); err != nil {
			return nil, err
		}
	}
	return cat, catalog.Replace(ctx, store, version, cat)
}

// findRun returns the one run that has committed anything in a store.
func findRun(ctx context.Context, store tier.Store) (uuid.UUID, error) {
	runs, err := catalog.ListRuns(ctx, store)
	if err != nil || len(runs) == 0 {
		return uuid.Nil, err
	}
	var committed []uuid.UUID
	for _, run := range runs {
		ids, err := catalog.ListSaves(ctx, store, run)
		for i := 0; i < len(ids) && err == nil; i++ {
			var files map[string]bool
			if files, err = filesOf(ctx, store, format.Location{Run: run, ID: ids[i]}); files[format.ManifestFile] {
				committed = append(committed, run)
				break
			}
		}
		if err != nil {
			return uuid.Nil, err
		}
	}
	if len(committed) > 1 {
		return uuid.Nil, fmt.Errorf("%s has checkpoints of several runs, %v: move all but one out of its %s directory", store, committed, format.SavesDir)
	}
	return append(committed, runs[0])[0], nil
}

func filesOf(ctx context.Context, store tier.Store, save format.Location) (map[string]bool, error) {
	infos, err := object.List(ctx, store, save.Dir())
	files := map[string]bool{}
	for _, info := range infos {
		files[info.Name] = true
	}
	return files, err
}

// rebuilder goes through a run's saves, oldest first.
type rebuilder struct {
	cfg      fetch.Config
	cat, old *catalog.Catalog
	known    *fetch.Verified
}

// add lists a save if it has a manifest. One that fails its checks is listed
// too, as damaged, so that what is left of it is not collected.
func (r *rebuilder) add(ctx context.Context, id format.ID) error {
	r.known.Lenders[id] = true
	files, err := filesOf(ctx, r.cfg.Store, r.cat.Locate(id))
	if err != nil || !files[format.ManifestFile] {
		return err
	}
	var written catalog.ManifestRow
	var damages []*object.Damage
	f, err := fetch.Open(ctx, r.cfg, r.cat.Locate(id))
	if err == nil {
		written, err = catalog.ManifestRowOf(f.Manifest)
	}
	row := written.Row
	if err == nil {
		progress := &fetch.Progress{Report: r.cfg.Progress, Total: row.Bytes}
		damages, err = f.Verify(ctx, r.known, progress.Add)
	} else {
		row = catalog.Row{World: 1, Damage: "a manifest that the repair could not read; once it can be read, run `cairn verify`"}
	}
	if was := r.old.Row(id); was != nil {
		row = *was
	}
	if damage := fetch.DamageIn(ctx, err); damage != nil {
		damages = append(damages, damage)
	} else if errors.Is(err, tier.ErrArchived) {
		row.Class = tier.Archive
	} else if err != nil {
		return err
	}
	row.ID, row.Rejected = id, row.Rejected || files[format.RejectedFile]
	row.Pins = append(slices.Clone(row.Pins.Live(time.Now()).Without(RepairPin)), catalog.Mark{Name: RepairPin})
	r.cat.Insert(row)
	for _, damage := range damages {
		r.cat.MarkDamaged(id, damage.Save, fault.ShortText(damage))
	}
	return nil
}
