package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cairnckpt/cairn/internal/base/units"
)

// report is what a run has found. Its JSON form is the output of -json.
type report struct {
	Machine string    `json:"machine"`
	Bytes   int       `json:"bytes"`
	Ranks   int       `json:"ranks"`
	Figures []*figure `json:"figures"`
	Targets []target  `json:"targets"`
	Series  *series   `json:"series,omitempty"`

	group     string // that is running
	warmingUp bool
}

// figure is one quantity, measured once a round.
type figure struct {
	Group   string    `json:"group"`
	Name    string    `json:"name"`
	Unit    string    `json:"unit"`
	Median  float64   `json:"median"`
	Samples []float64 `json:"samples"`
}

type verdict string

const (
	met         verdict = "met"
	missed      verdict = "missed"
	notMeasured verdict = "not measured"
)

type target struct {
	Group   string   `json:"group"`
	Name    string   `json:"name"`
	Value   *float64 `json:"value"` // nil if it was not measured
	Rule    string   `json:"rule"`
	Bound   float64  `json:"bound"`
	Verdict verdict  `json:"verdict"`
}

func newReport(s settings) *report {
	machine := fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), runtime.Version())
	return &report{Machine: machine, Bytes: int(s.size), Ranks: s.ranks}
}

func (r *report) find(group, name string) *figure {
	for _, f := range r.Figures {
		if f.Group == group && f.Name == name {
			return f
		}
	}
	return nil
}

// record adds a sample to a figure. NaN is what could not be measured.
func (r *report) record(name, unit string, sample float64) {
	if r.warmingUp || math.IsNaN(sample) {
		return
	}
	f := r.find(r.group, name)
	if f == nil {
		f = &figure{Group: r.group, Name: name, Unit: unit}
		r.Figures = append(r.Figures, f)
	}
	f.Samples = append(f.Samples, sample)
	f.Median = medianOf(f.Samples)
}

func medianOf(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// median returns NaN for a figure that was not measured. Whatever is worked out from
// it is then NaN too, so no target that needs it can be met.
func (r *report) median(name string) float64 {
	if f := r.find(r.group, name); f != nil {
		return f.Median
	}
	return math.NaN()
}

// highest returns a figure's highest sample, or NaN.
func (r *report) highest(name string) float64 {
	if f := r.find(r.group, name); f != nil {
		return slices.Max(f.Samples)
	}
	return math.NaN()
}

// least returns the lowest median of the figures that have the prefix and one
// of the names.
func (r *report) least(prefix string, names ...string) float64 {
	least := math.Inf(1)
	for _, name := range names {
		least = min(least, r.median(prefix+name))
	}
	return least
}

func (r *report) atMost(name string, value, bound float64) {
	r.judge(target{Name: name, Rule: "at most", Bound: bound}, value, value <= bound)
}

func (r *report) atLeast(name string, value, bound float64) {
	r.judge(target{Name: name, Rule: "at least", Bound: bound}, value, value >= bound)
}

func (r *report) judge(t target, value float64, ok bool) {
	t.Group = r.group
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		t.Verdict = notMeasured
	case ok:
		t.Value, t.Verdict = &value, met
	default:
		t.Value, t.Verdict = &value, missed
	}
	r.Targets = append(r.Targets, t)
}

func (r *report) count(v verdict) (n int) {
	for _, t := range r.Targets {
		if t.Verdict == v {
			n++
		}
	}
	return n
}

func (r *report) printHeading(w io.Writer) {
	fmt.Fprintf(w, "%s; %s of state; ranks: %d\n", r.Machine, units.FormatBytes(int64(r.Bytes)), r.Ranks)
	if r.Bytes < fullSize {
		fmt.Fprintln(w, "The targets are set for 1 GiB. With less, fixed costs weigh more.")
	}
}

func (r *report) printGroup(w io.Writer, took time.Duration) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s (%.0f s)\tmedian\trange\n", r.group, took.Seconds())
	figures := slices.DeleteFunc(slices.Clone(r.Figures), func(f *figure) bool { return f.Group != r.group })
	slices.SortStableFunc(figures, func(a, b *figure) int { return strings.Compare(a.kind(), b.kind()) })
	for _, f := range figures {
		spread := ""
		if len(f.Samples) > 1 {
			spread = number(slices.Min(f.Samples)) + " to " + number(slices.Max(f.Samples))
		}
		fmt.Fprintf(table, "  %s\t%s %s\t%s\n", f.Name, number(f.Median), f.Unit, spread)
	}
	_ = table.Flush() // like the other prints
}

// kind returns the part of a figure's name before the colon. Figures of one kind
// compare with each other.
func (f *figure) kind() string {
	kind, _, _ := strings.Cut(f.Name, ":")
	return kind
}

func (r *report) printTargets(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\ngroup\ttarget\tmeasured\twanted\t")
	for _, t := range r.Targets {
		value := "-"
		if t.Value != nil {
			value = number(*t.Value)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s %g\t%s\n", t.Group, t.Name, value, t.Rule, t.Bound, t.Verdict)
	}
	_ = table.Flush() // like the other prints
	fmt.Fprintf(w, "\n%d met, %d missed, %d not measured\n", r.count(met), r.count(missed), r.count(notMeasured))
}

func (r *report) writeJSON(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(r)
}

func number(x float64) string {
	if x >= 1000 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}
