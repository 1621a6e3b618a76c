package format

import (
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Part is what a shard holds of one value. A value with several pieces has
// several parts. An object is laid out as a scalar.
//
// A part whose region is empty holds nothing and only declares the value, so
// that a value which no rank writes is noticed.
type Part struct {
	Name    string
	PerRank bool
	Kind    shard.Kind
	DType   shard.DType
	Shape   []int
	Attrs   map[string]string
	Region  region.Region
}

// Owner returns the owner of the part's value, in the shard of the given rank.
func (p *Part) Owner(rank int) shard.Owner {
	if p.PerRank {
		return shard.Rank(rank)
	}
	return shard.Shared
}

// LayoutEncoder builds a shard's layout section from parts in name order.
type LayoutEncoder struct{ e encoder }

// NewLayoutEncoder returns an encoder with room for about n parts.
func NewLayoutEncoder(n int) *LayoutEncoder { return &LayoutEncoder{e: make(encoder, 0, n*64)} }

// Add appends a part, and keeps no reference to it.
func (l *LayoutEncoder) Add(p *Part) {
	l.e.string(p.Name)
	l.e.bool(p.PerRank)
	l.e.valueType(p.Kind, p.DType)
	l.e.strings(p.Attrs)
	l.e.shape(p.Shape)
	l.e.region(p.Region)
}

// Bytes returns the section.
func (l *LayoutEncoder) Bytes() []byte { return l.e }

// DecodeLayout returns the parts of a layout section, reusing the memory of
// parts.
func DecodeLayout(parts []Part, section []byte) ([]Part, error) {
	d := newDecoder(section)
	for parts = parts[:0]; d.rest != ""; {
		p := Part{Name: d.string(limit.NameBytes), PerRank: d.bool()}
		p.Kind, p.DType = d.valueType()
		p.Attrs = d.strings(limit.Attrs)
		p.Shape = d.shape()
		p.Region = d.region(p.Shape)
		if d.err == nil && p.Kind == shard.KindTensor {
			d.check(p.Region.CheckPacked(p.Shape, p.DType.Bits()))
		}
		d.require(p.Kind == shard.KindTensor || len(p.Shape) == 0, "an object has a shape")
		d.require(len(parts) == 0 || parts[len(parts)-1].Name <= p.Name, "names are out of order")
		d.require(len(parts) < limit.ShardPieces, "it has too many pieces")
		parts = append(parts, p)
	}
	return parts, d.finish()
}

// valueType writes a tensor's dtype, or an object's kind.
func (e *encoder) valueType(kind shard.Kind, dtype shard.DType) {
	if kind == shard.KindTensor {
		e.string(string(dtype))
	} else {
		e.string(string(kind))
	}
}

func (d *decoder) valueType() (shard.Kind, shard.DType) {
	name := d.string(64)
	switch kind := shard.Kind(name); kind {
	case shard.KindJSON, shard.KindBinary, shard.KindStream:
		return kind, ""
	}
	if shard.DType(name).Bits() == 0 {
		d.fail(fmt.Sprintf("%q is not a type", name))
	}
	return shard.KindTensor, shard.DType(name)
}

func (e *encoder) shape(shape []int) {
	e.uint(len(shape))
	e.uints(shape)
}

func (d *decoder) shape() []int {
	shape := d.uints(d.uint(limit.Dimensions), limit.Elements)
	d.check(region.CheckShape(shape))
	return shape
}

func (e *encoder) region(r region.Region) {
	e.uints(r.Offset)
	e.uints(r.Shape)
	e.uint(r.Skip)
	e.uint(r.Count)
}

func (d *decoder) region(shape []int) region.Region {
	r := region.Region{
		Offset: d.uints(len(shape), limit.Elements),
		Shape:  d.uints(len(shape), limit.Elements),
		Skip:   d.uint(limit.Elements),
		Count:  d.uint(limit.Elements),
	}
	if d.err == nil {
		d.check(r.Check(shape))
	}
	return r
}
