package shard

import (
	"reflect"
	"slices"
)

// These questions tell the walk what to make of a type.

// isMarshaler reports whether a type has a binary form of its own. One that it gets from an
// embedded field does not count, since that would leave its other fields out.
func isMarshaler(t reflect.Type) bool {
	marshals := func(t reflect.Type) bool { return t.Implements(reflect.TypeFor[Marshaler]()) }
	if !marshals(reflect.PointerTo(t)) {
		return false
	}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if f := t.Field(i); f.Anonymous && (marshals(f.Type) || marshals(reflect.PointerTo(f.Type))) {
			return false
		}
	}
	return true
}

func isNumber(kind reflect.Kind) bool {
	return reflect.Bool <= kind && kind <= reflect.Complex128 && kind != reflect.Uintptr
}

// elementsOf returns the dimensions of nested arrays, and the type of the innermost elements.
func elementsOf(t reflect.Type) (shape []int, element reflect.Type) {
	for ; t.Kind() == reflect.Array; t = t.Elem() {
		shape = append(shape, t.Len())
	}
	return shape, t
}

// isTensor reports whether a type is numbers that lie end to end.
func isTensor(t reflect.Type) bool {
	if t.Kind() != reflect.Slice && t.Kind() != reflect.Array {
		return false
	}
	_, element := elementsOf(t.Elem())
	return isNumber(element.Kind())
}

// canHoldBits is false for a type that holds only numbers other than uint16.
func canHoldBits(t reflect.Type) bool {
	t = innermost(t)
	return !isNumber(t.Kind()) || t.Kind() == reflect.Uint16
}

// deepest bounds a search through types, since one may contain itself.
const deepest = 16

// innermost returns what a type holds beneath its pointers, slices, arrays and maps.
func innermost(t reflect.Type) reflect.Type {
	for range deepest {
		if slices.Contains([]reflect.Kind{reflect.Slice, reflect.Array, reflect.Map, reflect.Pointer}, t.Kind()) {
			t = t.Elem()
		}
	}
	return t
}
