// Package catalog is the one object of a run that changes, and the rules by
// which it may. A checkpoint exists exactly when the catalog lists it.
//
// protocol.go has the whole commit protocol, as pure functions. store.go
// applies them with compare-and-swap.
package catalog

import (
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
)

// Catalog is the state of a run.
type Catalog struct {
	Run        uuid.UUID `json:"run"`
	Generation int64     `json:"generation"`
	Launch     Launch    `json:"launch"` // that holds this generation
	Phase      Phase     `json:"phase"`
	// Ancestors are the last few launches before this one, oldest first. They tell
	// this store's spool files from those of its copies.
	Ancestors []Ancestor `json:"ancestors,omitempty"`

	// Floor is the highest id that is settled: committed or abandoned. It only
	// rises, and nothing at or below it can commit any more.
	Floor format.ID `json:"floor"`
	// Commits has the recent ranges of this generation's sequence numbers that
	// committed. It lets a rank learn of a commit whose row is already pruned.
	Commits [][2]int64 `json:"commits,omitempty"`
	// Skip may abandon some saves above the floor too.
	Skip Skip `json:"skip,omitzero"`
	// Refusal is the last save of this generation whose shards did not fit.
	Refusal Refusal `json:"refusal,omitzero"`
	// Tainted has the saves in whose objects damage was found. Nothing may
	// borrow from them again.
	Tainted []format.ID `json:"tainted,omitempty"`

	Policy retention.Policy `json:"policy,omitzero"`
	Rows   []Row            `json:"rows"` // oldest first

	newer
}

// Phase is how far a generation has come.
type Phase string

// The phases, in order.
const (
	Forming Phase = "forming" // ranks are taking seats, and salvage may commit
	Running Phase = "running"
	Closed  Phase = "closed" // rank 0 left, with nothing waiting to commit
)

// Refusal says why a save could never commit.
type Refusal struct {
	ID     format.ID `json:"id"`
	Reason string    `json:"reason"`
}

// Skip is the last abandonment of saves by a running job. The floor rises only as
// far as the first save that it spares, such as a local-only one, because that
// may be the newest whole save that there is.
type Skip struct {
	Through format.ID     `json:"through"`          // no save up to this one can commit any more,
	Spared  []format.ID   `json:"spared,omitempty"` // but for these, oldest first
	Why     *fault.Remote `json:"why,omitempty"`
	// Routine says that the saves were only dropped from a full spool.
	Routine bool `json:"routine,omitempty"`
}

// Locate locates one of the run's saves.
func (c *Catalog) Locate(id format.ID) format.Location { return format.Location{Run: c.Run, ID: id} }

// Row returns a checkpoint, or nil if it is not listed.
func (c *Catalog) Row(id format.ID) *Row {
	return c.Newest(func(r *Row) bool { return r.ID == id })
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
	row := c.Newest((*Row).Good)
	if row == nil {
		row = c.Newest(func(r *Row) bool { return r.Damage != "" })
	}
	if row == nil {
		row = &c.Rows[len(c.Rows)-1]
	}
	return nil, fmt.Errorf("none of the run's %d checkpoints can be restored: %w", len(c.Rows), row.CheckRestorable())
}

// Settled reports whether a save has been committed or abandoned.
func (c *Catalog) Settled(id format.ID) bool { return !id.After(c.Floor) }

// Pending reports whether a save may yet commit.
func (c *Catalog) Pending(id format.ID) bool {
	return !c.Settled(id) && (id.After(c.Skip.Through) || slices.Contains(c.Skip.Spared, id))
}

// LastCommit returns the number of this generation's last save that committed,
// or 0.
func (c *Catalog) LastCommit() int64 {
	if len(c.Commits) == 0 {
		return 0
	}
	return c.Commits[len(c.Commits)-1][1]
}

// Committed reports whether the catalog shows that a save committed.
func (c *Catalog) Committed(id format.ID) bool {
	inRange := func(r [2]int64) bool { return r[0] <= id.Seq && id.Seq <= r[1] }
	return id.Generation == c.Generation && slices.ContainsFunc(c.Commits, inRange) || c.Row(id) != nil
}

// Busy reports whether a job may be live, or may have left saves to salvage.
func (c *Catalog) Busy() bool { return c.Generation > 0 && c.Phase != Closed && !c.Launch.Tool }

// Need is what the listed checkpoints need of one save's objects.
type Need struct {
	Listed bool         // all of them
	Ranks  format.Ranks // otherwise these shards; the ranges may overlap
	Users  []*Row
}

// Needs returns what must stay, by save. Of the settled saves, all else is
// garbage, and stays so: a commit borrows only what a listed row needs.
func (c *Catalog) Needs() map[format.ID]Need {
	needs := make(map[format.ID]Need, len(c.Rows))
	for i := range c.Rows {
		row := &c.Rows[i]
		own := needs[row.ID]
		needs[row.ID] = Need{Listed: true, Users: append(own.Users, row)}
		for _, b := range row.Borrows {
			need := needs[b.Save]
			need.Ranks, need.Users = append(need.Ranks, b.Ranks...), append(need.Users, row)
			needs[b.Save] = need
		}
	}
	return needs
}
