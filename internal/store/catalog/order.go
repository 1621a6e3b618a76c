package catalog

import (
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/format"
)

// Origin identifies a checkpoint across copies.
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

// Later is what is known to have come after some checkpoint: for each run, every
// original above an id.
type Later map[string]format.ID

func after(origin string) Later {
	if origin == "" {
		return nil
	}
	run, id := splitOrigin(origin)
	return Later{run: id}
}

func (l Later) add(run string, above format.ID) {
	if id, ok := l[run]; !ok || id.After(above) {
		l[run] = above
	}
}

// LaterThan returns what came after a row, by this catalog's order. That reaches
// across runs where one was started from a copy of another.
func (c *Catalog) LaterThan(row *Row) Later {
	later := after(c.Origin(row))
	later.add(c.Run.String(), row.ID)
	for i := len(c.Rows) - 1; i >= 0 && c.Rows[i].ID != row.ID; i-- {
		run, id := splitOrigin(c.Origin(&c.Rows[i]))
		id.Seq-- // so as to include it
		later.add(run, id)
	}
	return later
}

// first returns the position of the first row that is one of later, or the end.
func (c *Catalog) first(later Later) int {
	for i := 0; i < len(c.Rows) && len(later) > 0; i++ {
		run, id := splitOrigin(c.Origin(&c.Rows[i]))
		if above, ok := later[run]; ok && id.After(above) {
			return i
		}
	}
	return len(c.Rows)
}

// Insert makes row the newest. Only a copy goes further back: before the
// checkpoints that committed after its original, and before their copies.
func (c *Catalog) Insert(row Row) { c.Rows = slices.Insert(c.Rows, c.first(after(row.Origin)), row) }

// MoveBefore moves a row back, if it is listed after any that came later.
func (c *Catalog) MoveBefore(id format.ID, later Later) {
	from := slices.IndexFunc(c.Rows, func(r Row) bool { return r.ID == id })
	if to := c.first(later); to < from {
		row := c.Rows[from]
		c.Rows = slices.Insert(slices.Delete(c.Rows, from, from+1), to, row)
	}
}

// Displaced returns the latest checkpoint if this run saved it and a copy would
// take its place, unless the copy only stands in for a damaged original.
func (c *Catalog) Displaced(origin string, later Later) *Row {
	latest := c.Latest()
	if latest == nil || slices.ContainsFunc(c.Rows[c.first(later):], func(r Row) bool { return r.Restorable() }) {
		return nil
	}
	if run, _ := splitOrigin(c.Origin(latest)); run != c.Run.String() {
		return nil
	}
	if c.Newest(func(r *Row) bool { return c.Origin(r) == origin && !r.Rejected }) != nil {
		return nil
	}
	return latest
}

// Related reports whether a checkpoint is one of this catalog's, or comes from
// the same run as one of them.
func (c *Catalog) Related(origin string) bool {
	run, _ := splitOrigin(origin)
	return run == c.Run.String() || slices.ContainsFunc(c.Rows, func(r Row) bool { return strings.HasPrefix(r.Origin, run+"/") })
}
