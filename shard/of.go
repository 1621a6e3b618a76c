package shard

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"unsafe"
)

// Of describes everything that p leads to, through structs, pointers, interfaces, slices,
// arrays and maps. A value is named by its path, such as "Model.Blocks.0.Weight".
//
//	A slice or an array of numbers      is a replicated tensor, and is not copied
//	A number, a bool or a string        is kept exactly, Inf and NaN too
//	A [Marshaler], or a *rand.Rand      goes by its binary form
//	A []string, a map[string]int, ...   is one value, whose length and keys a restore sets
//	A [Value] or a [State]              is taken as it is
//	A nil pointer, or a mutex           is left out
//
// The fourth kind is any map or slice that holds no tensor, pointer or tagged field. Unlike a
// tensor, it is not scanned for NaN. A restore allocates nothing else, so build the model first.
// All but tensors must be equal on all ranks unless they are per-rank, and a save in which they
// differ is refused.
//
// A restore changes no pointer. What several lead to is saved under each name, unless the pointer
// only leads back up. If two names are one object at the restore and were not at the save, that is
// an [ErrMismatch]. So tag an optimiser's list of the model's parameters "-", and keep an index in
// place of a pointer that moves.
//
// A field's tag gives it another name, options, or both, as in `cairn:"wte,bf16"`:
//
//	`cairn:"-"`                 Leave the field out. A restore does not touch it.
//	`cairn:",per-rank"`         Each rank has its own: see [PerRank].
//	`cairn:",bf16"`             A []uint16 holds bf16 bits. The option f16 is like it.
//	`cairn:",shape=Vocab*64"`   A flat slice is a tensor of this shape, over all ranks.
//	`cairn:",sharded=First"`    This rank holds its rows from row First on. It needs a shape.
//	`cairn:",resize"`           A restore sets the length of this small slice of numbers.
//	`cairn:",sparse-updates"`   Few rows change between saves: see [SparseUpdates].
//
// The options per-rank, bf16, f16 and sparse-updates apply to everything beneath their field. Vocab and
// First stand for integer fields of the same struct. Those describe the tensor, and are not saved.
//
// An unexported field is kept if it has a tag, or if it is from the same package as the struct
// that p points to. Any other, like a function or a channel, cannot be kept. The call that uses
// the state then gives an [ErrInvalid] that names the field.
//
// Call Of for each save and each restore. A state that is kept goes on pointing at the same
// memory, and gives ErrInvalid once a slice or a pointer has been replaced, added or removed.
func Of(p any) State {
	w := describe(p)
	if len(w.state) == 0 {
		return w.state
	}
	// The check walks everything again, so only one value carries it.
	name := slices.Min(slices.Collect(maps.Keys(w.state)))
	v := w.state[name]
	check, places := v.Check, w.places
	v.Check = func() error {
		if check != nil {
			if err := check(); err != nil {
				return err
			}
		}
		return checkUnmoved(places, describe(p).places)
	}
	w.state[name] = v
	return w.state
}

func describe(p any) *walker {
	w := &walker{state: State{}, path: map[reference]bool{}, ties: map[reference]*tie{}}
	switch root := reflect.ValueOf(p); {
	case !root.IsValid() || root.Kind() == reflect.Pointer && root.IsNil():
		w.refuse(node{}, errors.New("shard.Of was given nil"))
	case root.Kind() == reflect.Struct:
		w.refuse(node{}, fmt.Errorf("shard.Of was given a copy of a %T, which a restore could not change: pass its address", p))
	default:
		w.home = homeOf(root.Type())
		w.walk(node{}.copyOf(root))
	}
	return w
}

// place is the memory that a value had when it was described.
type place struct {
	name string
	at   unsafe.Pointer
	size int
}

// checkUnmoved fails unless two walks of one root found the same values in the same memory.
func checkUnmoved(before, now []place) error {
	if slices.Equal(before, now) {
		return nil
	}
	i := 0
	for i < min(len(before), len(now)) && before[i] == now[i] {
		i++
	}
	changed := now
	if len(before) > len(now) {
		changed = before
	}
	return fmt.Errorf("the state is out of date, since %q has been replaced, added or removed: call shard.Of for each save and restore", changed[i].name)
}
