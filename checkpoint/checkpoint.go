package checkpoint

import (
	"cmp"
	"slices"
	"time"

	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// Status says whether a checkpoint can be restored.
type Status string

// The statuses.
const (
	StatusOK          Status = "ok"          // it can be restored
	StatusDamaged     Status = "damaged"     // a restore or a verify found it corrupt
	StatusRejected    Status = "rejected"    // the run was rolled back to an earlier checkpoint
	StatusArchived    Status = "archived"    // it cannot be read until [Run.Rehydrate] brings it back
	StatusRehydrating Status = "rehydrating" // it is on its way back from the archive
)

// Checkpoint describes a committed save.
type Checkpoint struct {
	ID        ID
	Step      int64
	World     int // the number of ranks that saved it
	Committed time.Time
	Accessed  time.Time // when it was last loaded, to the hour; zero if never
	Status    Status
	Damage    string     // what is wrong with a damaged one
	Class     tier.Class // the access tier of its shards

	Bytes       int64 // the size of the state
	StoredBytes int64 // what it added to the store, after compression and borrowing
	Borrows     []ID  // the older saves that hold some of its chunks

	// Origin is empty unless the checkpoint is a copy. It is then "<run>/<id>": the UUID of the run
	// that saved the original, and its id there. CopiedFrom is the store that the copy was taken from.
	// That is not known after a [Repair], or of the first release's copies.
	Origin, CopiedFrom string

	Metrics map[string]float64
	// Pins and Tags keep the checkpoint from being pruned or removed. A [Snapshot] that is
	// loading from it shows as a pin whose name starts with "reader-".
	Pins, Tags []Mark

	// DifferingReplicas names tensors that were saved as replicated although the ranks'
	// copies differed. It has the first 16 in name order, each cut to 256 bytes. The chunks
	// of such a tensor come from different ranks, so the whole may be a value that no rank
	// had. Only samples are compared, so an empty list does not prove that the copies were
	// equal. For proof, see [Config.CheckReplicas].
	DifferingReplicas []string

	// NaN names the first 16 tensors that hold a NaN, and NaNCount says how many there are. An
	// infinity does not count. A checkpoint that the first release saved shows none.
	NaN      []string
	NaNCount int
}

// Mark is a pin or a tag: see [Run.Pin] and [Run.Tag].
type Mark struct {
	Name    string
	Expires time.Time // zero if it never expires
}

// describe returns the public form of a row. The result shares no memory with the row.
func describe(row *catalog.Row) Checkpoint {
	c := Checkpoint{
		ID: ID(row.ID), Step: row.Step, World: row.World, Committed: row.Committed, Accessed: row.Accessed,
		Status: StatusOK, Damage: row.Damage, Class: cmp.Or(row.Class, tier.Hot), Bytes: row.Bytes, StoredBytes: row.Stored,
		Metrics: catalog.ConvertMetrics[float64](row.Metrics), Pins: liveMarks(row.Pins), Tags: liveMarks(row.Tags),
		DifferingReplicas: slices.Clone(row.DifferingReplicas), NaN: slices.Clone(row.NaN), NaNCount: row.NaNCount,
		Origin: row.Origin, CopiedFrom: row.From,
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
