package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/data/fetch"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Verdict is what [Run.Verify] found in one checkpoint.
type Verdict struct {
	Checkpoint Checkpoint
	// Problems names each object that is missing or corrupt.
	Problems []string
	// Skipped says why the checkpoint was not read: it is archived, or was pruned meanwhile.
	Skipped string
}

// Verify reads the chosen checkpoints, or all if none is chosen, from the store,
// and checks every byte. If any is bad, the error is [ErrCorrupt] and the
// verdicts say what is wrong.
//
// If it may write to the store, it records bad checkpoints as damaged, so that jobs neither
// restore them nor borrow from them. A damaged checkpoint that turns out to be sound is
// recorded as sound again. On a store that tracks last access, verifying counts as an access.
func (r *Run) Verify(ctx context.Context, which ...Selector) ([]Verdict, error) {
	cat, err := catalog.LoadCurrent(ctx, r.store)
	if err != nil {
		return nil, err
	}
	rows := cat.Rows
	if len(which) > 0 {
		rows = nil
		for _, s := range which {
			row, err := s.find(cat, r.store)
			if err != nil {
				return nil, err
			}
			rows = append(rows, *row)
		}
	}
	known := &fetch.Verified{Lenders: map[format.ID]bool{}} // so that a borrowed chunk is read once
	progress := &fetch.Progress{Report: r.opts.OnProgress}
	for i := range rows {
		if !rows[i].Archived() {
			progress.Total += rows[i].Bytes
		}
		for _, b := range rows[i].Borrows {
			known.Lenders[b.Save] = true
		}
	}

	var verdicts []Verdict
	var bad []string
	for i := range rows {
		v, err := r.verify(ctx, cat.Locate(rows[i].ID), &rows[i], known, progress)
		if err != nil {
			return verdicts, err
		}
		verdicts = append(verdicts, v)
		if len(v.Problems) > 0 {
			bad = append(bad, fmt.Sprintf("%s (step %d)", rows[i].ID, rows[i].Step))
		}
	}
	if bad != nil {
		return verdicts, fmt.Errorf("%w: %s", ErrCorrupt, strings.Join(bad, ", "))
	}
	return verdicts, nil
}

// storeOnly returns the settings for reading from the store, and never from the spool.
func (r *Run) storeOnly() fetch.Config {
	return fetch.Config{Store: r.store, Meter: r.down, Memory: r.linkMemory(), Logger: r.log}
}

// verify checks one checkpoint, and records what it finds if that is news.
func (r *Run) verify(ctx context.Context, save format.Location, row *catalog.Row, known *fetch.Verified, progress *fetch.Progress) (Verdict, error) {
	v := Verdict{Checkpoint: describe(row)}
	damages, err := r.findDamage(ctx, save, row, known, progress)
	if damage := fetch.DamageIn(ctx, err); damage != nil {
		damages = append(damages, damage)
	} else if errors.Is(err, ErrArchived) && damages == nil {
		v.Skipped = "it is archived"
		return v, nil
	} else if err != nil {
		return v, err
	}
	if damages == nil && row.Damage == "" {
		return v, nil
	}

	cat, err := r.recordVerdict(ctx, row.ID, damages)
	if err != nil {
		return v, err
	}
	row = cat.Row(row.ID)
	if row == nil {
		v.Skipped = "it was pruned meanwhile"
		return v, nil
	}
	v.Checkpoint = describe(row)
	for _, damage := range damages {
		v.Problems = append(v.Problems, damage.Error())
	}
	slices.Sort(v.Problems)
	v.Problems = slices.Compact(v.Problems)
	return v, nil
}

// findDamage reads every byte of a checkpoint. Damage that keeps it from going on, as in the
// manifest, is in the error.
func (r *Run) findDamage(ctx context.Context, save format.Location, row *catalog.Row, known *fetch.Verified, progress *fetch.Progress) ([]*object.Damage, error) {
	if row.Archived() {
		return nil, ErrArchived
	}
	f, err := fetch.Open(ctx, r.storeOnly(), save)
	if err != nil {
		return nil, err
	}
	if row.Unread() {
		if err := r.identify(ctx, f.Manifest); err != nil {
			return nil, err
		}
	}
	return f.Verify(ctx, known, progress.Add)
}

// identify fills in the row of a checkpoint whose manifest a repair could not read.
func (r *Run) identify(ctx context.Context, m *format.Manifest) error {
	recorded, err := catalog.ManifestRowOf(m)
	if err != nil || r.opts.ReadOnly {
		return err
	}
	_, err = catalog.Update(ctx, r.store, func(cat *catalog.Catalog) error {
		cat.Identify(m.ID, recorded.Row)
		return nil
	})
	if errors.Is(err, ErrNewerFormat) { // this version may still read and verify
		return nil
	}
	return err
}

// recordVerdict replaces what the catalog says of a checkpoint's damage, if it may write.
// Either way it returns a catalog from after the checkpoint was read.
func (r *Run) recordVerdict(ctx context.Context, id format.ID, damages []*object.Damage) (*catalog.Catalog, error) {
	if !r.opts.ReadOnly {
		cat, err := catalog.Update(ctx, r.store, func(cat *catalog.Catalog) error {
			cat.ClearDamage(id)
			for _, damage := range damages {
				cat.MarkDamaged(id, damage.Save, fault.ShortText(damage))
			}
			return nil
		})
		if err == nil {
			return cat, nil
		}
		r.log.Warn("failed to record the verdict", "id", id, "error", err)
	}
	return catalog.Load(ctx, r.store)
}
