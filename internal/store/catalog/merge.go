package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// Unknown fields survive a rewrite by a three-way merge of JSON. The merge knows
// nothing of the catalog's types, so a new field needs no code here. Its inputs are:
//
//	stored  the value as it was read
//	before  stored, decoded and encoded again, which drops the unknown fields
//	after   the encoding of the value once it was changed

type jsonObject map[string]json.RawMessage

// merge returns after, with the fields that stored has and before lacks.
func merge(stored, before, after json.RawMessage) (json.RawMessage, error) {
	if stored == nil {
		return after, nil
	}
	if bytes.Equal(before, after) {
		return stored, nil
	}
	switch {
	case stored[0] == '{' && after[0] == '{':
		return mergeObjects(stored, before, after)
	case stored[0] == '[' && after[0] == '[':
		return mergeLists(stored, before, after)
	}
	return after, nil
}

func mergeObjects(storedJSON, beforeJSON, afterJSON json.RawMessage) (json.RawMessage, error) {
	stored, before, after, err := unmarshalThree[jsonObject](storedJSON, beforeJSON, afterJSON)
	if err != nil {
		return nil, err
	}
	for name, value := range after {
		// A new launch, for one, inherits nothing from the launch that it replaces.
		if identity(before[name]) != identity(value) {
			continue
		}
		after[name], err = merge(stored[name], before[name], value)
		if err != nil {
			return nil, err
		}
	}
	unknown := jsonObject{}
	for name, value := range stored {
		if !before.has(name) && !after.has(name) {
			unknown[name] = value
		}
	}
	maps.Copy(after, unknown)
	return json.Marshal(after)
}

// mergeLists follows each item to wherever it has moved. An item with no identity
// is recognised only while it is unchanged.
func mergeLists(storedJSON, beforeJSON, afterJSON json.RawMessage) (json.RawMessage, error) {
	stored, before, after, err := unmarshalThree[[]json.RawMessage](storedJSON, beforeJSON, afterJSON)
	if err != nil || len(stored) != len(before) {
		return afterJSON, err
	}
	key := func(item json.RawMessage) string { return cmp.Or(identity(item), string(item)) }
	positions := make(map[string]int, len(before))
	for i, item := range before {
		positions[key(item)] = i
	}
	for i, item := range after {
		was, ok := positions[key(item)]
		if !ok {
			continue
		}
		after[i], err = merge(stored[was], before[was], item)
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(after)
}

// identity returns what tells a launch, a row, a refusal, a borrow or a mark from
// others of its kind. It is empty for any other value.
func identity(value json.RawMessage) string {
	var keys struct{ Token, ID, Save, Name json.RawMessage }
	if !bytes.HasPrefix(value, []byte("{")) || json.Unmarshal(value, &keys) != nil {
		return ""
	}
	return string(slices.Concat(keys.Token, keys.ID, keys.Save, keys.Name))
}

// has ignores case, as package json does when it fills in a struct.
func (o jsonObject) has(name string) bool {
	if _, ok := o[name]; ok {
		return true
	}
	for other := range o {
		if strings.EqualFold(name, other) {
			return true
		}
	}
	return false
}

func unmarshalThree[T any](stored, before, after json.RawMessage) (s, b, a T, err error) {
	if before != nil { // a known field is left out while it is zero
		err = json.Unmarshal(before, &b)
	}
	err = errors.Join(err, json.Unmarshal(stored, &s), json.Unmarshal(after, &a))
	return s, b, a, err
}
