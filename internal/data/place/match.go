package place

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Plan says which entry fills each part of a state.
type Plan struct {
	Targets []Target // in entry order; none is empty
	Objects []Object // in entry order
}

// Object is a value that is not a tensor, and the entry to load it from.
type Object struct {
	Entry int
	Value shard.Value
}

// Match pairs a state with entries, which are sorted by name and owner, or reports all that
// is wrong. The argument self is the rank that [shard.Self] stands for, or is [shard.Self] if
// no rank does, as after a change of world size. Match touches no buffer.
func Match(state shard.State, entries []shard.Entry, self shard.Owner) (Plan, error) {
	m := matcher{entries: entries, self: self, plan: Plan{Targets: make([]Target, 0, len(state))}}
	// For a state that wants many of the entries, walking them is faster than sorting its names.
	matched := 0
	if len(state) > len(entries)/8 {
		matched = m.walk(state)
	}
	// Otherwise, or if a value was not found, start again and look each one up.
	if matched < len(state) {
		m.plan = Plan{Targets: m.plan.Targets[:0]}
		m.problems = nil
		for _, name := range SortedNames(state) {
			v := state[name]
			m.search(name, &v)
		}
	}
	return m.plan, Problems(m.problems)
}

// SortedNames returns a state's names in order.
func SortedNames(state shard.State) []string {
	names := slices.AppendSeq(make([]string, 0, len(state)), maps.Keys(state))
	slices.Sort(names)
	return names
}

// Find returns the position of an entry among sorted entries, or where it
// would be.
func Find(entries []shard.Entry, name string, owner shard.Owner) (int, bool) {
	return slices.BinarySearchFunc(entries, name, func(e shard.Entry, name string) int {
		return cmp.Or(strings.Compare(e.Name, name), cmp.Compare(e.Owner, owner))
	})
}

type matcher struct {
	entries  []shard.Entry
	self     shard.Owner
	plan     Plan
	problems []error
}

func (m *matcher) owner(v *shard.Value) shard.Owner {
	if v.Owner == shard.Self {
		return m.self
	}
	return v.Owner
}

func (m *matcher) mismatch(name, why string) {
	m.problems = append(m.problems, fmt.Errorf("%w: %.200q: %s", shard.ErrMismatch, name, why))
}

// walk adds the values that the entries name, and returns how many those are. Each lookup in a
// large map waits for memory several times, so it makes them on two cores, ahead of their use.
func (m *matcher) walk(state shard.State) (matched int) {
	const ahead = 2048
	values, found := make([]shard.Value, min(ahead, len(m.entries))), make([]bool, ahead)
	for first := 0; first < len(m.entries); first += ahead {
		entries := m.entries[first:min(first+ahead, len(m.entries))]
		lookUp := func(from, to int) {
			for i := from; i < to; i++ {
				values[i], found[i] = state[entries[i].Name]
			}
		}
		var other sync.WaitGroup
		other.Go(func() { lookUp(0, len(entries)/2) })
		lookUp(len(entries)/2, len(entries))
		other.Wait()
		for i := range entries {
			if found[i] && m.owner(&values[i]) == entries[i].Owner {
				m.add(first+i, &values[i])
				matched++
			}
		}
	}
	return matched
}

// search adds a value to the plan, or explains why no entry fits it.
func (m *matcher) search(name string, v *shard.Value) {
	owner := m.owner(v)
	if i, ok := Find(m.entries, name, owner); ok {
		m.add(i, v)
		return
	}
	if err := CheckDescribed(shard.State{name: *v}); err != nil {
		m.problems = append(m.problems, err)
		return
	}
	rank, _ := owner.Rank()
	switch i, _ := Find(m.entries, name, shard.Shared); {
	case i == len(m.entries) || m.entries[i].Name != name:
		m.mismatch(name, "no value of this name was saved")
	case m.entries[i].Owner == shard.Shared:
		m.mismatch(name, "it was saved as shared by all ranks, and is asked for as one rank's")
	case owner == shard.Shared:
		m.mismatch(name, "it was saved per rank: ask for it with shard.PerRank or shard.FromRank")
	case owner == shard.Self:
		m.mismatch(name, "it was saved per rank, on another world size: choose a rank with shard.FromRank")
	case rank < 0:
		m.mismatch(name, "it is asked for from a negative rank")
	default:
		m.mismatch(name, fmt.Sprintf("it was saved per rank, but not by rank %d", rank))
	}
}

// add checks a value against entry i, and adds it to the plan.
func (m *matcher) add(i int, v *shard.Value) {
	e := &m.entries[i]
	isObject := v.Kind != shard.KindTensor
	switch err := CheckValue(e.Name, v); {
	case err != nil:
		m.problems = append(m.problems, Invalid(e.Name, err))
	case v.Kind != e.Kind && (v.Kind != shard.KindStream || e.Kind == shard.KindTensor):
		m.mismatch(e.Name, fmt.Sprintf("saved as %s, asked for as %s", e.Kind, v.Kind))
	case isObject && v.Load == nil:
		m.problems = append(m.problems, Invalid(e.Name, errors.New("it has nothing to load into")))
	case isObject:
		m.plan.Objects = append(m.plan.Objects, Object{Entry: i, Value: *v})
	default:
		m.addTensor(i, v)
	}
}

func (m *matcher) addTensor(i int, v *shard.Value) {
	e := &m.entries[i]
	dtype := e.DType
	for p := range v.Pieces {
		r, err := Region(v, p)
		if err != nil {
			m.problems = append(m.problems, Invalid(e.Name, err))
			return
		}
		piece := &v.Pieces[p]
		dtype = piece.Data.DType()
		if r.Count > 0 {
			replicated := v.Owner == shard.Shared && (piece.Replicas > 1 || piece.Replicas == shard.AllRanks)
			m.plan.Targets = append(m.plan.Targets, Target{Entry: i, Region: r, Replicated: replicated, data: piece.Data, from: e.DType})
		}
	}
	convertible := IsFloat(dtype) && IsFloat(e.DType)
	if slices.Equal(v.Shape, e.Shape) && (dtype == e.DType || convertible && v.Convert) {
		return
	}
	why := fmt.Sprintf("saved as %s%v, asked for as %s%v", e.DType, e.Shape, dtype, v.Shape)
	if dtype != e.DType && convertible && !v.Convert {
		why += "; shard.Converted allows the change of type"
	}
	switch {
	case slices.Equal(v.Shape, e.Shape):
	case region.Volume(v.Shape) == 0:
		why += "; allocate it before restoring, or tag a list that grows `cairn:\",resize\"`"
	case len(v.Shape) == len(e.Shape):
		why += "; warm.Start can load the part that both have"
	}
	m.mismatch(e.Name, why)
}
