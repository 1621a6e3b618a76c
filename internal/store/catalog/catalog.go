package catalog

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
)

// Catalog is the state of a run. The zero Catalog is that of a store on which nothing has
// been launched. Only the methods in protocol.go change one.
type Catalog struct {
	Run        uuid.UUID `json:"run"`
	Name       string    `json:"name,omitempty"` // that its jobs have given to the run, if any has
	Generation int64     `json:"generation"`
	Launch     Launch    `json:"launch"` // the one that holds this generation
	Phase      Phase     `json:"phase"`
	// Ancestors are the last few launches before this one, oldest first. They tell this
	// store's spool files from those of a job on a copy of the store.
	Ancestors []Ancestor `json:"ancestors,omitempty"`

	// Floor is the highest id up to which every save has committed or been abandoned.
	// It only rises, and nothing at or below it can commit any more, unless it is Owed.
	Floor format.ID `json:"floor"`
	// Owed keeps a dead job's saves pending, although a tool has raised the floor past them.
	Owed Owed `json:"owed,omitzero"`
	// Commits lists this generation's recent commits, as inclusive ranges of sequence
	// numbers. It lets a rank learn of a commit whose row has already been pruned.
	Commits [][2]int64 `json:"commits,omitempty"`
	// Skip says which saves above the floor have been abandoned too.
	Skip Skip `json:"skip,omitzero"`
	// Refusal is the last save of this generation whose shards did not fit together.
	Refusal Refusal `json:"refusal,omitzero"`
	// Tainted lists the saves in whose objects damage was found. Nothing may borrow
	// from them again.
	Tainted []format.ID `json:"tainted,omitempty"`

	// Undone has the origins of the checkpoints that the last few rollbacks rejected. It outlives
	// their rows, so that their copies in a backup can be rejected after they have been pruned.
	Undone []Span `json:"undone,omitempty"`

	Policy retention.Policy `json:"policy,omitzero"`
	Rows   []Row            `json:"rows"` // the checkpoints, oldest first

	// Adopted is the checksum of the stray from which this catalog was made, if it was.
	Adopted string `json:"adopted,omitempty"`
	stray   bool   // see IsStray

	newer
}

// Phase is how far a generation has come.
type Phase string

// The phases, in order.
const (
	Forming Phase = "forming" // ranks are taking seats, and salvage may commit
	Running Phase = "running" // the salvage may still be going on: see [Catalog.Salvaging]
	Closed  Phase = "closed"  // rank 0 left, with nothing waiting to commit
)

// Refusal says why a save could never commit.
type Refusal struct {
	ID     format.ID `json:"id"`
	Reason string    `json:"reason"`
}

// Owed is the saves that come after one id, and before a generation. The zero value has none.
type Owed struct {
	After  format.ID `json:"after"`
	Before int64     `json:"before"`
}

func (o Owed) has(id format.ID) bool { return id.After(o.After) && id.Generation < o.Before }

// Skip records the last time that a running job abandoned saves.
//
// Raising the floor would abandon every older save too. But one of those, a local-only
// save for example, may be the newest whole save that a salvage could find. The job spares
// such saves: the floor stops below the first of them, and the Skip accounts for the saves
// between the floor and Through.
type Skip struct {
	// No save up to Through can commit any more, unless it is in Spared.
	Through format.ID     `json:"through"`
	Spared  []format.ID   `json:"spared,omitempty"` // oldest first
	Why     *fault.Remote `json:"why,omitempty"`
	// Routine says that nothing failed: the saves were dropped from a full spool.
	Routine bool `json:"routine,omitempty"`
}

// Locate returns where one of the run's saves is in the store.
func (c *Catalog) Locate(id format.ID) format.Location { return format.Location{Run: c.Run, ID: id} }

// Row returns a checkpoint's row, or nil if it is not listed.
func (c *Catalog) Row(id format.ID) *Row {
	return c.Newest(func(r *Row) bool { return r.ID == id })
}

func (c *Catalog) requireRow(id format.ID) (*Row, error) {
	row := c.Row(id)
	if row == nil {
		return nil, fmt.Errorf("%w: %s", fault.ErrNotFound, id)
	}
	return row, nil
}

// index returns the position of a checkpoint's row, or -1.
func (c *Catalog) index(id format.ID) int {
	return slices.IndexFunc(c.Rows, func(r Row) bool { return r.ID == id })
}

// Newest returns the last row that matches, or nil.
func (c *Catalog) Newest(match func(*Row) bool) *Row {
	for i := range slices.Backward(c.Rows) {
		if match(&c.Rows[i]) {
			return &c.Rows[i]
		}
	}
	return nil
}

// tagged returns the row that has a tag, or nil.
func (c *Catalog) tagged(name string) *Row {
	return c.Newest(func(r *Row) bool { return r.Tags.Has(name) })
}

// Latest returns the checkpoint that a job would restore, or nil.
func (c *Catalog) Latest() *Row { return c.Newest((*Row).Restorable) }

// RequireLatest is like Latest, but says why there is no checkpoint to restore.
func (c *Catalog) RequireLatest() (*Row, error) {
	if len(c.Rows) == 0 {
		return nil, fmt.Errorf("%w: the run has none", fault.ErrNotFound)
	}
	if row := c.Latest(); row != nil {
		return row, nil
	}
	// The explanation is about an archived row if there is one, since that can be mended.
	row := c.Newest((*Row).Good)
	if row == nil {
		row = c.Newest(func(r *Row) bool { return r.Damage != "" })
	}
	if row == nil {
		row = &c.Rows[len(c.Rows)-1]
	}
	return nil, fmt.Errorf("none of the run's %d checkpoints can be restored: %w", len(c.Rows), row.CheckRestorable())
}

// Settled reports whether a save is at or below the floor, and is not owed.
func (c *Catalog) Settled(id format.ID) bool { return !id.After(c.Floor) && !c.Owed.has(id) }

// SalvageFloor returns the id above which a salvage finds the saves that are pending.
func (c *Catalog) SalvageFloor() format.ID {
	if c.Owed != (Owed{}) {
		return c.Owed.After
	}
	return c.Floor
}

// Salvaging reports whether a job is running while saves of earlier launches are still
// pending. It commits those in the background, before any of its own.
func (c *Catalog) Salvaging() bool { return c.Phase == Running && c.Floor.Generation < c.Generation }

// LastSettled returns the sequence number up to which this generation's saves are settled.
func (c *Catalog) LastSettled() int64 {
	if c.Floor.Generation < c.Generation {
		return 0
	}
	return c.Floor.Seq
}

// Pending reports whether a save may yet commit.
func (c *Catalog) Pending(id format.ID) bool {
	return !c.Settled(id) && (id.After(c.Skip.Through) || slices.Contains(c.Skip.Spared, id))
}

// LastCommit returns the sequence number of this generation's last commit, or 0.
func (c *Catalog) LastCommit() int64 {
	if len(c.Commits) == 0 {
		return 0
	}
	return c.Commits[len(c.Commits)-1][1]
}

// Committed reports whether the catalog shows that a save committed. It no longer shows
// that of a pruned save from an earlier generation, or from long ago in this one.
func (c *Catalog) Committed(id format.ID) bool {
	inRange := func(r [2]int64) bool { return r[0] <= id.Seq && id.Seq <= r[1] }
	return id.Generation == c.Generation && slices.ContainsFunc(c.Commits, inRange) || c.Row(id) != nil
}

// Busy reports whether a job may be live, or may have left saves to salvage.
func (c *Catalog) Busy() bool { return c.Generation > 0 && c.Phase != Closed && !c.Launch.Tool }

// CheckName gives [fault.ErrOtherRun] if a job that gives this name has come to the wrong store.
// A run that has no checkpoint, and no job, may take another name.
func (c *Catalog) CheckName(name string) error {
	if name == "" || c.Name == "" || name == c.Name || len(c.Rows) == 0 && !c.Busy() {
		return nil
	}
	return fmt.Errorf("%w: it is named %q, and this job's RunName is %q; give each run a store of its own", fault.ErrOtherRun, c.Name, name)
}

// CheckUnmarked gives [fault.ErrProtected] if any checkpoint is pinned, tagged or being read.
func (c *Catalog) CheckUnmarked(now time.Time) error {
	isLasting := func(name string) bool { return !IsReaderPin(name) }
	if row := c.Newest(func(r *Row) bool { return slices.ContainsFunc(r.askedMarks(now), isLasting) }); row != nil {
		return fmt.Errorf("%w: %s (step %d) is pinned or tagged as %q; to delete such checkpoints too, say so (--pinned)",
			fault.ErrProtected, row.ID, row.Step, row.askedMarks(now))
	}
	if row := c.Newest(func(r *Row) bool { return len(r.askedMarks(now)) > 0 }); row != nil {
		return fmt.Errorf("%w: %s (step %d) is being read, or its reader was killed a short while ago; wait, or delete it all the same (--pinned)",
			fault.ErrProtected, row.ID, row.Step)
	}
	return nil
}

// Need is what the listed checkpoints need of one save's objects.
type Need struct {
	// Listed says that the save is a checkpoint itself, so all its objects are needed.
	Listed bool
	// Ranks names the shards that other checkpoints borrow from. Its ranges may overlap.
	Ranks format.Ranks
	// Users are the rows that need any of the objects.
	Users []*Row
}

// Needs returns the objects that must stay in the store, by save. Every other object of a
// settled save is garbage.
func (c *Catalog) Needs() map[format.ID]Need {
	needs := make(map[format.ID]Need, len(c.Rows))
	for i := range c.Rows {
		row := &c.Rows[i]
		own := needs[row.ID]
		needs[row.ID] = Need{Listed: true, Users: append(own.Users, row)}
		for _, b := range row.Borrows {
			need := needs[b.Save]
			need.Ranks = append(need.Ranks, b.Ranks...)
			need.Users = append(need.Users, row)
			needs[b.Save] = need
		}
	}
	return needs
}
