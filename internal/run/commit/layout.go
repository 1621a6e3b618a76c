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
	m := merger{byName: map[entryKey]*merged{}}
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
			parts, err = format.DecodeLayout(parts, sections[i])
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

// merged is one entry, with the pieces of it that have been seen so far.
type merged struct {
	shard.Entry
	placement format.Placement
	rank      int  // the first rank that named it
	reported  bool // whether it has a problem already
}

// merger takes in the ranks' layouts one by one, and collects the problems in them.
type merger struct {
	byName   map[entryKey]*merged
	all      []*merged
	problems []error
}

// complain records a problem, unless the entry has one already.
func (m *merger) complain(e *merged, why string) {
	if !e.reported {
		e.reported = true
		m.problems = append(m.problems, fmt.Errorf("%.200q %s", e.Name, why))
	}
}

func (m *merger) add(rank int, parts []format.Part) {
	for i := range parts {
		p := &parts[i]
		e := m.byName[entryKey{p.Name, p.Owner(rank)}]
		if e == nil {
			// The part points into the section, which would be kept alive without the clones.
			e = &merged{rank: rank, Entry: shard.Entry{
				Name: strings.Clone(p.Name), Owner: p.Owner(rank), Kind: shard.Kind(strings.Clone(string(p.Kind))),
				DType: shard.DType(strings.Clone(string(p.DType))), Shape: slices.Clone(p.Shape), Attrs: p.Attrs,
			}}
			e.placement.Shape = e.Shape
			m.byName[entryKey{e.Name, e.Owner}] = e
			m.all = append(m.all, e)
		}
		switch {
		case p.Kind != e.Kind || p.DType != e.DType || !slices.Equal(p.Shape, e.Shape):
			m.complain(e, fmt.Sprintf("is %s %s%v on rank %d and %s %s%v on rank %d", e.Kind, e.DType, e.Shape, e.rank, p.Kind, p.DType, p.Shape, rank))
		case !maps.Equal(p.Attrs, e.Attrs):
			m.complain(e, fmt.Sprintf("has different attributes on ranks %d and %d", e.rank, rank))
		case e.placement.Len() == limit.EntryPieces:
			m.complain(e, fmt.Sprintf("is over the limit of %d pieces", limit.EntryPieces))
		case p.Region.Count > 0:
			e.placement.Add(rank, p.Region)
		}
	}
}

// finish sorts the entries, and checks that the pieces of each cover it exactly once.
// Entries that are divided in the same way share one placement and one check.
func (m *merger) finish() *layout {
	slices.SortFunc(m.all, func(a, b *merged) int { return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.Owner, b.Owner)) })
	type checked struct {
		placement *format.Placement
		flaw      string
	}
	distinct := map[string]checked{}
	l := &layout{entries: make([]shard.Entry, len(m.all)), placements: make([]*format.Placement, len(m.all))}
	var key []byte
	for i, e := range m.all {
		key = e.placement.AppendKey(key[:0])
		c, ok := distinct[string(key)]
		if !ok {
			c = checked{&e.placement, findFlaw(&e.placement)}
			distinct[string(key)] = c
		}
		switch {
		case i > 0 && m.all[i-1].Name == e.Name && m.all[i-1].Owner == shard.Shared:
			m.complain(e, fmt.Sprintf("is shared on rank %d and per-rank on rank %d", m.all[i-1].rank, e.rank))
		case c.flaw != "" && e.Kind != shard.KindTensor:
			m.complain(e, fmt.Sprintf("is in the state of rank %d but not of rank 0, which saves shared objects: use shard.PerRank", e.rank))
		case c.flaw != "":
			m.complain(e, c.flaw)
		}
		l.entries[i] = e.Entry
		l.placements[i] = c.placement
	}
	return l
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
