package gomlx

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/ml/model"

	"github.com/cairnckpt/cairn/shard"
)

// param is a stored hyperparameter. It is text with a type beside it, since JSON
// would round an int64 seed and refuse an infinity.
type param struct {
	Type   string   `json:"type"`
	Values []string `json:"values"` // one, unless the type is a slice
}

// knownTypes, and slices of them, are restored even if the store has no default.
var knownTypes = []any{
	false, "", float32(0), float64(0), time.Duration(0), dtypes.InvalidDType,
	int(0), int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
}

// encodeParams takes booleans, numbers, strings and slices of them. Anything
// else, such as a function, is the program's to set again.
func encodeParams(store *model.Store) map[string]param {
	params := map[string]param{}
	for path, value := range store.IterParams() {
		v := reflect.ValueOf(value)
		if v.Kind() != reflect.Slice {
			if text, ok := format(v); ok {
				params[path] = param{v.Type().String(), []string{text}}
			}
		} else if _, ok := format(reflect.Zero(v.Type().Elem())); ok {
			texts := make([]string, v.Len())
			for i := range texts {
				texts[i], _ = format(v.Index(i))
			}
			params[path] = param{v.Type().String(), texts}
		}
	}
	return params
}

func decodeParams(params map[string]param, store *model.Store) (map[string]any, error) {
	values := map[string]any{}
	for path, p := range params {
		current, _ := store.GetParam(path)
		value, err := p.decode(current)
		if err != nil {
			return nil, fmt.Errorf("%w: hyperparameter %q, of type %q: %w", shard.ErrMismatch, path, p.Type, err)
		}
		values[path] = value
	}
	return values, nil
}

// decode parses p as the type that it names. That must be one of knownTypes, or the
// type of the value that is being replaced, which may be the program's own.
func (p param) decode(current any) (any, error) {
	for _, sample := range append([]any{current}, knownTypes...) {
		switch t := reflect.TypeOf(sample); {
		case t == nil:
		case p.Type == "[]"+t.String():
			return p.decodeAs(reflect.SliceOf(t))
		case p.Type == t.String():
			return p.decodeAs(t)
		}
	}
	return nil, errors.New("give it a value of that type before restoring")
}

func (p param) decodeAs(t reflect.Type) (_ any, err error) {
	if t.Kind() == reflect.Slice {
		slice := reflect.MakeSlice(t, len(p.Values), len(p.Values))
		for i, text := range p.Values {
			err = errors.Join(err, parse(text, slice.Index(i)))
		}
		return slice.Interface(), err
	}
	if len(p.Values) != 1 {
		return nil, fmt.Errorf("it has %d values", len(p.Values))
	}
	v := reflect.New(t).Elem()
	err = parse(p.Values[0], v)
	return v.Interface(), err
}

func format(v reflect.Value) (text string, ok bool) {
	switch {
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool()), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits()), true
	}
	return "", false
}

func parse(text string, into reflect.Value) error {
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
		return nil
	case into.Kind() == reflect.Bool:
		b, err := strconv.ParseBool(text)
		into.SetBool(b)
		return err
	case into.CanInt():
		n, err := strconv.ParseInt(text, 10, into.Type().Bits())
		into.SetInt(n)
		return err
	case into.CanUint():
		n, err := strconv.ParseUint(text, 10, into.Type().Bits())
		into.SetUint(n)
		return err
	case into.CanFloat():
		f, err := strconv.ParseFloat(text, into.Type().Bits())
		into.SetFloat(f)
		return err
	}
	return errors.New("it is not a boolean, a number or a string")
}
