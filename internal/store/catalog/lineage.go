package catalog

import (
	"slices"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
)

// Ancestor is an earlier launch that got as far as running.
type Ancestor struct {
	Generation int64     `json:"generation"`
	Token      uuid.UUID `json:"token"`
	Tool       bool      `json:"tool,omitempty"`
	// Undrained says that the launch had a spool and did not close, so saves may be left there.
	Undrained bool `json:"undrained,omitempty"`
	// Floor is where the floor was when the next launch began.
	Floor format.ID `json:"floor"`
}

const mostAncestors = 32

// Lineage returns the terms that led to this catalog, oldest first, as far as they are
// remembered. The last is the current one.
func (c *Catalog) Lineage() []Term {
	var lineage []Term
	for _, a := range c.Ancestors {
		lineage = append(lineage, Term{c.Run, a.Generation, a.Token})
	}
	return append(lineage, c.Term())
}

// DescendsFrom reports whether t is in this catalog's lineage.
func (c *Catalog) DescendsFrom(t Term) bool { return slices.Contains(c.Lineage(), t) }

// TooOldToKnow reports whether a generation is older than the launches that are remembered.
func (c *Catalog) TooOldToKnow(generation int64) bool {
	return len(c.Ancestors) == mostAncestors && generation < c.Ancestors[0].Generation
}

// replaces reports whether another lineage has taken the place of an earlier catalog's, as
// happens when a store is reset from a copy. The floor may then rightly be lower.
func (c *Catalog) replaces(earlier *Catalog) bool {
	return c.Generation >= earlier.Generation && !c.DescendsFrom(earlier.Term())
}

// LastRunning returns the term of the last launch that got as far as running. Only that
// launch's saves can be pending. The term's token is zero if the first release, which drops
// the ancestors, has rewritten the catalog since the next launch began.
func (c *Catalog) LastRunning() Term {
	for _, t := range c.Lineage() {
		if t.Generation == c.Floor.Generation {
			return t
		}
	}
	return Term{Run: c.Run, Generation: c.Floor.Generation}
}

// lastRunningAncestor returns what is remembered of the last running launch, if a later
// launch has begun.
func (c *Catalog) lastRunningAncestor() (Ancestor, bool) {
	for _, a := range c.Ancestors {
		if a.Generation == c.Floor.Generation {
			return a, true
		}
	}
	return Ancestor{}, false
}

// LastRunningFloor returns the floor as the last running launch left it, or the present
// floor if no later launch has begun. It does not count what has been salvaged since.
func (c *Catalog) LastRunningFloor() format.ID {
	if last, ok := c.lastRunningAncestor(); ok {
		return last.Floor
	}
	return c.Floor
}

// MayHaveSpooled reports whether the last running launch may have files in a spool. It has
// none if it was a tool.
func (c *Catalog) MayHaveSpooled() bool {
	if last, ok := c.lastRunningAncestor(); ok {
		return !last.Tool
	}
	return c.Floor.Generation > 0 && (c.Floor.Generation != c.Generation || !c.Launch.Tool)
}

// Undrained reports whether a launch is forming, and the last running launch had a spool
// and did not close.
func (c *Catalog) Undrained() bool {
	last, ok := c.lastRunningAncestor()
	return ok && last.Undrained
}
