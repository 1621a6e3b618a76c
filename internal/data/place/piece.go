// Package place checks a caller's state, matches it with stored entries, and puts stored
// elements where the state wants them. Every [shard.Source] loads through it, so all of them
// reshard, convert and report mistakes alike.
//
// [Match] makes a [Target] of each buffer that is to be filled. [Passes] orders the targets,
// in case some are tied, which means that they share memory. The reader then gives each
// target the stored regions that overlap it.
package place

import (
	"errors"
	"fmt"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// Invalid returns a [shard.ErrInvalid] about one value.
func Invalid(name string, cause error) error {
	return fmt.Errorf("%w: %.200q: %w", shard.ErrInvalid, name, cause)
}

// CheckValue checks what all of a value's pieces have in common.
func CheckValue(name string, v *shard.Value) error {
	if len(name) > limit.NameBytes {
		return fmt.Errorf("the name is over the limit of %d bytes", limit.NameBytes)
	}
	if v.Check != nil {
		if err := v.Check(); err != nil {
			return err
		}
	}
	switch v.Kind {
	case shard.KindTensor:
		return region.CheckShape(v.Shape)
	case shard.KindJSON, shard.KindBinary, shard.KindStream:
		return nil
	}
	return errors.New("it is neither a tensor nor an object: build values with the functions of package shard")
}

// CheckDescribed reports the values that their own constructors found invalid, such as a field
// that [shard.Of] cannot keep.
func CheckDescribed(state shard.State) error {
	var problems []error
	for _, name := range SortedNames(state) {
		if v := state[name]; v.Check != nil {
			if err := CheckValue(name, &v); err != nil {
				problems = append(problems, Invalid(name, err))
			}
		}
	}
	return Problems(problems)
}

// Region checks piece i of a tensor that passes CheckValue, and returns where it
// lies. The result shares the value's slices.
func Region(v *shard.Value, i int) (region.Region, error) {
	p := &v.Pieces[i]
	dtype := p.Data.DType()
	r := region.Region{Offset: p.Offset, Shape: p.Shape, Skip: p.Skip, Count: dtype.Len(p.Data.Size())}
	if r.Offset == nil {
		r.Offset = make([]int, len(v.Shape))
	}
	if r.Shape == nil {
		r.Shape = v.Shape
	}
	switch {
	case dtype.Bits() == 0:
		return r, fmt.Errorf("a piece has the unknown element type %q: make its Data with shard.Mem or shard.Device", dtype)
	case dtype != v.Pieces[0].Data.DType():
		return r, fmt.Errorf("it has pieces of both %s and %s", v.Pieces[0].Data.DType(), dtype)
	case p.Data.Size() < 0 || dtype.Size(r.Count) != p.Data.Size():
		return r, fmt.Errorf("%d bytes are not a whole number of %s elements", p.Data.Size(), dtype)
	case !p.Flat && p.Skip != 0:
		return r, errors.New("a piece has a Skip but is not Flat")
	case !p.Flat && r.Count != region.Volume(r.Shape):
		return r, fmt.Errorf("a piece of shape %v has %d %s elements, not %d", r.Shape, r.Count, dtype, region.Volume(r.Shape))
	}
	if err := r.Check(v.Shape); err != nil {
		return r, err
	}
	return r, r.CheckPacked(v.Shape, dtype.Bits())
}

// Problems joins errors, and shows no more of them than a person will read.
func Problems(errs []error) error {
	const shown = 100
	if len(errs) > shown {
		errs = append(errs[:shown:shown], fmt.Errorf("and %d more", len(errs)-shown))
	}
	return errors.Join(errs...)
}

// SomeNames quotes the first few names for a message, and counts the rest.
func SomeNames(names []string, shown int) string {
	if len(names) > shown {
		return fmt.Sprintf("%.200q and %d more", names[:shown], len(names)-shown)
	}
	return fmt.Sprintf("%.200q", names)
}

// Warner gives the writer or the reader of an object the method Warn, as [shard.Value] describes.
type Warner struct {
	Name string               // of the value
	Tell func(message string) // optional
}

// Warn passes on what the object cannot keep.
func (w Warner) Warn(message string) {
	if w.Tell != nil {
		w.Tell(fmt.Sprintf("%.200q: %s", w.Name, message))
	}
}
