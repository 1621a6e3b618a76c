package checkpoint

import (
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/tier"
)

// Selector chooses one checkpoint of a run. The zero Selector is [Latest].
type Selector struct {
	what  string                  // what a matching checkpoint has, for messages
	match func(*catalog.Row) bool // nil for Latest
}

// Latest chooses the checkpoint that a job would restore: the newest whose status is
// [StatusOK].
func Latest() Selector { return Selector{} }

// AtStep chooses the checkpoint of a step. If the step has several, it chooses the newest
// that is neither damaged nor rejected, or else the newest.
func AtStep(step int64) Selector {
	return Selector{fmt.Sprintf("step %d", step), func(r *catalog.Row) bool { return r.Step == step }}
}

// WithID chooses a checkpoint by its id.
func WithID(id ID) Selector {
	return Selector{"id " + id.String(), func(r *catalog.Row) bool { return ID(r.ID) == id }}
}

// Tagged chooses the checkpoint that has a tag.
func Tagged(tag string) Selector {
	return Selector{fmt.Sprintf("the tag %q", tag), func(r *catalog.Row) bool { return r.Tags.Live(time.Now()).Has(tag) }}
}

// find returns the chosen row of a catalog. The store is only named in errors.
func (s Selector) find(cat *catalog.Catalog, store tier.Store) (*catalog.Row, error) {
	if len(cat.Rows) == 0 {
		return nil, fmt.Errorf("%w: %s has none", ErrNotFound, store)
	}
	if s.match == nil {
		return cat.RequireLatest()
	}
	if row := cat.Newest(func(r *catalog.Row) bool { return s.match(r) && r.Good() }); row != nil {
		return row, nil
	}
	if row := cat.Newest(s.match); row != nil {
		return row, nil
	}
	return nil, fmt.Errorf("%w: none in %s has %s; `cairn ls STORE` lists them", ErrNotFound, store, s.what)
}
