// Package warm starts a model from the weights of another, whose names, shapes and types need
// not be the same. They come from a [shard.Source]: a checkpoint of another run, or safetensors files.
package warm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Options say how the source may differ from the state. With the zero value, it must have each
// of the state's values as it is, and may have others.
type Options struct {
	// Prefixes maps the start of a name in the state to its start in the source, as in
	// {"Model.": "transformer."}. The longest that fits is used. None fits in the middle of a word
	// or a number, so "Blocks.1" is no prefix of "Blocks.10".
	Prefixes map[string]string
	// Rename is then given each name, and returns the source's. It may give one name to several
	// values. If it returns "", the value is left as it is, and reported as missing.
	Rename func(name string) string
	// AllowMissing leaves a value as it is if the source lacks it.
	AllowMissing bool
	// AllowResize loads the elements that both have of a tensor that has grown or shrunk, and
	// leaves the rest as they are. Give a matrix its real shape, or its rows will not line up.
	// Nothing is transposed.
	AllowResize bool
	// Convert loads floats of another type, as [shard.Converted] does.
	Convert bool
}

// Start fills a state from a source, and says what it has done. On several ranks, each calls it for
// its own state, and reads only its own pieces. A flat slice may stand for a tensor of any shape with
// as many elements. A [shard.PerRank] value is missing, since no rank of the source is this one.
//
// It reports every mismatch at once, as [shard.ErrMismatch], before it touches a buffer. That includes
// a prefix that fits no name, a start that would load nothing, and an FP8 tensor that would be converted
// while its scale is left out. After any other error the buffers hold nothing of use.
func Start(ctx context.Context, from shard.Source, state shard.State, opts Options) (Report, error) {
	p, err := newPlan(from.Entries(), state, opts)
	for i := 0; err == nil && i < len(p.loads); i++ {
		err = from.Load(ctx, p.loads[i])
	}
	if err != nil {
		return Report{}, fmt.Errorf("warm start: %w", err)
	}
	return p.report, nil
}

// plan is the loads that make up a start. Their states have the source's names and shapes.
type plan struct {
	Options
	entries  []shard.Entry
	loads    []shard.State
	used     map[string]int // how many values each of the source's names has been given to
	absent   []string       // the names that the source was asked for, and lacks
	report   Report
	problems []error
}

func newPlan(entries []shard.Entry, state shard.State, opts Options) (*plan, error) {
	if err := place.CheckDescribed(state); err != nil {
		return nil, err
	}
	p := &plan{Options: opts, entries: entries, loads: []shard.State{{}}, used: map[string]int{}}
	names := place.SortedNames(state)
	for _, prefix := range slices.Sorted(maps.Keys(opts.Prefixes)) {
		if !slices.ContainsFunc(names, func(name string) bool { return hasPrefix(name, prefix) }) {
			p.mismatch("no name in the state starts with %q; Prefixes maps the state's names to the source's, and the state has %s", prefix, some(names))
		}
	}
	for _, name := range names {
		p.add(name, state[name])
	}
	for i, e := range entries {
		if p.used[e.Name] == 0 && (i == 0 || entries[i-1].Name != e.Name) && !format.IsSideFile(&e) {
			p.report.Unused = append(p.report.Unused, e.Name)
		}
	}
	if len(p.used) == 0 { // This says more than a complaint about each name would.
		p.mismatch("nothing would be loaded: the state asks for %s, and the source has %s", some(p.absent), some(p.report.Unused))
	} else if !opts.AllowMissing {
		for _, name := range p.absent {
			p.mismatch("the source has no %.200q; rename it, or set AllowMissing", name)
		}
	}
	p.checkLoads()
	return p, place.Problems(p.problems)
}

func (p *plan) mismatch(format string, args ...any) {
	p.problems = append(p.problems, fmt.Errorf("%w: %s", shard.ErrMismatch, fmt.Sprintf(format, args...)))
}

// sourceName returns the source's name for a value, and false if the value is to be left alone.
func (o *Options) sourceName(name string) (string, bool) {
	renamed, longest := name, -1
	for prefix, replacement := range o.Prefixes {
		if hasPrefix(name, prefix) && len(prefix) > longest {
			renamed, longest = replacement+name[len(prefix):], len(prefix)
		}
	}
	if o.Rename == nil {
		return renamed, true
	}
	renamed = o.Rename(renamed)
	return renamed, renamed != ""
}

func hasPrefix(name, prefix string) bool {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	rest, ok := strings.CutPrefix(name, prefix)
	return ok && (!inWord(utf8.DecodeLastRuneInString(prefix)) || !inWord(utf8.DecodeRuneInString(rest)))
}

func (p *plan) add(name string, v shard.Value) {
	source, wanted := p.sourceName(name)
	i, found := place.Find(p.entries, source, v.Owner)
	if !wanted || !found {
		p.report.Missing = append(p.report.Missing, name)
		if v.Owner == shard.Self {
			source += " (per-rank)"
		}
		if wanted {
			p.absent = append(p.absent, source)
		}
		return
	}
	p.used[source]++
	e := &p.entries[i]
	v.Check, v.Convert = nil, v.Convert || p.Convert
	fitted, cut, err := fit(v, e, p.AllowResize)
	switch {
	case err != nil:
		p.problems = append(p.problems, fmt.Errorf("%.200q: %w", name, err))
		return
	case cut:
		p.report.Cut = append(p.report.Cut, Cut{Name: name, From: slices.Clone(e.Shape), To: slices.Clone(v.Shape)})
	default:
		p.report.Loaded = append(p.report.Loaded, name)
	}
	// A state has each name once. A source also cannot see which memory a cut tensor shares
	// with others, so none is written while that one is.
	if cut || p.used[source] > 1 {
		p.loads = append(p.loads, shard.State{source: fitted})
	} else {
		p.loads[0][source] = fitted
	}
}

// checkLoads finds what any of the loads would refuse, before the first has written anything.
func (p *plan) checkLoads() {
	var all place.Plan
	for _, state := range p.loads {
		matched, err := place.Match(state, p.entries, shard.Self)
		if err != nil {
			p.problems = append(p.problems, err)
		}
		all.Targets = append(all.Targets, matched.Targets...)
	}
	for _, why := range all.Unscaled(p.entries) {
		p.mismatch("%s", why)
	}
}
