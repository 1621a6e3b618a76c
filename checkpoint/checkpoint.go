package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// ID identifies a save within a run: the launch that made it, and its place in
// that launch. Its text form is "3-17". Steps may repeat; ids never do.
type ID struct{ Generation, Seq int64 }

func (id ID) String() string { return format.ID(id).String() }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return format.ID(id).MarshalText() }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error { return (*format.ID)(id).UnmarshalText(text) }

// Status says whether a checkpoint can be restored.
type Status string

// The statuses.
const (
	StatusOK          Status = "ok"
	StatusDamaged     Status = "damaged"  // a restore or a verify found it corrupt
	StatusRejected    Status = "rejected" // it was rolled back
	StatusArchived    Status = "archived"
	StatusRehydrating Status = "rehydrating"
)

// Checkpoint describes a committed save.
type Checkpoint struct {
	ID        ID
	Step      int64
	World     int // the number of ranks that saved it
	Committed time.Time
	Accessed  time.Time // when it was last loaded, to the hour; zero if never
	Status    Status
	Damage    string // what is wrong with a damaged one
	Class     tier.Class

	Bytes       int64 // of the state
	StoredBytes int64 // that it added to the store, after compression and borrowing
	Borrows     []ID  // the older saves that hold some of its chunks

	Metrics map[string]float64
	// Either kind of mark keeps it from being pruned or removed. An open
	// [Snapshot] shows as a pin whose name starts with "reader-".
	Pins, Tags []Mark

	// DifferingReplicas names tensors that were saved as replicated, though the
	// ranks' copies differed: the first 16 in name order, each cut to 256 bytes.
	// Each chunk of such a tensor is one rank's, so the whole may be a state that
	// no rank had. It comes from samples, so an empty list is no proof that the
	// copies were equal: for that, see [Config.CheckReplicas].
	DifferingReplicas []string
}

// Mark is a pin or a tag.
type Mark struct {
	Name    string
	Expires time.Time // zero is never
}

func describe(row *catalog.Row) Checkpoint {
	c := Checkpoint{
		ID: ID(row.ID), Step: row.Step, World: row.World, Committed: row.Committed, Accessed: row.Accessed,
		Status: StatusOK, Damage: row.Damage, Class: cmp.Or(row.Class, tier.Hot), Bytes: row.Bytes, StoredBytes: row.Stored,
		Metrics: catalog.ConvertMetrics[float64](row.Metrics), Pins: liveMarks(row.Pins), Tags: liveMarks(row.Tags),
		DifferingReplicas: slices.Clone(row.DifferingReplicas),
	}
	for _, b := range row.Borrows {
		c.Borrows = append(c.Borrows, ID(b.Save))
	}
	switch {
	case row.Rejected:
		c.Status = StatusRejected
	case row.Damage != "":
		c.Status = StatusDamaged
	case row.Rehydrating:
		c.Status = StatusRehydrating
	case row.Archived():
		c.Status = StatusArchived
	}
	return c
}

func describeAll(rows []catalog.Row) []Checkpoint {
	list := make([]Checkpoint, len(rows))
	for i := range rows {
		list[i] = describe(&rows[i])
	}
	return list
}

func liveMarks(marks catalog.Marks) []Mark {
	var live []Mark
	for _, m := range marks.Live(time.Now()) {
		live = append(live, Mark(m))
	}
	return live
}

// Selector chooses one checkpoint of a run. The zero Selector is [Latest].
type Selector struct {
	what  string
	match func(*catalog.Row) bool
}

// Latest chooses the checkpoint that a job would restore: the last committed
// whose status is [StatusOK].
func Latest() Selector { return Selector{} }

// AtStep chooses the checkpoint of a step. If the step was saved more than
// once, it is the last that is neither damaged nor rejected, or else the last.
func AtStep(step int64) Selector {
	return Selector{fmt.Sprintf("step %d", step), func(r *catalog.Row) bool { return r.Step == step }}
}

// WithID chooses a checkpoint by its id.
func WithID(id ID) Selector {
	return Selector{"id " + id.String(), func(r *catalog.Row) bool { return ID(r.ID) == id }}
}

// Tagged chooses the checkpoint that has a tag.
func Tagged(tag string) Selector {
	return Selector{fmt.Sprintf("the tag %q", tag), func(r *catalog.Row) bool { return r.Tags.Live(time.Now()).Has(tag) }}
}

func (s Selector) find(cat *catalog.Catalog, store tier.Store) (*catalog.Row, error) {
	if len(cat.Rows) == 0 {
		return nil, fmt.Errorf("%w: %s has none", ErrNotFound, store)
	}
	if s.match == nil {
		return cat.RequireLatest()
	}
	if row := cat.Newest(func(r *catalog.Row) bool { return s.match(r) && r.Good() }); row != nil {
		return row, nil
	}
	if row := cat.Newest(s.match); row != nil {
		return row, nil
	}
	return nil, fmt.Errorf("%w: none in %s has %s; `cairn ls STORE` lists them", ErrNotFound, store, s.what)
}
