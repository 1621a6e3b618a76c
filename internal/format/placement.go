package format

import (
	"iter"
	"slices"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format/region"
)

// Placement says which rank holds which piece of a value. Regular layouts fold
// into a few strides, however many ranks there are.
type Placement struct {
	Shape   []int
	strides []stride
	pieces  int
}

// stride is n pieces of one size, each a fixed step on from the last.
type stride struct {
	first      region.Region
	rank, n    int
	rankStep   int
	skipStep   int
	offsetStep []int
}

// Len returns the number of pieces.
func (p *Placement) Len() int { return p.pieces }

// Add records a piece. Ranks come in ascending order. It keeps no reference to r.
func (p *Placement) Add(rank int, r region.Region) {
	p.pieces++
	// A rank may hold a few pieces of a fused weight, each in its own stride.
	recent := p.strides[max(len(p.strides)-8, 0):]
	for i := range recent {
		if s := &recent[i]; s.n > 1 && s.continuesWith(rank, r) {
			s.n++
			return
		}
	}
	// A stride of one piece takes its steps from the second.
	for i := range recent {
		if s := &recent[i]; s.n == 1 && s.rank < rank && s.sameSize(r) {
			s.n = 2
			s.rankStep = rank - s.rank
			s.skipStep = r.Skip - s.first.Skip
			s.offsetStep = slices.Clone(r.Offset)
			for d, at := range s.first.Offset {
				s.offsetStep[d] -= at
			}
			return
		}
	}
	r.Offset, r.Shape = slices.Clone(r.Offset), slices.Clone(r.Shape)
	p.strides = append(p.strides, stride{first: r, rank: rank, n: 1})
}

func (s *stride) sameSize(r region.Region) bool {
	return r.Count == s.first.Count && slices.Equal(r.Shape, s.first.Shape)
}

func (s *stride) continuesWith(rank int, r region.Region) bool {
	ok := rank == s.rank+s.n*s.rankStep && r.Skip == s.first.Skip+s.n*s.skipStep && s.sameSize(r)
	for d, step := range s.offsetStep {
		ok = ok && r.Offset[d] == s.first.Offset[d]+s.n*step
	}
	return ok
}

// piece returns piece i, keeping its offset in scratch.
func (s *stride) piece(i int, scratch []int) (int, region.Region) {
	r := s.first
	if i > 0 {
		r.Skip += i * s.skipStep
		r.Offset = scratch
		for d, step := range s.offsetStep {
			r.Offset[d] = s.first.Offset[d] + i*step
		}
	}
	return s.rank + i*s.rankStep, r
}

// Pieces yields each piece with the rank that holds it. A region's Offset is
// valid only until the next piece is yielded.
func (p *Placement) Pieces() iter.Seq2[int, region.Region] {
	return func(yield func(int, region.Region) bool) {
		var scratch []int
		for i := range p.strides {
			s := &p.strides[i]
			if s.n > 1 && scratch == nil {
				scratch = make([]int, len(p.Shape))
			}
			for k := range s.n {
				if !yield(s.piece(k, scratch)) {
					return
				}
			}
		}
	}
}

// AppendKey appends bytes that are equal exactly for equal placements.
func (p *Placement) AppendKey(key []byte) []byte {
	e := encoder(key)
	e.placement(p)
	return e
}

func (e *encoder) placement(p *Placement) {
	e.shape(p.Shape)
	e.uint(len(p.strides))
	for i := range p.strides {
		s := &p.strides[i]
		e.uint(s.rank)
		e.region(s.first)
		e.uint(s.n)
		if s.n > 1 {
			e.uint(s.rankStep)
			e.int(s.skipStep)
			for _, step := range s.offsetStep {
				e.int(step)
			}
		}
	}
}

func (d *decoder) placement(world int) *Placement {
	p := &Placement{Shape: d.shape()}
	p.strides = make([]stride, d.count(limit.EntryPieces, 4+2*len(p.Shape)))
	for i := 0; i < len(p.strides) && d.err == nil; i++ {
		s := stride{rank: d.uint(world - 1), first: d.region(p.Shape), n: d.uint(world)}
		if s.n > 1 {
			steps := s.n - 1
			s.rankStep = d.uint((world - 1 - s.rank) / steps)
			s.skipStep = d.int(limit.Elements / steps)
			s.offsetStep = d.alloc(len(p.Shape))
			for dim := range s.offsetStep {
				s.offsetStep[dim] = d.int(limit.Elements / steps)
			}
			// If the first and the last lie inside the tensor, all do.
			_, last := s.piece(steps, d.alloc(len(p.Shape)))
			if d.err == nil {
				d.check(last.Check(p.Shape))
			}
		}
		p.strides[i] = s
		p.pieces += s.n
	}
	d.require(p.pieces <= limit.EntryPieces, "a tensor has too many pieces")
	return p
}
