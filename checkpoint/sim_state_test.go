package checkpoint_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

const (
	simRows    = 10
	simColumns = 16
)

// simVariant is how a second save of a step differs from the first. It is the
// last digit of the save's version.
type simVariant int

const (
	simNoSecond   simVariant = iota
	simNewState              // all of it
	simNewObjects            // only its Binary and Stream values
	simWithPin               // not at all, but it is pinned
	simSameState             // not at all, so it keeps the first's version
)

func (v simVariant) String() string {
	return [...]string{"nothing", "a new state", "new objects", "a pin", "the same state"}[v]
}

// simVersionOf numbers the first save of a step of a launch, or an import.
func simVersionOf(author, step int) int { return 10_000*author + 10*step }

func simVersion(c checkpoint.Checkpoint) int { return int(c.Metrics["version"]) }

// simValues says which kinds of value a state has, beside tensors and JSON.
type simValues struct{ binary, stream, device bool }

// simContent is what a version's bytes follow from. Saves of one state have the same.
type simContent struct{ tensors, objects int }

func (v simValues) content(version int) simContent {
	first := version - version%10
	switch variant := simVariant(version % 10); {
	case variant == simNewState:
		return simContent{version, version}
	case variant == simNewObjects && (v.binary || v.stream):
		return simContent{first, version}
	}
	return simContent{first, first}
}

// simState is one rank's part of a state whose every byte follows from a number,
// its version.
type simState struct {
	values         simValues
	rank, first    int
	frozen         []float32 // split by rows
	weights        simDevice // split by rows
	slow           []float32 // replicated
	version        int
	own            [1]int64
	binary, stream simObject
}

func newSimState(values simValues, rank, world int) *simState {
	first := rank * simRows / world
	n := ((rank+1)*simRows/world - first) * simColumns
	return &simState{
		values: values, rank: rank, first: first,
		frozen: make([]float32, 2*n), weights: simDevice{memory: make([]float32, n)}, slow: make([]float32, 64),
	}
}

func (s *simState) set(version int) *simState {
	fill := func(values []float32, first, salt int) {
		for i := range values {
			values[i] = float32(simMix(uint64(salt<<16+first+i)) % 4096)
		}
	}
	content := s.values.content(version)
	fill(s.frozen, 2*s.first*simColumns, 0)
	fill(s.weights.memory, s.first*simColumns, 2*content.tensors+1)
	fill(s.slow, 0, 2*(content.tensors/30)+2)
	s.version, s.own[0] = content.tensors, int64(8*content.tensors+s.rank)
	s.binary = simObject(8*content.objects + s.rank)
	s.stream = s.binary
	return s
}

func (s *simState) shared() shard.State {
	weights := shard.Mem(s.weights.memory)
	if s.values.device {
		weights = shard.Device(shard.F32, weights.Size(), &s.weights, &s.weights)
	}
	return shard.State{
		"frozen":  shard.Rows(shard.Mem(s.frozen), s.first, simRows, 2*simColumns),
		"weights": shard.Rows(weights, s.first, simRows, simColumns),
		"slow":    shard.Slice(s.slow),
		"version": shard.JSON(&s.version),
	}
}

// private returns the values of which each rank has its own.
func (s *simState) private() shard.State {
	state := shard.State{"own": shard.Slice(s.own[:])}
	if s.values.binary {
		state["binary"] = shard.Binary(&s.binary)
	}
	if s.values.stream {
		state["stream"] = shard.Stream(s.stream.writeTo, s.stream.readFrom)
	}
	return state
}

func (s *simState) all() shard.State {
	state := s.shared()
	for name, value := range s.private() {
		state[name] = shard.PerRank(value)
	}
	return state
}

// simObject is a Binary or a Stream value.
type simObject int64

func (o *simObject) MarshalBinary() ([]byte, error) {
	return binary.Append(nil, binary.LittleEndian, *o)
}
func (o *simObject) UnmarshalBinary(p []byte) error { return o.readFrom(bytes.NewReader(p)) }
func (o *simObject) writeTo(w io.Writer) error      { return binary.Write(w, binary.LittleEndian, *o) }
func (o *simObject) readFrom(r io.Reader) error     { return binary.Read(r, binary.LittleEndian, o) }

// simDevice is memory that is reached only by copying.
type simDevice struct {
	memory   []float32
	failNext atomic.Bool // read
}

func (d *simDevice) ReadAt(p []byte, off int64) (int, error) {
	failing := d.failNext.Swap(false)
	if failing {
		return 0, errSimFault
	}
	return len(p), shard.Mem(d.memory).CopyTo(p, int(off))
}

func (d *simDevice) WriteAt(p []byte, off int64) (int, error) {
	return len(p), shard.Mem(d.memory).CopyFrom(p, int(off))
}

// load loads a rank's part of a snapshot, and what the saving ranks that it
// stands in for kept for themselves. Wrong bytes fail the simulation.
func (s *sim) load(ctx context.Context, snapshot *checkpoint.Snapshot, rank, world int) error {
	c := snapshot.Checkpoint()
	version := simVersion(c)
	values := s.save(version).values
	got, want := newSimState(values, rank, world), newSimState(values, rank, world).set(version)
	state := got.shared()
	for old := rank; old < c.World || len(state) > 0; old += world {
		if old < c.World {
			for name, value := range got.private() {
				state[name] = shard.FromRank(old, value)
			}
		}
		if err := snapshot.Load(ctx, state); err != nil {
			return fmt.Errorf("load: %w", err)
		}
		state = shard.State{}
		if old < c.World {
			s.checkPrivate(c, got, old)
		}
	}
	if got.version != want.version || !slices.Equal(got.frozen, want.frozen) || !slices.Equal(got.weights.memory, want.weights.memory) || !slices.Equal(got.slow, want.slow) {
		s.failf("%s did not restore to the bytes that were saved, on rank %d of %d", c.ID, rank, world)
	}
	return nil
}

func (s *sim) checkPrivate(c checkpoint.Checkpoint, got *simState, rank int) {
	version := simVersion(c)
	content := got.values.content(version)
	check := func(what string, got int64, want int) {
		if got != int64(8*want+rank) {
			s.failf("%s is a mix: it is version %d, and rank %d's %s is of version %d", c.ID, version, rank, what, got/8)
		}
	}
	check("tensor", got.own[0], content.tensors)
	if got.values.binary {
		check("Binary value", int64(got.binary), content.objects)
	}
	if got.values.stream {
		check("Stream", int64(got.stream), content.objects)
	}
}
