package shard

import "errors"

// Prefixed returns a state in which each of these values has the prefix before its name, as in
// shard.Of(&adam).Prefixed("optimiser.").
func (s State) Prefixed(prefix string) State {
	prefixed := make(State, len(s))
	for name, v := range s {
		prefixed[prefix+name] = v
	}
	return prefixed
}

// Merge returns one state with the values of all. If two have the same name, neither wins: the
// call that uses the state gives an [ErrInvalid] with that name.
func Merge(states ...State) State {
	merged := State{}
	for _, s := range states {
		for name, v := range s {
			merged.add(name, v)
		}
	}
	return merged
}

// add makes the name invalid if it is taken.
func (s State) add(name string, v Value) {
	if _, taken := s[name]; taken {
		v = invalid(errors.New("two values have this name: rename one, or give each state a prefix"))
	}
	s[name] = v
}

// invalid returns a value that fails wherever it is used.
func invalid(why error) Value { return Value{Check: func() error { return why }} }
