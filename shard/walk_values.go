package shard

import (
	"cmp"
	"errors"
	"io"
	"reflect"
	"unsafe"
)

// These turn the places at which the walk ends into values.

// data views count numbers of a kind, from the given address on.
func (n node) data(at unsafe.Pointer, kind reflect.Kind, count int) Data {
	data := memAt(at, dtypeOf(kind), count)
	if n.bits != "" && kind == reflect.Uint16 {
		return data.As(n.bits)
	}
	return data
}

func (w *walker) addTensor(n node, l layout) {
	v := n.value
	if v.Kind() == reflect.Array {
		if n.copied {
			w.refuse(n, errHeldByValue)
			return
		}
		v = v.Slice(0, v.Len())
	}
	inner, element := elementsOf(v.Type().Elem())
	shape := append([]int{v.Len()}, inner...)
	data := n.data(v.UnsafePointer(), element.Kind(), volume(shape))
	if l.shape != nil {
		shape = l.shape
	}
	value := Replicated(data, shape...)
	if l.sharded {
		value = Rows(data, l.first, shape...)
	}
	if l.sharded && n.perRank {
		w.refuse(n, errors.New("it cannot be both sharded and per-rank"))
		return
	}
	where := place{size: data.size}
	if data.size > 0 {
		where.at = v.UnsafePointer()
	}
	w.add(n, value, where)
}

var errHeldByValue = errors.New("a map or an interface holds it by value, so a restore could not change it: hold a pointer there, or use a struct")

// addInPlace adds a small value that a restore writes to the node's own memory.
func (w *walker) addInPlace(n node, v Value) {
	if n.copied {
		w.refuse(n, errHeldByValue)
		return
	}
	at := n.value.Addr().UnsafePointer()
	w.addSmall(n, v, at, at)
}

func (w *walker) addCollection(n node) {
	v := collection(n.value)
	switch {
	case !isRefilled(n.value):
		w.addInPlace(n, v)
	case n.copied && n.value.Kind() == reflect.Map:
		w.addSmall(n, v, n.value.UnsafePointer(), n.value.UnsafePointer())
	case n.copied:
		w.refuse(n, errHeldByValue)
	default:
		w.addSmall(n, v, n.value.Addr().UnsafePointer(), n.value.UnsafePointer())
	}
}

// addSmall adds a value that is compared between the ranks. It is read from one address, and a
// restore writes to the other.
func (w *walker) addSmall(n node, v Value, read, written unsafe.Pointer) {
	v.Compare = true
	if v.Load != nil {
		object := reference{typ: n.value.Type(), at: written}
		w.ties[object] = cmp.Or(w.ties[object], &tie{})
		v.Load = w.ties[object].guard(n.name, v.Load)
	}
	w.add(n, v, place{at: read})
}

// text describes a string by its bytes, since JSON would change those that are not UTF-8.
func text(v reflect.Value) Value {
	return Value{
		Kind: KindBinary,
		Save: func(w io.Writer) error {
			_, err := io.WriteString(w, v.String())
			return err
		},
		Load: func(r io.Reader) error {
			data, err := io.ReadAll(r)
			if err == nil {
				v.SetString(string(data))
			}
			return err
		},
	}
}

func (w *walker) add(n node, v Value, where place) {
	if n.perRank {
		v = PerRank(v)
	}
	if n.sparse {
		v = SparseUpdates(v)
	}
	where.name = n.name
	w.places = append(w.places, where)
	w.state.add(n.name, v)
}

func (w *walker) refuse(n node, why error) { w.add(n, invalid(why), place{}) }
