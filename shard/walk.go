package shard

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"unsafe"
)

// walker builds the state for [Of].
type walker struct {
	state  State
	places []place            // in the order of the walk, which is always the same
	path   map[reference]bool // what the walk is now inside
	ties   map[reference]*tie
	steps  int    // how many references it has followed
	home   string // the package whose unexported fields are kept
}

// reference identifies what a pointer, a map or a slice leads to.
type reference struct {
	typ reflect.Type
	at  unsafe.Pointer
	len int
}

// node is one Go value on the way down, with what it has inherited.
type node struct {
	value reflect.Value // addressable
	name  string
	// copied says that value is a copy of a map's element or of an interface's content. What it
	// points to can be restored, but it cannot.
	copied  bool
	perRank bool
	sparse  bool
	bits    DType // that a []uint16 holds, if it has been said
}

// child returns the node of something that n holds.
func (n node) child(key string, v reflect.Value) node {
	n.value, n.name = v, joinNames(n.name, key)
	return n
}

// target returns the node of memory that n points to.
func (n node) target(v reflect.Value) node {
	n.value, n.copied = v, false
	return n
}

// copyOf returns the node of a value that has no address.
func (n node) copyOf(v reflect.Value) node {
	n.value, n.copied = addressable(v), true
	return n
}

// addressable returns a copy of v that has an address.
func addressable(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}

func joinNames(parent, child string) string {
	if parent == "" || child == "" {
		return parent + child
	}
	return parent + "." + child
}

func (w *walker) walk(n node) {
	v, t := n.value, n.value.Type()
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Value]():
		w.add(n, v.Interface().(Value), place{})
	case t == reflect.TypeFor[sync.Mutex]() || t == reflect.TypeFor[sync.RWMutex]():
	case isMarshaler(t):
		w.addInPlace(n, Binary(v.Addr().Interface().(Marshaler)))
	case isNumber(kind):
		w.addInPlace(n, Replicated(n.data(v.Addr().UnsafePointer(), kind, 1)))
	case kind == reflect.String:
		w.addInPlace(n, text(v))
	case isTensor(t):
		w.addTensor(n, layout{})
	case kind == reflect.Struct:
		w.walkStruct(n)
	case kind == reflect.Interface:
		if !v.IsNil() {
			w.walk(n.copyOf(v.Elem()))
		}
	case kind == reflect.Array:
		w.walkElements(n)
	case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
		w.follow(n)
	default:
		w.refuse(n, fmt.Errorf("a %s cannot be kept%s", t, leaveOut))
	}
}

const leaveOut = "; to leave it out, tag its field `cairn:\"-\"`"

// follow walks what a pointer, a slice or a map leads to, unless the walk is inside that already.
func (w *walker) follow(n node) {
	v := n.value
	ref := reference{typ: v.Type(), at: v.UnsafePointer()}
	if v.Kind() == reflect.Slice {
		ref.len = v.Len()
	}
	if w.path[ref] {
		return
	}
	w.path[ref] = true
	defer delete(w.path, ref)
	// Pointers that part and meet again, as in a graph of gradients, multiply the paths.
	const mostSteps, longestName = 1 << 20, 4096
	w.steps++
	switch {
	case w.steps > mostSteps+1:
	case w.steps > mostSteps || len(n.name) > longestName:
		w.refuse(n, errors.New("the pointers that lead here have too many paths, or too long a one"+leaveOut))
	case v.Kind() != reflect.Pointer && isCollection(v.Type(), w.home, false):
		w.addCollection(n)
	case v.IsNil():
	case v.Kind() == reflect.Pointer:
		w.walk(n.target(v.Elem()))
	case v.Kind() == reflect.Slice:
		w.walkElements(n.target(v))
	default:
		w.walkMap(n)
	}
}

func (w *walker) walkElements(n node) {
	for i := range n.value.Len() {
		w.walk(n.child(strconv.Itoa(i), n.value.Index(i)))
	}
}

func (w *walker) walkMap(n node) {
	var elements []node
	for key, value := range n.value.Seq2() {
		var name string
		switch {
		case key.Kind() == reflect.String:
			name = key.String()
		case key.CanInt():
			name = strconv.FormatInt(key.Int(), 10)
		case key.CanUint():
			name = strconv.FormatUint(key.Uint(), 10)
		default:
			w.refuse(n, fmt.Errorf("a key of type %s cannot name a value: key the map by strings or integers", key.Type()))
			return
		}
		elements = append(elements, n.child(name, value).copyOf(value))
	}
	slices.SortFunc(elements, func(a, b node) int { return cmp.Compare(a.name, b.name) })
	for _, e := range elements {
		w.walk(e)
	}
}

func (w *walker) walkStruct(n node) {
	t := n.value.Type()
	if t == reflect.TypeFor[rand.Rand]() && t.NumField() == 1 { // All its state is in its Source.
		w.walk(n.child("", field(n.value, 0)))
		return
	}
	if t.PkgPath() == "math/rand" {
		w.refuse(n, errors.New("a generator of math/rand has no binary form: use one of math/rand/v2"))
		return
	}
	fields, err := fieldsOf(n.value, w.home)
	if err != nil {
		w.refuse(n, err)
		return
	}
	for _, f := range fields {
		w.walkField(n.child(f.name, f.value), f)
	}
}

func (w *walker) walkField(n node, f taggedField) {
	n.perRank, n.sparse, n.bits = n.perRank || f.perRank, n.sparse || f.sparse, cmp.Or(f.bits, n.bits)
	switch t := n.value.Type(); {
	case f.err != nil:
		w.refuse(n, f.err)
	case f.bits != "" && !canHoldBits(t):
		w.refuse(n, fmt.Errorf("its tag says that a []uint16 holds %s bits, and does not convert a %s", f.bits, t))
	case f.resize && !isCollection(t, w.home, true):
		w.refuse(n, fmt.Errorf("resize is for a slice or a map of numbers and strings, and this is a %s", t))
	case f.resize:
		w.addCollection(n)
	case f.shape != nil && !isTensor(t):
		w.refuse(n, fmt.Errorf("a shape is for a slice or an array of numbers, and this is a %s", t))
	case f.shape != nil:
		w.addTensor(n, f.layout)
	default:
		w.walk(n)
	}
}

// field returns a field of an addressable struct, in a form that can be set even if it is unexported.
func field(v reflect.Value, i int) reflect.Value {
	f := v.Field(i)
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}
