package catalog

// A checkpoint can be copied from one run to another. The copy gets a new id, which says
// when it was copied and not when it was saved, so ids cannot put copies in order. This
// file orders them by their origins.

import (
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/format"
)

// Origin returns the run and the id under which a checkpoint was first saved, as
// "<run>/<id>". It is the same for a checkpoint and all its copies.
func (c *Catalog) Origin(row *Row) string {
	if row.Origin != "" {
		return row.Origin
	}
	return c.Run.String() + "/" + row.ID.String()
}

func splitOrigin(origin string) (run string, id format.ID) {
	run, rest, _ := strings.Cut(origin, "/")
	id, _ = format.ParseID(rest)
	return run, id
}

// successors describes the checkpoints that are known to have come after some checkpoint.
// It maps a run to an id: every origin in that run with a higher id is a successor.
type successors map[string]format.ID

// successorsOf returns the successors that an origin alone shows: the later saves of its run.
func successorsOf(origin string) successors {
	if origin == "" {
		return nil
	}
	run, id := splitOrigin(origin)
	return successors{run: id}
}

func (s successors) add(run string, above format.ID) {
	if id, ok := s[run]; !ok || id.After(above) {
		s[run] = above
	}
}

// successorsOfRow adds what this catalog's order shows. That reaches across runs, where
// one run was started from a copy of another's checkpoint.
func (c *Catalog) successorsOfRow(row *Row) successors {
	later := successorsOf(c.Origin(row))
	later.add(c.Run.String(), row.ID)
	for i := len(c.Rows) - 1; i >= 0 && c.Rows[i].ID != row.ID; i-- {
		run, id := splitOrigin(c.Origin(&c.Rows[i]))
		id.Seq-- // so that this row is itself above the id
		later.add(run, id)
	}
	return later
}

// firstOf returns the position of the first row that is one of the successors, or else
// the number of rows.
func (c *Catalog) firstOf(later successors) int {
	for i := 0; i < len(c.Rows) && len(later) > 0; i++ {
		run, id := splitOrigin(c.Origin(&c.Rows[i]))
		if above, ok := later[run]; ok && id.After(above) {
			return i
		}
	}
	return len(c.Rows)
}

// firstAfterOwed returns the position of the first row that a tool has added since an owed
// save was made, or else the number of rows. Copies of this run's older saves do not count.
func (c *Catalog) firstAfterOwed(owed format.ID) int {
	for i := range c.Rows {
		run, id := splitOrigin(c.Origin(&c.Rows[i]))
		if c.Rows[i].ID.After(owed) && (run != c.Run.String() || id.After(owed)) {
			return i
		}
	}
	return len(c.Rows)
}

// Displaced returns the latest checkpoint if this run saved it, and a copy of another
// catalog's row would become the latest in its place. Otherwise it returns nil.
func (c *Catalog) Displaced(from *Catalog, original *Row) *Row {
	latest := c.Latest()
	if latest == nil {
		return nil
	}
	afterCopy := c.Rows[c.firstOf(from.successorsOfRow(original)):]
	if slices.ContainsFunc(afterCopy, func(r Row) bool { return r.Restorable() }) {
		return nil
	}
	if run, _ := splitOrigin(c.Origin(latest)); run != c.Run.String() {
		return nil
	}
	origin := from.Origin(original)
	if c.Newest(func(r *Row) bool { return c.Origin(r) == origin && !r.Rejected }) != nil {
		return nil // the copy only stands in for a damaged row of the same origin
	}
	return latest
}

// related reports whether an origin is in this catalog's run, or in a run from which one
// of its checkpoints was copied.
func (c *Catalog) related(origin string) bool {
	run, _ := splitOrigin(origin)
	return run == c.Run.String() || slices.ContainsFunc(c.Rows, func(r Row) bool { return strings.HasPrefix(r.Origin, run+"/") })
}
