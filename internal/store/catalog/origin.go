package catalog

// A checkpoint can be copied from one run to another. The copy gets a new id, which says
// when it was copied and not when it was saved, so ids cannot put copies in order. This
// file orders them by their origins.

import (
	"maps"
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

// firstSince returns the position of the first row that has been added since one of this run's
// saves was made, or else the number of rows. Copies of this run's older saves do not count.
func (c *Catalog) firstSince(save format.ID) int {
	for i := range c.Rows {
		run, id := splitOrigin(c.Origin(&c.Rows[i]))
		if c.Rows[i].ID.After(save) && (run != c.Run.String() || id.After(save)) {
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

// Unrelated reports whether the catalog has checkpoints, and none of them is of a run that the
// other catalog knows.
func (c *Catalog) Unrelated(other *Catalog) bool {
	return len(c.Rows) > 0 && !slices.ContainsFunc(c.Rows, func(r Row) bool { return other.related(c.Origin(&r)) })
}

// OriginRun returns the run in which a copy's original was saved, or "" if the row is no copy.
func (r *Row) OriginRun() string {
	run, _ := splitOrigin(r.Origin)
	return run
}

// byOrigin returns the last row of each origin.
func (c *Catalog) byOrigin() map[string]*Row {
	rows := make(map[string]*Row, len(c.Rows))
	for i := range c.Rows {
		rows[c.Origin(&c.Rows[i])] = &c.Rows[i]
	}
	return rows
}

// Span is the saves of one run that come after an id, up to and including another.
type Span struct {
	Run     string    `json:"run"`
	After   format.ID `json:"after"`
	Through format.ID `json:"through"`
}

func (s Span) has(origin string) bool {
	run, id := splitOrigin(origin)
	return s.Run == run && id.After(s.After) && !id.After(s.Through)
}

// without returns spans that have all the origins of the given ones but one.
func without(spans []Span, origin string) (rest []Span) {
	_, id := splitOrigin(origin)
	for _, s := range spans {
		parts := []Span{s}
		if s.has(origin) {
			parts = []Span{{s.Run, s.After, format.ID{Generation: id.Generation, Seq: id.Seq - 1}}, {s.Run, id, s.Through}}
		}
		rest = append(rest, slices.DeleteFunc(parts, func(s Span) bool { return !s.Through.After(s.After) })...)
	}
	return rest
}

// undid reports whether a rollback that the catalog remembers has rejected an origin.
func (c *Catalog) undid(origin string) bool {
	return slices.ContainsFunc(c.Undone, func(s Span) bool { return s.has(origin) })
}

// spansAfter returns the origins that are known to have come after a row, so far.
func (c *Catalog) spansAfter(row *Row) (spans []Span) {
	last := map[string]format.ID{c.Run.String(): c.Floor}
	for i := c.index(row.ID) + 1; i < len(c.Rows); i++ {
		if run, id := splitOrigin(c.Origin(&c.Rows[i])); id.After(last[run]) {
			last[run] = id
		}
	}
	later := c.successorsOfRow(row)
	for _, run := range slices.Sorted(maps.Keys(later)) {
		if last[run].After(later[run]) {
			spans = append(spans, Span{run, later[run], last[run]})
		}
	}
	return spans
}

// Source is a catalog from which checkpoints are copied, and the store that has it.
type Source struct {
	*Catalog
	Store string
}

// rolledBack reports whether the source has rolled back an origin. Originals is [Catalog.byOrigin].
func (s Source) rolledBack(origin string, originals map[string]*Row) bool {
	if original := originals[origin]; original != nil {
		return original.Rejected
	}
	return s.undid(origin)
}

// LatestRolledBack reports whether the source has rolled back this catalog's latest checkpoint,
// or, if the source is a fork, another save of the same id.
func (c *Catalog) LatestRolledBack(from Source) bool {
	latest := c.Latest()
	return latest != nil && from.rolledBack(c.Origin(latest), from.byOrigin())
}

// RolledBackCopies returns the copies that are not rejected, although their originals have been
// rolled back.
func (c *Catalog) RolledBackCopies(from Source) (ids []format.ID) {
	originals := from.byOrigin()
	for _, row := range c.Rows {
		// With no original to compare, only the store shows that the row is not that of a fork.
		isTheirs := originals[row.Origin] != nil || row.From == "" || row.From == from.Store
		if row.Origin != "" && !row.Rejected && isTheirs && from.rolledBack(row.Origin, originals) {
			ids = append(ids, row.ID)
		}
	}
	return ids
}
