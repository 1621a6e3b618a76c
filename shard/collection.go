package shard

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// A collection is a slice or a map that [Of] keeps as one binary value, so that a restore can set
// its length and its keys. docs/format.md has the encoding. Neither JSON nor gob would do: the one
// changes NaN and strings that are not UTF-8, and the other gives equal maps different bytes.

// isCollection reports whether a slice or a map can be kept as one value. Unless it is to be
// resized, it must hold nothing that could be a tensor.
func isCollection(t reflect.Type, home string, resize bool) bool {
	var plain func(t reflect.Type, depth int) bool
	plain = func(t reflect.Type, depth int) bool {
		switch kind := t.Kind(); {
		case depth > deepest || isMarshaler(t) || isTensor(t) && !resize:
			return false
		case kind == reflect.Slice || kind == reflect.Array:
			return t.Elem().Size() > 0 && plain(t.Elem(), depth+1)
		case kind == reflect.Map:
			return t.Key().Size() > 0 && plain(t.Key(), depth+1) && plain(t.Elem(), depth+1)
		case kind == reflect.Struct:
			for f := range t.Fields() {
				if !isInReach(f, home) || mentionsKey(f.Tag) || !plain(f.Type, depth+1) {
					return false
				}
			}
			return true
		default:
			return isNumber(kind) || kind == reflect.String
		}
	}
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && plain(t, 0)
}

// collection describes an addressable value whose type passes isCollection.
func collection(v reflect.Value) Value {
	want := signature(v.Type())
	return Value{
		Kind: KindBinary,
		Save: func(w io.Writer) error {
			_, err := w.Write(appendValue([]byte(want+"\n"), v))
			return err
		},
		Load: func(r io.Reader) error {
			data, err := io.ReadAll(r)
			if err != nil {
				return err
			}
			saved, body, _ := bytes.Cut(data, []byte("\n"))
			fresh, d := reflect.New(v.Type()).Elem(), decoder{rest: body}
			if string(saved) == want {
				d.value(fresh)
			}
			if string(saved) != want || d.short || len(d.rest) > 0 {
				return fmt.Errorf("%w: saved as %.200q, asked for as %q", ErrMismatch, saved, want)
			}
			replace(v, fresh)
			return nil
		},
	}
}

// isRefilled reports whether a restore fills a collection where it is, if it fits. Others may hold
// the same map, or point at the structs in a slice.
func isRefilled(v reflect.Value) bool {
	if v.Kind() == reflect.Map {
		return !v.IsNil()
	}
	return v.Len() > 0 && v.Type().Elem().Kind() == reflect.Struct
}

func replace(v, with reflect.Value) {
	switch {
	case isRefilled(v) && v.Kind() == reflect.Map:
		v.Clear()
		for key, value := range with.Seq2() {
			v.SetMapIndex(key, value)
		}
	case isRefilled(v) && v.Len() == with.Len():
		reflect.Copy(v, with)
	default:
		v.Set(with)
	}
}

// signature spells a type without the names of types, which may change while the bytes do not.
func signature(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return "[]" + signature(t.Elem())
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), signature(t.Elem()))
	case reflect.Map:
		return fmt.Sprintf("map[%s]%s", signature(t.Key()), signature(t.Elem()))
	case reflect.Struct:
		var fields []string
		for f := range t.Fields() {
			fields = append(fields, f.Name+" "+signature(f.Type))
		}
		return "{" + strings.Join(fields, ",") + "}"
	case reflect.String:
		return "string"
	}
	return string(dtypeOf(t.Kind()))
}

// memoryOf returns the bytes of an addressable number.
func memoryOf(v reflect.Value) []byte {
	return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size())
}

// appendValue encodes an addressable value.
func appendValue(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.String:
		return append(binary.AppendUvarint(b, uint64(v.Len())), v.String()...)
	case reflect.Slice, reflect.Array:
		b = binary.AppendUvarint(b, uint64(v.Len()))
		for i := range v.Len() {
			b = appendValue(b, v.Index(i))
		}
		return b
	case reflect.Map:
		var pairs [][]byte
		for key, value := range v.Seq2() {
			pairs = append(pairs, appendValue(appendValue(nil, addressable(key)), addressable(value)))
		}
		slices.SortFunc(pairs, bytes.Compare)
		return append(binary.AppendUvarint(b, uint64(len(pairs))), slices.Concat(pairs...)...)
	case reflect.Struct:
		for i := range v.NumField() {
			b = appendValue(b, field(v, i))
		}
		return b
	}
	return append(b, memoryOf(v)...)
}

// decoder reads what appendValue wrote. Once it has run short, it reads only zeros.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) take(n int) []byte {
	d.short = d.short || n > len(d.rest)
	n = min(n, len(d.rest))
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

// count reads a length. Each item takes at least a byte, which bounds what is allocated.
func (d *decoder) count() int {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > uint64(len(d.rest)-size) {
		d.rest, d.short = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return int(n)
}

// value fills an addressable zero value.
func (d *decoder) value(v reflect.Value) {
	switch t := v.Type(); t.Kind() {
	case reflect.String:
		v.SetString(string(d.take(d.count())))
	case reflect.Slice, reflect.Array:
		if n := d.count(); t.Kind() == reflect.Slice && n > 0 {
			v.Set(reflect.MakeSlice(t, n, n))
		}
		for i := range v.Len() {
			d.value(v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range d.count() {
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			d.value(key)
			d.value(value)
			v.SetMapIndex(key, value)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			d.value(field(v, i))
		}
	default:
		copy(memoryOf(v), d.take(int(t.Size())))
	}
}
