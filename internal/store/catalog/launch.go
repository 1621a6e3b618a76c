package catalog

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
)

// Launch describes one start of a job, or of a tool that writes.
type Launch struct {
	// Token is the launch's identity. A run and a generation are not enough for
	// that: a copy of a store has the same run, and goes on to the same generations.
	Token   uuid.UUID `json:"token"`
	ID      string    `json:"id,omitempty"`
	World   int       `json:"world"`
	Tool    bool      `json:"tool,omitempty"`
	Spool   bool      `json:"spool,omitempty"` // its rank 0 has one
	Started time.Time `json:"started"`
}

// tokenVersion is the UUID version of the tokens of launches that sign what they
// write. The first release's are of version 4. The mark is in the token because
// that release drops the fields that it does not know.
const tokenVersion = 7

// NewLaunch returns a new launch of a job.
func NewLaunch(id string, world int) Launch {
	// It fails only if crypto/rand does, which never returns an error.
	return Launch{Token: uuid.Must(uuid.NewV7()), ID: id, World: world, Started: time.Now().UTC()}
}

// ToolLaunch returns a new launch of a tool. A tool that is started again under
// the same id, unless it is empty, carries on in the same generation.
func ToolLaunch(id string) Launch {
	launch := NewLaunch(id, 1)
	launch.Tool = true
	return launch
}

// Term is a launch's generation of a run: the right to commit.
type Term struct {
	Run        uuid.UUID
	Generation int64
	Launch     uuid.UUID // its token
}

// Signed reports whether the launch is known to sign its spool files, messages and
// shards with its token.
func (t Term) Signed() bool { return t.Launch.Version() == tokenVersion }

// Ancestor is an earlier launch that got as far as running.
type Ancestor struct {
	Generation int64     `json:"generation"`
	Token      uuid.UUID `json:"token"`
	Tool       bool      `json:"tool,omitempty"`
	Undrained  bool      `json:"undrained,omitempty"` // it had a spool, and did not close with all its saves settled
	Floor      format.ID `json:"floor"`               // when the next launch began
}

const mostAncestors = 32

// TooOldToKnow reports whether a generation is older than the launches that are remembered.
func (c *Catalog) TooOldToKnow(generation int64) bool {
	return len(c.Ancestors) == mostAncestors && generation < c.Ancestors[0].Generation
}

// Term returns the current term.
func (c *Catalog) Term() Term { return Term{c.Run, c.Generation, c.Launch.Token} }

// Lineage returns the terms that led to this catalog, oldest first, as far as they
// are remembered. The last is the current one.
func (c *Catalog) Lineage() []Term {
	var line []Term
	for _, a := range c.Ancestors {
		line = append(line, Term{c.Run, a.Generation, a.Token})
	}
	return append(line, c.Term())
}

// DescendsFrom reports whether t is of this catalog's line.
func (c *Catalog) DescendsFrom(t Term) bool { return slices.Contains(c.Lineage(), t) }

// replaces reports whether another line of launches has taken the place of an
// earlier catalog's, as when a store is reset from a copy. Its floor may be lower.
func (c *Catalog) replaces(earlier *Catalog) bool {
	return c.Generation >= earlier.Generation && !c.DescendsFrom(earlier.Term())
}

// LastRunning returns the term of the last launch that got as far as running, which is
// the only one whose saves may be unsettled. Its Launch is zero if the first
// release has rewritten the catalog since the next launch began to form.
func (c *Catalog) LastRunning() Term {
	for _, t := range c.Lineage() {
		if t.Generation == c.Floor.Generation {
			return t
		}
	}
	return Term{Run: c.Run, Generation: c.Floor.Generation}
}

// lastRunningAncestor returns what is remembered of the Saver, if a later launch has begun.
func (c *Catalog) lastRunningAncestor() (Ancestor, bool) {
	for _, a := range c.Ancestors {
		if a.Generation == c.Floor.Generation {
			return a, true
		}
	}
	return Ancestor{}, false
}

// MayHaveSpooled reports whether the Saver may have left saves in a spool. A tool has none.
func (c *Catalog) MayHaveSpooled() bool {
	if saver, ok := c.lastRunningAncestor(); ok {
		return !saver.Tool
	}
	return c.Floor.Generation > 0 && (c.Floor.Generation != c.Generation || !c.Launch.Tool)
}

// Undrained reports whether a forming launch follows one that may well have left
// saves in its spools.
func (c *Catalog) Undrained() bool {
	saver, ok := c.lastRunningAncestor()
	return ok && saver.Undrained
}

// LastRunningFloor returns the floor at which the Saver was replaced, or else the present
// one. What a later launch has salvaged since is not the Saver's progress.
func (c *Catalog) LastRunningFloor() format.ID {
	if saver, ok := c.lastRunningAncestor(); ok {
		return saver.Floor
	}
	return c.Floor
}
