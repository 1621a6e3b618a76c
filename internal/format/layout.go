package format

import (
	"fmt"
	"strings"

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
	Name string
	*Form
}

// Form is all of a part but its name. A large state has many parts of few forms, so decoded
// parts share theirs, and nobody may change one.
type Form struct {
	PerRank bool
	Kind    shard.Kind
	DType   shard.DType
	Shape   []int
	Attrs   map[string]string
	Region  region.Region
}

// Owner returns the owner of the part's value, in the shard of the given rank.
func (f *Form) Owner(rank int) shard.Owner {
	if f.PerRank {
		return shard.Rank(rank)
	}
	return shard.Shared
}

// LayoutEncoder builds a shard's layout section from parts in name order.
type LayoutEncoder struct{ e encoder }

// NewLayoutEncoder returns an encoder with room for about n parts.
func NewLayoutEncoder(n int) *LayoutEncoder { return &LayoutEncoder{e: make(encoder, 0, n*64)} }

// Add appends a part, and keeps no reference to it.
func (l *LayoutEncoder) Add(p Part) {
	l.e.string(p.Name)
	l.e.bool(p.PerRank)
	l.e.valueType(p.Kind, p.DType)
	l.e.strings(p.Attrs)
	l.e.shape(p.Shape)
	l.e.region(p.Region)
}

// Bytes returns the section.
func (l *LayoutEncoder) Bytes() []byte { return l.e }

// DecodeLayout returns the parts of a layout section, reusing the memory of parts. Their names
// share the section's memory, which must not change afterwards.
func DecodeLayout(parts []Part, section []byte) ([]Part, error) {
	d := newSharingDecoder(section)
	var forms recentForms
	for parts = parts[:0]; d.rest != ""; {
		name := d.string(limit.NameBytes)
		d.require(len(parts) == 0 || parts[len(parts)-1].Name <= name, "names are out of order")
		d.require(len(parts) < limit.ShardPieces, "it has too many pieces")
		parts = append(parts, Part{name, forms.decode(d)})
	}
	return parts, d.finish()
}

// recentForms has the last few distinct forms of a layout, the latest first.
type recentForms [16]struct {
	encoded string
	form    *Form
}

// decode reads a form, or steps over one that it has seen. No encoding is the start of another.
func (r *recentForms) decode(d *decoder) *Form {
	i := 0
	for i < len(r)-1 && r[i].form != nil && !strings.HasPrefix(d.rest, r[i].encoded) {
		i++
	}
	entry := r[i]
	if entry.form != nil && strings.HasPrefix(d.rest, entry.encoded) {
		d.take(len(entry.encoded))
	} else {
		before := d.rest
		entry.form = d.form()
		entry.encoded = before[:len(before)-len(d.rest)]
	}
	copy(r[1:i+1], r[:i])
	r[0] = entry
	return entry.form
}

func (d *decoder) form() *Form {
	f := &Form{PerRank: d.bool()}
	kind, dtype := d.valueType()
	// A form may outlive the section, and should not keep it alive.
	f.Kind, f.DType = shard.Kind(strings.Clone(string(kind))), shard.DType(strings.Clone(string(dtype)))
	f.Attrs = d.strings(limit.Attrs)
	f.Shape = d.shape()
	f.Region = d.region(f.Shape)
	if d.err == nil && f.Kind == shard.KindTensor {
		d.check(f.Region.CheckPacked(f.Shape, f.DType.Bits()))
	}
	d.require(f.Kind == shard.KindTensor || len(f.Shape) == 0, "an object has a shape")
	return f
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
