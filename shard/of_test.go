package shard_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	oldrand "math/rand"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/shard"
)

// transfer does to two states what a save and a restore on one rank would.
func transfer(from, to shard.State) error {
	if err := errors.Join(place.CheckDescribed(from), place.CheckDescribed(to)); err != nil {
		return err
	}
	for name, dst := range to {
		src := from[name]
		if src.Kind != dst.Kind || !slices.Equal(src.Shape, dst.Shape) {
			return fmt.Errorf("%q does not match", name)
		}
		var buf bytes.Buffer
		var err error
		if src.Kind == shard.KindTensor {
			mem, _ := src.Pieces[0].Data.Bytes()
			err = dst.Pieces[0].Data.CopyFrom(mem, 0)
		} else {
			err = errors.Join(src.Save(&buf), dst.Load(&buf))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// outline has a line for each value.
func outline(s shard.State) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		v, line := s[name], name+" "+string(s[name].Kind)
		if v.Kind == shard.KindTensor {
			line = fmt.Sprintf("%s %s%v", name, v.Pieces[0].Data.DType(), v.Shape)
			if p := v.Pieces[0]; p.Offset != nil {
				line += fmt.Sprintf(" %v at %v", p.Shape, p.Offset)
			}
		}
		if v.Owner == shard.Self {
			line += " per-rank"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

type dense struct {
	In, Out int
	Weight  []float32 `cairn:"weight,shape=Out*In"`
	Bias    *[2]float32
}

type score struct {
	Step int
	Loss float64
}

type network struct {
	mu      sync.Mutex
	Blocks  []*dense
	Head    any
	Tied    *dense
	Parent  *network
	Moments map[string][]float64
	ByIndex map[int]*float32
	Grid    [][2][3]int8
	Half    [][]uint16 `cairn:",bf16"`
	Best    float64
	phase   complex64
	Name    string
	Vocab   []string
	Counts  map[string]uint64
	Scores  []score
	Losses  []float32 `cairn:",resize"`
	Started time.Time
	Scratch []float32 `cairn:"-"`
	Loader  struct {
		RNG    *rand.Rand
		offset int64
	} `cairn:"data,per-rank"`
	Shard struct {
		first, total int
		M            []float32 `cairn:",shape=total*2,sharded=first"`
	}
	Extra shard.State
}

func newNetwork() *network {
	layer := func() *dense { return &dense{In: 3, Out: 2, Weight: make([]float32, 6)} }
	n := &network{
		Blocks: []*dense{layer(), layer()}, Head: layer(), Moments: map[string][]float64{"a": {0}}, ByIndex: map[int]*float32{-1: new(float32)},
		Grid: make([][2][3]int8, 4), Half: [][]uint16{{0, 0}}, Scratch: []float32{7}, Extra: shard.State{"x": shard.Slice([]bool{false})},
	}
	n.Blocks[1].Bias, n.Tied, n.Parent, n.Loader.RNG = new([2]float32), n.Blocks[0], n, rand.New(rand.NewPCG(1, 1))
	n.Shard.first, n.Shard.total, n.Shard.M = 3, 10, make([]float32, 4)
	return n
}

func TestOfNamesEachValueByItsPath(t *testing.T) {
	const want = `Best F64[]
Blocks.0.weight F32[2 3]
Blocks.1.Bias F32[2]
Blocks.1.weight F32[2 3]
ByIndex.-1 F32[]
Counts binary
Extra.x BOOL[1]
Grid I8[4 2 3]
Half.0 BF16[2]
Head.weight F32[2 3]
Losses binary
Moments.a F64[1]
Name binary
Scores binary
Shard.M F32[10 2] [2 2] at [3 0]
Started binary
Tied.weight F32[2 3]
Vocab binary
data.RNG binary per-rank
data.offset I64[] per-rank
phase C64[]`
	if got := outline(shard.Of(newNetwork())); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestOfGivesEverythingBackExactlyAndTouchesNothingElse(t *testing.T) {
	const nanBits = 0x7ff8_0000_dead_beef
	saved, got := newNetwork(), newNetwork()
	saved.Blocks[1].Weight[5], saved.Blocks[1].Bias[1], saved.Head.(*dense).Weight[0], saved.Moments["a"][0], *saved.ByIndex[-1] = 1, 2, 3, 4, 5
	saved.Grid[3][1][2], saved.Half[0][1], saved.Best, saved.phase, saved.Name = 6, 7, math.Inf(1), 8i, "not UTF-8: \xff"
	saved.Vocab, saved.Counts, saved.Losses = []string{"", "\xc3"}, map[string]uint64{"seed": 12345678901234567891}, []float32{1, 2}
	saved.Scores, saved.Started, saved.Loader.offset = []score{{1, math.Float64frombits(nanBits)}}, time.Unix(9, 9).UTC(), 4096
	saved.Loader.RNG.Uint64()
	saved.Scratch[0], got.Counts = -1, map[string]uint64{"stale": 1}
	weights, counts := got.Blocks[1].Weight, got.Counts

	got.mu.Lock()
	if err := transfer(shard.Of(saved), shard.Of(got)); err != nil {
		t.Fatal(err)
	}
	if got.mu.TryLock() || got.Scratch[0] != 7 || weights[5] != 1 || len(counts) != 1 || counts["seed"] == 0 {
		t.Error("the mutex or a skipped field was changed, or a slice or a map was replaced")
	}
	got.mu.Unlock()
	if bits := math.Float64bits(got.Scores[0].Loss); bits != nanBits {
		t.Errorf("a NaN came back as %x", bits)
	}
	got.Scratch, got.Scores[0].Loss, saved.Scores[0].Loss = saved.Scratch, 0, 0
	if !reflect.DeepEqual(got, saved) {
		t.Errorf("got\n%+v\nwant\n%+v", got, saved)
	}
}

func TestAnEmbeddedGeneratorDoesNotHideItsNeighbours(t *testing.T) {
	type loader struct {
		*rand.PCG
		Offset int
	}
	if got := outline(shard.Of(&loader{PCG: rand.NewPCG(1, 2)})); got != "Offset I64[]\nPCG binary" {
		t.Error(got)
	}
}

func TestWhatCannotBeKeptIsNamed(t *testing.T) {
	floats := []float32{1, 2}
	for _, c := range []struct {
		root any
		want string
	}{
		{nil, "given nil"},
		{(*network)(nil), "given nil"},
		{dense{}, "pass its address"},
		{&struct{ A struct{ F func() } }{}, `"A.F": a func() cannot be kept`},
		{&struct{ C chan int }{}, `"C": a chan int`},
		{&struct{ Out *os.File }{os.Stdout}, `"Out": a os.File cannot be kept`},
		{&struct{ Log *slog.Logger }{slog.Default()}, `"Log": a slog.Logger cannot be kept`},
		{&struct{ RNG *oldrand.Rand }{oldrand.New(oldrand.NewSource(1))}, "math/rand/v2"},
		{map[string]any{"w": floats, "step": 3}, `"step": a map or an interface holds it by value`},
		{&struct{ M map[*dense][]float32 }{map[*dense][]float32{nil: floats}}, `"M": a key of type`},
		{map[string]any{"a.b": floats, "a": map[string]any{"b": floats}}, `"a.b": two values have this name`},
		{&struct {
			N int `cairn:"per-rank"`
		}{}, `"N": its tag gives the option per-rank as its name`},
		{&struct {
			N int `cairn:"Per_Rank"`
		}{}, "put a comma before it"},
		{&struct {
			Table []float32 `cairn:",resize,sparse-updates"`
		}{}, "both resize and sparse-updates"},
		{&struct {
			N int `Cairn:",per-rank"`
		}{}, "malformed"},
		{&struct {
			N int `cairn:",perrank"`
		}{}, `"N": its tag has "perrank": the options are`},
		{&struct {
			W []float32 `cairn:",bf16"`
		}{}, "does not convert"},
		{&struct {
			W [][]float32 `cairn:",bf16"`
		}{[][]float32{floats}}, "does not convert"},
		{&struct {
			W []float32 `cairn:",sharded"`
		}{}, "sharded=First"},
		{&struct {
			W []float32 `cairn:",sharded=0"`
		}{}, "shape=Rows*Cols"},
		{&struct {
			W []float32 `cairn:",shape=Rowz*2"`
		}{}, `"Rowz" is neither a number nor`},
		{&struct {
			W [][]float32 `cairn:",shape=2*2"`
		}{}, "a shape is for a slice"},
		{&struct {
			W []float32 `cairn:",shape=2,sharded=0,per-rank"`
		}{}, "both sharded and per-rank"},
		{&struct {
			W []*dense `cairn:",resize"`
		}{}, "resize is for"},
		{reflect.New(reflect.StructOf([]reflect.StructField{{Name: "N", Type: reflect.TypeFor[int](), Tag: `cairn: ",per-rank"`}})).Interface(), "malformed"},
	} {
		if err := place.CheckDescribed(shard.Of(c.root)); !errors.Is(err, shard.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want it to say %q", err, c.want)
		}
	}
}

func TestAStateThatIsKeptNoticesReplacedMemory(t *testing.T) {
	for want, change := range map[string]func(*network){
		"Blocks.1.weight": func(n *network) { n.Blocks[1].Weight = slices.Clone(n.Blocks[1].Weight) },
		"Blocks.0.Bias":   func(n *network) { n.Blocks[0].Bias = new([2]float32) },
		"Moments.b":       func(n *network) { n.Moments["b"] = []float64{1} },
		"Moments.a":       func(n *network) { delete(n.Moments, "a") },
		"data.RNG":        func(n *network) { n.Loader.RNG = rand.New(rand.NewPCG(2, 2)) },
		"":                func(n *network) { n.Losses, n.Vocab, n.Name, n.Scratch = append(n.Losses, 1), []string{"a"}, "b", nil },
	} {
		n := newNetwork()
		state := shard.Of(n)
		change(n)
		if err := place.CheckDescribed(state); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), `"`+want+`" has been`) {
			t.Errorf("after a change to %q, got %v", want, err)
		}
	}
}

func TestACollectionOfAnotherTypeIsAMismatch(t *testing.T) {
	saved, got := map[string]int64{"a": 1}, map[string]float64{"b": 2}
	if err := transfer(shard.Of(saved), shard.Of(got)); !errors.Is(err, shard.ErrMismatch) || got["b"] != 2 {
		t.Errorf("got %v and %v", err, got)
	}
}

func TestObjectsThatAreOneOnlyAtTheRestoreAreAMismatch(t *testing.T) {
	type generators struct {
		All        []rand.PCG
		InUse      *rand.PCG
		Best, Last map[string]float64
	}
	build := func(inUse int, best, last map[string]float64) *generators {
		g := &generators{All: []rand.PCG{*rand.NewPCG(0, 0), *rand.NewPCG(1, 1)}, Best: best, Last: last}
		g.InUse = &g.All[inUse]
		return g
	}
	one, two := map[string]float64{"loss": 1}, map[string]float64{"loss": 2}
	got := build(1, nil, nil)
	kept := shard.Of(got)
	for _, saved := range []*generators{build(1, one, one), build(1, two, two)} {
		saved.InUse.Seed(7, uint64(saved.Best["loss"]))
		if err := transfer(shard.Of(saved), kept); err != nil || !reflect.DeepEqual(got, saved) {
			t.Errorf("got %+v and %v", got, err)
		}
	}
	shared := map[string]float64{}
	for _, other := range []*generators{build(0, nil, nil), build(1, shared, shared)} {
		if err := transfer(shard.Of(build(1, one, two)), shard.Of(other)); !errors.Is(err, shard.ErrMismatch) {
			t.Errorf("got %+v and %v", other, err)
		}
	}
}

func TestAListOfStructsThatFitsIsFilledWhereItIs(t *testing.T) {
	saved, got := []score{{1, 2}}, []score{{}}
	first := &got[0]
	if err := transfer(shard.Of(&saved), shard.Of(&got)); err != nil || *first != saved[0] {
		t.Errorf("got %v and %v", *first, err)
	}
}

func TestAGraphWithTooManyPathsIsRefused(t *testing.T) {
	type op struct{ Inputs [2]*op }
	graph := &op{}
	for range 60 {
		graph = &op{[2]*op{graph, graph}}
	}
	if err := place.CheckDescribed(shard.Of(graph)); !errors.Is(err, shard.ErrInvalid) || !strings.Contains(err.Error(), "too many paths") {
		t.Error(err)
	}
}

func FuzzCollection(f *testing.F) {
	type all = map[string][]struct {
		N    [2]int16
		Tags map[uint8]string
	}
	var seed bytes.Buffer
	state := func(v *all) shard.Value {
		return shard.Of(&struct {
			V all `cairn:",resize"`
		}{*v})["V"]
	}
	if err := state(&all{"a": {{Tags: map[uint8]string{1: "x"}}}}).Save(&seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := state(new(all)).Load(bytes.NewReader(data)); err != nil && !errors.Is(err, shard.ErrMismatch) {
			t.Error(err)
		}
	})
}

func TestMergeRefusesAClash(t *testing.T) {
	w := shard.State{"w": shard.Slice([]float32{1})}
	apart := shard.Merge(w.Prefixed("model."), w.Prefixed("ema."), nil)
	if got := outline(apart); got != "ema.w F32[1]\nmodel.w F32[1]" || place.CheckDescribed(apart) != nil {
		t.Error(got)
	}
	if err := place.CheckDescribed(shard.Merge(w, w)); !errors.Is(err, shard.ErrInvalid) || !strings.Contains(err.Error(), `"w": two values`) {
		t.Error(err)
	}
}

// BenchmarkOf is what describing 1,000 tensors adds to a save's stall.
func BenchmarkOf(b *testing.B) {
	var model struct{ Layers []*dense }
	for range 500 {
		model.Layers = append(model.Layers, &dense{In: 2, Out: 2, Weight: make([]float32, 4), Bias: new([2]float32)})
	}
	for b.Loop() {
		for _, v := range shard.Of(&model) {
			if v.Check != nil && v.Check() != nil {
				b.Fatal(v.Check())
			}
		}
	}
}
