package shard

import (
	"bytes"
	"fmt"
	"io"
	"sync"
)

// tie is the names under which [Of] has reached one object, through several pointers. The same
// pointers may have led to different objects at the save, and the last to load must not then win.
// A [Source] makes this check for tensors.
type tie struct {
	mu     sync.Mutex
	loaded map[string][]byte // by name, in this restore
}

// guard returns a Load that refuses bytes other than those that the object has just been given.
func (t *tie) guard(name string, load func(io.Reader) error) func(io.Reader) error {
	return func(r io.Reader) error {
		data, err := io.ReadAll(r)
		if err == nil {
			err = t.admit(name, data)
		}
		if err != nil {
			return err
		}
		return load(bytes.NewReader(data))
	}
}

func (t *tie) admit(name string, data []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, again := t.loaded[name]; again || t.loaded == nil { // Another restore has begun.
		t.loaded = map[string][]byte{}
	}
	for other, had := range t.loaded {
		if !bytes.Equal(had, data) {
			return fmt.Errorf("%w: %.200q and %.200q are one object here, and were saved with different values%s", ErrMismatch, other, name, leaveOut)
		}
	}
	t.loaded[name] = data
	return nil
}
