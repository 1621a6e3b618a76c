// Package catalog is the one object of a run that changes, and the rules by
// which it may. A checkpoint exists exactly when the catalog lists it.
//
// protocol.go has the whole commit protocol, as pure functions. store.go
// applies them with compare-and-swap.
package catalog

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/retention"
)

// Catalog is the state of a run.
type Catalog struct {
	Run        uuid.UUID `json:"run"`
	Generation int64     `json:"generation"`
	Launch     Launch    `json:"launch"` // that holds this generation
	Phase      Phase     `json:"phase"`

	// Floor is the highest id that is settled: committed or abandoned. It only
	// rises, and nothing at or below it can commit any more.
	Floor format.ID `json:"floor"`
	// Commits has the recent ranges of this generation's sequence numbers that
	// committed. It lets a rank learn of a commit whose row is already pruned.
	Commits [][2]int64 `json:"commits,omitempty"`
	// Refusal is the last save of this generation whose shards did not fit.
	Refusal Refusal `json:"refusal,omitzero"`
	// Tainted has the saves in whose objects damage was found. Nothing may
	// borrow from them again.
	Tainted []format.ID `json:"tainted,omitempty"`

	Policy retention.Policy `json:"policy,omitzero"`
	Rows   []Row            `json:"rows"` // oldest first

	newer
}

// Launch describes one start of a job, or of a tool that writes.
type Launch struct {
	Token   uuid.UUID `json:"token"` // tells its leader that a swap landed
	ID      string    `json:"id,omitempty"`
	World   int       `json:"world"`
	Tool    bool      `json:"tool,omitempty"`
	Started time.Time `json:"started"`
}

// ToolLaunch returns a new launch of a tool. A tool that is started again under
// the same id, unless it is empty, carries on in the same generation.
func ToolLaunch(id string) Launch {
	return Launch{Token: uuid.New(), ID: id, World: 1, Tool: true, Started: time.Now().UTC()}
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

// Term is a generation of a run: the right to commit.
type Term struct {
	Run        uuid.UUID
	Generation int64
}

// Term returns the current term.
func (c *Catalog) Term() Term { return Term{c.Run, c.Generation} }

// Save locates one of the run's saves.
func (c *Catalog) Save(id format.ID) format.Save { return format.Save{Run: c.Run, ID: id} }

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

// Settled reports whether a save has been committed or abandoned.
func (c *Catalog) Settled(id format.ID) bool { return !id.After(c.Floor) }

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
