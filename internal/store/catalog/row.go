package catalog

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/tier"
)

// Row is a checkpoint's entry in the catalog.
type Row struct {
	ID        format.ID         `json:"id"`
	Step      int64             `json:"step"`
	World     int               `json:"world"`
	Committed time.Time         `json:"committed"`
	Bytes     int64             `json:"bytes"`  // the size of the state
	Stored    int64             `json:"stored"` // the size of its own shards
	Metrics   map[string]Metric `json:"metrics,omitempty"`
	Borrows   []Borrow          `json:"borrows,omitempty"`
	Origin    string            `json:"origin,omitempty"` // set for a copy: see [Catalog.Origin]
	From      string            `json:"from,omitempty"`   // the store from which it was copied, if that is known

	// DifferingReplicas names some tensors whose replicas were seen to differ.
	DifferingReplicas []string `json:"differing_replicas,omitempty"`
	// NaN names some tensors that hold NaN, and NaNCount says how many there are.
	NaN      []string `json:"nan,omitempty"`
	NaNCount int      `json:"nan_count,omitempty"`
	History  int64    `json:"history,omitempty"` // as in [format.Labels]

	Damage   string    `json:"damage,omitempty"`   // what was found wrong, if anything
	Rejected bool      `json:"rejected,omitempty"` // the run was rolled back to an earlier row
	Pins     Marks     `json:"pins,omitempty"`
	Tags     Marks     `json:"tags,omitempty"`
	Accessed time.Time `json:"accessed,omitzero"`

	// Class is the access tier that the checkpoint's shards should be in, and Moved is
	// when that was decided. An empty Class is [tier.Hot].
	Class tier.Class `json:"class,omitempty"`
	Moved time.Time  `json:"moved,omitzero"`
	// Moving says that some shards may not be in Class yet. A row that is Moving out of
	// the archive is Rehydrating too.
	Moving      bool `json:"moving,omitempty"`
	Rehydrating bool `json:"thawing,omitempty"`
}

// Borrow names the shards of an older save that hold some of a checkpoint's chunks.
type Borrow struct {
	Save  format.ID    `json:"save"`
	Ranks format.Ranks `json:"ranks"`
	Bytes int64        `json:"bytes"` // the whole size of those shards
}

// Good reports whether the row is neither damaged nor rolled back.
func (r *Row) Good() bool { return r.Damage == "" && !r.Rejected }

// Diverged reports whether a tensor or a metric is known to hold NaN.
func (r *Row) Diverged() bool {
	for _, x := range r.Metrics {
		if math.IsNaN(float64(x)) {
			return true
		}
	}
	return r.NaNCount > 0
}

// Unread reports whether a repair listed the row without its manifest. Its step
// is then unknown, and it may borrow from any older save.
func (r *Row) Unread() bool { return r.Committed.IsZero() }

// Archived reports whether the row cannot be read until it is rehydrated.
func (r *Row) Archived() bool { return r.Class == tier.Archive || r.Rehydrating }

// Restorable reports whether a job may resume from the row.
func (r *Row) Restorable() bool { return r.Good() && !r.Archived() }

// CheckRestorable says why the row is not Restorable, if it is not.
func (r *Row) CheckRestorable() error {
	switch {
	case r.Damage != "":
		return fmt.Errorf("checkpoint %s (step %d) is %w; it was marked so because of %s", r.ID, r.Step, fault.ErrCorrupt, r.Damage)
	case r.Rejected:
		return fmt.Errorf("%w: %s (step %d) was rolled back", fault.ErrNotFound, r.ID, r.Step)
	case r.Archived():
		return fmt.Errorf("checkpoint %s (step %d) is %w: run `cairn rehydrate STORE --id %[1]s` until it reports it ready", r.ID, r.Step, tier.ErrArchived)
	}
	return nil
}

// WithDamage returns a copy of the row that is damaged. It is for a save that was never listed.
func (r *Row) WithDamage(problem string) Row {
	damaged := *r
	damaged.Damage = problem
	return damaged
}

// Saves returns the saves whose objects the row needs, its own first.
func (r *Row) Saves() []format.ID {
	ids := []format.ID{r.ID}
	for _, b := range r.Borrows {
		ids = append(ids, b.Save)
	}
	return ids
}

// Protectors returns the names of the row's live pins and tags.
func (r *Row) Protectors(now time.Time) []string {
	return slices.Concat(r.Pins, r.Tags).Live(now).names()
}

// askedMarks is Protectors without a pin that is [Mark.ForUnloaded]. Nobody asked for that one,
// so it does not stand in an operator's way.
func (r *Row) askedMarks(now time.Time) []string {
	return slices.Concat(slices.DeleteFunc(r.Pins.Live(now), Mark.ForUnloaded), r.Tags.Live(now)).names()
}

// Coldness ranks the access tiers, from 0 for hot to 3 for the archive. It is 0 for a
// class that this version does not know.
func Coldness(class tier.Class) int {
	return max(slices.Index([]tier.Class{tier.Hot, tier.Cool, tier.Cold, tier.Archive}, class), 0)
}
