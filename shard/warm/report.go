package warm

import (
	"fmt"
	"strings"

	"github.com/cairnckpt/cairn/internal/data/place"
)

// Report says what a warm start has done. Each of the state's names is in one of the first three
// lists. All are in name order.
type Report struct {
	Loaded  []string // were loaded whole
	Cut     []Cut    // were loaded in part
	Missing []string // were left as they were
	Unused  []string // the source's names that nothing was loaded from
}

// Cut is a tensor that has grown or shrunk.
type Cut struct {
	Name     string
	From, To []int // its shape in the source, and in the state
}

// String sums the report up in one line, with the first few names of what was not loaded whole.
func (r Report) String() string {
	parts := []string{fmt.Sprintf("loaded %d", len(r.Loaded))}
	var cut []string
	for _, c := range r.Cut {
		cut = append(cut, fmt.Sprintf("%s %v to %v", c.Name, c.From, c.To))
	}
	for _, list := range []struct {
		label string
		names []string
	}{{"cut", cut}, {"missing", r.Missing}, {"unused", r.Unused}} {
		if len(list.names) > 0 {
			parts = append(parts, list.label+" "+some(list.names))
		}
	}
	return strings.Join(parts, "; ")
}

// some lists the first few names.
func some(names []string) string { return place.SomeNames(names, 5) }
