package shard

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// warner is what the writer and the reader of an object may also be: see [Value].
type warner interface{ Warn(message string) }

// losses collects what a JSON value does not give back, by the path of each field. All the
// elements of a list have one path, so a long list makes no long report.
type losses map[string]string

// report tells a writer or a reader of the losses, if there are any.
func (l losses) report(w warner) {
	const shown = 8
	var list []string
	for _, path := range slices.Sorted(maps.Keys(l)) {
		list = append(list, strings.TrimSpace(path+" "+l[path]))
	}
	if len(list) > shown {
		list = append(list[:shown], "and more")
	}
	if len(list) > 0 {
		w.Warn("shard.JSON does not restore it exactly: " + strings.Join(list, "; ") +
			". Use shard.Of, which keeps typed fields exactly, and refuses one that was not saved")
	}
}

// inspect finds what JSON leaves out of a value, or gives back as another type.
func (l losses) inspect(p any) {
	(&inspection{losses: l, budget: 2000}).value("", reflect.ValueOf(p))
}

// inspection looks at only so many values. Training is waiting for it, and the fields that JSON
// leaves out may form a cycle.
type inspection struct {
	losses losses
	budget int
}

func (in *inspection) value(path string, v reflect.Value) {
	in.budget--
	if in.budget < 0 || !v.IsValid() || encodesItself(v.Type()) {
		return
	}
	const sample = 16 // elements of a list
	switch v.Kind() {
	case reflect.Pointer:
		in.value(path, v.Elem())
	case reflect.Interface:
		switch held := v.Elem(); {
		case !held.IsValid():
		case slices.Contains([]string{"bool", "float64", "string", "[]interface {}", "map[string]interface {}"}, held.Type().String()):
			in.value(path, held)
		default:
			in.losses[path] = fmt.Sprintf("is a %s in an interface, and comes back as another type", held.Type())
		}
	case reflect.Slice, reflect.Array:
		for i := range min(v.Len(), sample) {
			in.value(path+"[]", v.Index(i))
		}
	case reflect.Map:
		in.elements(path, v)
	case reflect.Struct:
		in.fields(path, v)
	}
}

// elements names each key only in a map of interfaces. In any other, one element is like the next.
func (in *inspection) elements(path string, v reflect.Value) {
	for key, value := range v.Seq2() {
		if value.Kind() != reflect.Interface || key.Kind() != reflect.String {
			in.value(path+"[]", value)
			return
		}
		in.value(joinNames(path, key.String()), value)
		if in.budget < 0 {
			return
		}
	}
}

func (in *inspection) fields(path string, v reflect.Value) {
	for f, value := range v.Fields() {
		switch name := joinNames(path, f.Name); {
		case f.Tag.Get("json") == "-" || f.Name == "_" || f.Type.PkgPath() == "sync":
		case opaque(f.Type):
			in.losses[name] = fmt.Sprintf("is a %s, which has no exported field", f.Type)
		case f.Anonymous && reflect.Indirect(value).Kind() == reflect.Struct:
			in.value(path, value)
		case !f.IsExported():
			in.losses[name] = "is unexported"
		default:
			in.value(name, value)
		}
	}
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// compareWithSaved finds where a value that has been decoded from saved differs from that.
func (l losses) compareWithSaved(saved []byte, loaded any) {
	// The caller's MarshalJSON may need more than its UnmarshalJSON has set, and this is only advice.
	defer func() { _ = recover() }()
	again, err := json.Marshal(loaded)
	if err == nil && !bytes.Equal(again, bytes.TrimSpace(saved)) {
		l.compare("", parseJSON(saved), parseJSON(again))
	}
}

// parseJSON keeps each number as it was written. Its input is known to be valid.
func parseJSON(data []byte) (tree any) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	_ = d.Decode(&tree)
	return tree
}

func (l losses) compare(path string, saved, loaded any) {
	switch saved := saved.(type) {
	case map[string]any:
		loaded, _ := loaded.(map[string]any)
		for key := range loaded {
			if _, ok := saved[key]; !ok {
				l[joinNames(path, key)] = "was not saved under this name"
			}
		}
		for key, was := range saved {
			if now, ok := loaded[key]; ok {
				l.compare(joinNames(path, key), was, now)
			} else {
				l[joinNames(path, key)] = "was saved, and no field has this name"
			}
		}
	case []any:
		loaded, _ := loaded.([]any)
		for i := range min(len(saved), len(loaded)) {
			l.compare(path+"[]", saved[i], loaded[i])
		}
	case json.Number:
		if saved != loaded {
			l[path] = fmt.Sprintf("was saved as %s, and is loaded as %v", saved, loaded)
		}
	}
}
