package shard

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
)

// JSON describes a small value that is equal on every rank; a save in which it
// differs is refused, so wrap such values in [PerRank]. Restoring replaces *p
// whole: fields that JSON does not carry become zero. A job warns of those, and of fields
// that have been renamed. JSON cannot hold Inf or NaN. [Of] has none of these faults.
func JSON[T any](p *T) Value {
	if p == nil {
		return Value{Kind: KindJSON}
	}
	return Value{
		Kind: KindJSON,
		Save: func(w io.Writer) error {
			if opaque(reflect.TypeFor[T]()) {
				return fmt.Errorf("%w: %T has no exported field, so JSON would keep nothing of it; use shard.Of, shard.Binary or shard.Stream", ErrInvalid, p)
			}
			err := json.NewEncoder(w).Encode(p)
			if _, ok := errors.AsType[*json.UnsupportedValueError](err); ok {
				return fmt.Errorf("%w; shard.Of keeps Inf, NaN and cycles", err)
			}
			if w, ok := w.(warner); ok && err == nil {
				lost := losses{}
				lost.inspect(p)
				lost.report(w)
			}
			return err
		},
		Load: func(r io.Reader) error {
			// Decoding into *p would merge maps and keep omitted fields.
			var fresh T
			var saved bytes.Buffer
			if err := json.NewDecoder(io.TeeReader(r, &saved)).Decode(&fresh); err != nil {
				return err
			}
			if w, ok := r.(warner); ok {
				lost := losses{}
				lost.inspect(&fresh)
				lost.compareWithSaved(saved.Bytes(), &fresh)
				lost.report(w)
			}
			*p = fresh
			return nil
		},
	}
}

// opaque reports whether t is a struct, like a random generator, whose state
// JSON cannot see.
func opaque(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.NumField() == 0 || encodesItself(t) {
		return false
	}
	return !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
}

// Marshaler is a value with a binary form, as the generators of math/rand/v2
// have.
type Marshaler interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// Binary describes a small value by its own binary form. Rank 0's is saved,
// unless it is wrapped in [PerRank].
func Binary(m Marshaler) Value {
	if v := reflect.ValueOf(m); m == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return Value{Kind: KindBinary}
	}
	return Value{
		Kind: KindBinary,
		Save: func(w io.Writer) error {
			data, err := m.MarshalBinary()
			if err == nil {
				_, err = w.Write(data)
			}
			return err
		},
		Load: func(r io.Reader) error {
			data, err := io.ReadAll(r)
			if err != nil {
				return err
			}
			return m.UnmarshalBinary(data)
		},
	}
}

// Stream describes an object too large to copy. Rank 0's is saved, unless it is
// wrapped in [PerRank]. Load sees only verified bytes, and is called again if
// the restore falls back to an older checkpoint. A Stream can also load the
// bytes of a JSON or Binary value.
func Stream(save func(io.Writer) error, load func(io.Reader) error) Value {
	return Value{Kind: KindStream, Save: save, Load: load}
}
