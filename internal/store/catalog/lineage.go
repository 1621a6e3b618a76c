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

// mostAncestors is how many launches are remembered, unless older ones have saves pending.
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
	return len(c.Ancestors) >= mostAncestors && generation < c.Ancestors[0].Generation
}

// replaces reports whether another lineage has taken the place of an earlier catalog's, as
// happens when a store is reset from a copy. The floor may then rightly be lower.
func (c *Catalog) replaces(earlier *Catalog) bool {
	return c.Generation >= earlier.Generation && !c.DescendsFrom(earlier.Term())
}

// TermOf returns the term of a generation. Its token is zero if the launch is not remembered,
// as when the first release, which drops the ancestors, has rewritten the catalog.
func (c *Catalog) TermOf(generation int64) Term {
	for _, t := range c.Lineage() {
		if t.Generation == generation {
			return t
		}
	}
	return Term{Run: c.Run, Generation: generation}
}

// current describes the current launch as it would be remembered. It reports false if the
// launch has not got as far as running, and so has made no saves.
func (c *Catalog) current() (Ancestor, bool) {
	a := Ancestor{
		Generation: c.Generation, Token: c.Launch.Token, Tool: c.Launch.Tool,
		Undrained: c.Launch.Spool && c.Phase != Closed, Floor: c.Floor,
	}
	return a, c.Generation > 0 && c.Phase != Forming
}

// PendingLaunches returns the launches whose saves may be pending, oldest first. That is the
// last one that got as far as running, and those whose saves it had not finished salvaging.
func (c *Catalog) PendingLaunches() []Ancestor {
	launches, oldest := slices.Clone(c.Ancestors), c.SalvageFloor().Generation
	if current, hasRun := c.current(); hasRun {
		launches = append(launches, current)
	}
	launches = slices.DeleteFunc(launches, func(a Ancestor) bool { return a.Generation < oldest })
	if oldest > 0 && (len(launches) == 0 || launches[0].Generation != oldest) {
		launches = slices.Insert(launches, 0, Ancestor{Generation: oldest, Floor: c.Floor})
	}
	// To finish a tool's interrupted save would abandon those that are owed.
	return slices.DeleteFunc(launches, func(a Ancestor) bool { return a.Tool && c.Owed != Owed{} })
}

// JobsSince counts the earlier jobs that have run since a save's own, and since any rollback or
// other tool, as far as they are remembered.
func (c *Catalog) JobsSince(id format.ID) (jobs int) {
	for _, a := range slices.Backward(c.Ancestors) {
		if a.Generation <= id.Generation || a.Tool {
			break
		}
		jobs++
	}
	return jobs
}

// forked reports whether two catalogs are of different runs, or of copies of one run that have
// each gone on in a way of their own. Neither is then a later version of the other.
func forked(a, b *Catalog) bool {
	return a.Run != b.Run || a.wentOnWithout(b) || b.wentOnWithout(a) || slices.ContainsFunc(a.Lineage(), func(t Term) bool {
		return slices.ContainsFunc(b.Lineage(), func(u Term) bool { return t.Generation == u.Generation && t != u })
	})
}

// wentOnWithout reports whether c has a checkpoint that a catalog of a later generation cannot have
// known. That is so if the other was copied while a job ran, and then had a launch of its own.
func (c *Catalog) wentOnWithout(later *Catalog) bool {
	if c.Generation >= later.Generation {
		return false
	}
	for _, shared := range slices.Backward(later.Ancestors) {
		if c.DescendsFrom(Term{later.Run, shared.Generation, shared.Token}) {
			return slices.ContainsFunc(c.Rows, func(r Row) bool { return r.ID.After(shared.Floor) && later.Row(r.ID) == nil })
		}
	}
	return false
}
