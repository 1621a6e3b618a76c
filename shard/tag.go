package shard

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const (
	tagKey     = "cairn"
	theOptions = "the options are per-rank, bf16, f16, shape=, sharded=, resize and sparse-updates"
)

// taggedField is a field of a struct, with what its tag says. [Of] lists the options.
type taggedField struct {
	value   reflect.Value
	goName  string
	name    string
	perRank bool
	resize  bool
	sparse  bool
	bits    DType
	layout
	uses []string // the fields from which the layout was read
	err  error    // what is wrong with the tag
}

// layout says where a flat slice lies in its tensor.
type layout struct {
	shape   []int // nil if the tag gives none
	sharded bool
	first   int
}

// fieldsOf returns the fields of a struct that are to be kept. It fails if an unexported one is
// out of reach, because it is not from the package home.
func fieldsOf(v reflect.Value, home string) ([]taggedField, error) {
	var fields []taggedField
	var used []string
	for i := range v.NumField() {
		f := v.Type().Field(i)
		tag, tagged := f.Tag.Lookup(tagKey)
		if tag == "-" || f.Name == "_" {
			continue
		}
		if !tagged && !isInReach(f, home) {
			return nil, fmt.Errorf("a %s cannot be kept, since its field %s is unexported and not from the outermost struct's package: "+
				"export or tag that field, or pass the value to shard.Of by itself%s", v.Type(), f.Name, leaveOut)
		}
		t := taggedField{value: field(v, i), goName: f.Name}
		t.err = t.parse(tag, v)
		if !tagged && mentionsKey(f.Tag) {
			t.err = fmt.Errorf("its tag `%s` is malformed: write it as `cairn:\"name,option\"`", f.Tag)
		}
		fields, used = append(fields, t), append(used, t.uses...)
	}
	return slices.DeleteFunc(fields, func(f taggedField) bool { return slices.Contains(used, f.goName) }), nil
}

// isInReach reports whether a field may be kept without a tag. The insides of other packages'
// types, such as files and loggers, are not state, and other goroutines may be changing them.
func isInReach(f reflect.StructField, home string) bool {
	return f.IsExported() || f.PkgPath == home || f.Anonymous && f.Type.Kind() == reflect.Struct
}

// homeOf returns the package of the struct that a type leads to, or "".
func homeOf(t reflect.Type) string {
	t = innermost(t)
	home := t.PkgPath()
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		home = cmp.Or(home, t.Field(i).PkgPath) // An unnamed struct has only this to go by.
	}
	return home
}

// mentionsKey also finds a tag of ours that is malformed.
func mentionsKey(tag reflect.StructTag) bool {
	return strings.Contains(strings.ToLower(string(tag)), tagKey+":")
}

// isLikeAnOption reports whether a name is an option, however that is spelt.
func isLikeAnOption(name string) bool {
	bare := strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '-' || r == '_' || r == ' ' }), "")
	return strings.Contains(name, "=") || slices.Contains([]string{"perrank", "resize", "bf16", "f16", "sharded", "sparseupdates"}, bare)
}

// parse reads the tag of a field of the struct parent.
func (f *taggedField) parse(tag string, parent reflect.Value) error {
	name, options, _ := strings.Cut(tag, ",")
	name = strings.TrimSpace(name)
	if isLikeAnOption(name) {
		f.name = f.goName
		return fmt.Errorf("its tag gives the option %s as its name: put a comma before it, as in `cairn:\",per-rank\"`; %s", name, theOptions)
	}
	f.name = cmp.Or(name, f.goName)
	for option := range strings.FieldsFuncSeq(options, func(r rune) bool { return r == ',' }) {
		if err := f.set(strings.TrimSpace(option), parent); err != nil {
			return fmt.Errorf("its tag has %q: %w", option, err)
		}
	}
	switch {
	case f.sharded && f.shape == nil:
		return errors.New("it is sharded, and its tag does not give the whole tensor's shape, as in shape=Rows*Cols")
	case f.resize && f.shape != nil:
		return errors.New("its tag has both resize and a shape")
	case f.resize && f.sparse:
		return errors.New("its tag has both resize and sparse-updates, which is only for tensors of a fixed size")
	}
	return nil
}

func (f *taggedField) set(option string, parent reflect.Value) (err error) {
	switch key, value, hasValue := strings.Cut(option, "="); {
	case option == "per-rank":
		f.perRank = true
	case option == "sparse-updates":
		f.sparse = true
	case option == "resize":
		f.resize = true
	case option == "bf16" || option == "f16":
		f.bits = DType(strings.ToUpper(option))
	case key == "sharded":
		f.sharded = true
		if !hasValue {
			return errors.New("name the field that has this rank's first row, as in sharded=First")
		}
		f.first, err = f.number(value, parent)
	case key == "shape" && hasValue:
		for term := range strings.SplitSeq(value, "*") {
			n, termErr := f.number(term, parent)
			f.shape, err = append(f.shape, n), cmp.Or(err, termErr)
		}
	default:
		return errors.New(theOptions)
	}
	return err
}

// number returns the value of a literal, or of an integer field of the struct parent.
func (f *taggedField) number(term string, parent reflect.Value) (int, error) {
	term = strings.TrimSpace(term)
	if n, err := strconv.Atoi(term); err == nil {
		return n, nil
	}
	if sibling, ok := parent.Type().FieldByName(term); ok && len(sibling.Index) == 1 {
		f.uses = append(f.uses, term)
		switch v := parent.Field(sibling.Index[0]); {
		case v.CanInt():
			return int(v.Int()), nil
		case v.CanUint():
			return int(v.Uint()), nil
		}
	}
	return 0, fmt.Errorf("%q is neither a number nor an integer field of %s", term, parent.Type())
}
