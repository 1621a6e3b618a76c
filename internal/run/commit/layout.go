package commit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/internal/store/object"
	"github.com/cairnckpt/cairn/shard"
)

// layout is the layouts of all ranks, merged and checked. A rank's layout says which pieces
// of which values its shard holds.
type layout struct {
	sums       []format.Sum // the checksum of each rank's layout
	entries    []shard.Entry
	placements []*format.Placement
}

// describes reports whether l, which may be nil, was merged from the same layouts.
func (l *layout) describes(shards []storedShard) bool {
	return l != nil && slices.EqualFunc(l.sums, shards, func(sum format.Sum, s storedShard) bool { return sum == s.LayoutSum() })
}

// mergeLayouts merges the shards' layouts, and refuses them if they do not fit together. It
// reads a few at a time and keeps none, so memory does not grow with ranks times tensors.
func mergeLayouts(ctx context.Context, shards []storedShard) (*layout, error) {
	m := merger{byName: map[entryKey]int{}}
	var sums []format.Sum
	var parts []format.Part
	for window := range slices.Chunk(shards, object.Parallel) {
		sections := make([][]byte, len(window))
		var g errgroup.Group
		for i, s := range window {
			g.Go(func() (err error) {
				// A reader keeps the bytes that it has fetched, so a copy of it fetches these.
				reader := *s.ShardReader
				sections[i], err = reader.Layout()
				return err
			})
		}
		if err := cmp.Or(g.Wait(), context.Cause(ctx)); err != nil {
			return nil, err
		}
		for i, s := range window {
			var err error
			parts, err = format.DecodeLayout(slices.Grow(parts[:0], s.LikelyParts()), sections[i])
			if err != nil {
				return nil, object.ReadError(s.ID, s.Shard(s.Rank), err)
			}
			m.add(s.Rank, parts)
			sums = append(sums, s.LayoutSum())
		}
	}
	l := m.finish()
	if err := place.Problems(m.problems); err != nil {
		return nil, refuse(err)
	}
	l.sums = sums
	return l, nil
}

type entryKey struct {
	name  string
	owner shard.Owner
}

// merged is one entry, with the pieces of it that have been seen so far. There may be millions,
// and most may have one piece, so it is small.
type merged struct {
	entryKey
	*format.Form                   // as the first rank that named it has it
	placement    *format.Placement // nil while Form has the only piece, or there is none
	rank         int32             // that first rank
	reported     bool              // whether it has a problem already
}

// pieces returns the entry's placement, which it makes if need be.
func (e *merged) pieces() *format.Placement {
	if e.placement == nil {
		e.placement = &format.Placement{Shape: e.Shape}
		if e.Region.Count > 0 {
			e.placement.Add(int(e.rank), e.Region)
		}
	}
	return e.placement
}

// merger takes in the ranks' layouts one by one, and collects the problems in them.
type merger struct {
	all      []merged
	byName   map[entryKey]int // has the positions of the entries that earlier ranks have named
	indexed  int              // how many those are
	problems []error
}

// complain records a problem, unless the entry has one already.
func (m *merger) complain(e *merged, why string) {
	if !e.reported {
		e.reported = true
		m.problems = append(m.problems, fmt.Errorf("%.200q %s", e.name, why))
	}
}

func (m *merger) add(rank int, parts []format.Part) {
	for ; m.indexed < len(m.all); m.indexed++ {
		m.byName[m.all[m.indexed].entryKey] = m.indexed
	}
	if m.all == nil {
		m.all = make([]merged, 0, len(parts))
	}
	for _, p := range parts {
		key := entryKey{p.Name, p.Owner(rank)}
		i, known := m.byName[key]
		if last := len(m.all) - 1; last >= 0 && m.all[last].entryKey == key { // A rank's pieces of one value are neighbours.
			i, known = last, true
		}
		if known {
			m.addPiece(&m.all[i], rank, p.Form)
			continue
		}
		key.name = strings.Clone(key.name) // It would keep the rank's whole section alive.
		m.all = append(m.all, merged{entryKey: key, Form: p.Form, rank: int32(rank)})
	}
}

func (m *merger) addPiece(e *merged, rank int, p *format.Form) {
	switch {
	case p.Kind != e.Kind || p.DType != e.DType || !slices.Equal(p.Shape, e.Shape):
		m.complain(e, fmt.Sprintf("is %s %s%v on rank %d and %s %s%v on rank %d", e.Kind, e.DType, e.Shape, e.rank, p.Kind, p.DType, p.Shape, rank))
	case !maps.Equal(p.Attrs, e.Attrs):
		m.complain(e, fmt.Sprintf("has different attributes on ranks %d and %d", e.rank, rank))
	case p.Region.Count == 0:
	case e.placement != nil && e.placement.Len() == limit.EntryPieces:
		m.complain(e, fmt.Sprintf("is over the limit of %d pieces", limit.EntryPieces))
	default:
		e.pieces().Add(rank, p.Region)
	}
}

// finish sorts the entries, and checks that the pieces of each cover it exactly once.
func (m *merger) finish() *layout {
	slices.SortFunc(m.all, func(a, b merged) int { return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.owner, b.owner)) })
	l := &layout{entries: make([]shard.Entry, len(m.all)), placements: make([]*format.Placement, len(m.all))}
	placements := checker{byKey: map[string]checked{}, byForm: map[*format.Form]checked{}}
	for i := range m.all {
		e := &m.all[i]
		c := placements.check(e)
		switch {
		case i > 0 && m.all[i-1].name == e.name && m.all[i-1].owner == shard.Shared:
			m.complain(e, fmt.Sprintf("is shared on rank %d and per-rank on rank %d", m.all[i-1].rank, e.rank))
		case c.flaw != "" && e.Kind != shard.KindTensor:
			m.complain(e, fmt.Sprintf("is in the state of rank %d but not of rank 0, which saves shared objects: use shard.PerRank", e.rank))
		case c.flaw != "":
			m.complain(e, c.flaw)
		}
		l.entries[i] = shard.Entry{Name: e.name, Owner: e.owner, Kind: e.Kind, DType: e.DType, Shape: c.placement.Shape, Attrs: e.Attrs}
		l.placements[i] = c.placement
	}
	return l
}

// checker has entries that are divided in the same way share one placement and one check.
type checker struct {
	byKey  map[string]checked
	byForm map[*format.Form]checked // for entries of one piece; no two ranks have the same pointer
	key    []byte
}

type checked struct {
	placement *format.Placement
	flaw      string
}

func (k *checker) check(e *merged) checked {
	onePiece := e.placement == nil
	if c, ok := k.byForm[e.Form]; ok && onePiece {
		return c
	}
	k.key = e.pieces().AppendKey(k.key[:0])
	c, ok := k.byKey[string(k.key)]
	if !ok {
		c = checked{e.pieces(), findFlaw(e.pieces())}
		k.byKey[string(k.key)] = c
	}
	if onePiece {
		k.byForm[e.Form] = c
	}
	return c
}

// findFlaw describes a gap or an overlap among the pieces. It returns "" if there is none.
func findFlaw(p *format.Placement) string {
	ranks, regions := make([]int, 0, p.Len()), make([]region.Region, 0, p.Len())
	offsets := make([]int, 0, p.Len()*len(p.Shape))
	for rank, r := range p.Pieces() {
		// The iterator uses r.Offset again for the next piece.
		offsets = append(offsets, r.Offset...)
		r.Offset = offsets[len(offsets)-len(p.Shape):]
		ranks = append(ranks, rank)
		regions = append(regions, r)
	}
	flaw := region.FindFlaw(p.Shape, regions)
	switch {
	case flaw == nil:
		return ""
	case len(flaw.Holders) == 0:
		return fmt.Sprintf("of shape %v has a gap: no rank saved element %v", p.Shape, flaw.At)
	}
	return fmt.Sprintf("of shape %v has an overlap: ranks %d and %d both saved element %v; set Replicas if they hold copies",
		p.Shape, ranks[flaw.Holders[0]], ranks[flaw.Holders[len(flaw.Holders)-1]], flaw.At)
}
