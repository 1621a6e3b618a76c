package warm_test

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/checkpointtest"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
	"github.com/cairnckpt/cairn/shard/warm"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// sources returns a state as a checkpoint and as a safetensors file. Both log to log.
func sources(t *testing.T, state shard.State, log *slog.Logger) []shard.Source {
	run := must(checkpoint.OpenRun(t.Context(), checkpointtest.NewStore(), checkpoint.RunOptions{Logger: log}))
	must(run.Import(t.Context(), state, checkpoint.ImportOptions{}))
	snapshot, path := must(run.Open(t.Context(), checkpoint.Latest())), filepath.Join(t.TempDir(), "model.safetensors")
	must(safetensors.Write(t.Context(), path, snapshot, safetensors.WriteOptions{}))
	files := must(safetensors.Open(path))
	files.Logger = log
	t.Cleanup(func() { must(0, errors.Join(snapshot.Close(), files.Close())) })
	return []shard.Source{snapshot, files}
}

// counting returns 1, 2, 3 and so on.
func counting(n int) []float32 {
	s := make([]float32, n)
	for i := range s {
		s[i] = float32(i + 1)
	}
	return s
}

func published() shard.State {
	return shard.State{
		"transformer.wte": shard.Replicated(shard.Mem(counting(6)), 3, 2),
		"transformer.h.0": shard.Replicated(shard.Mem(counting(4)), 2, 2),
		"lm_head":         shard.Slice(counting(2)),
		"optimiser":       shard.Slice(counting(1)),
	}
}

type tuned struct {
	Model struct {
		Embed  []float32   `cairn:"wte,shape=4*2"`
		Output []float32   `cairn:",shape=4*2"`
		Layers [][]float32 `cairn:"h"`
	}
	Head []float64
}

func newTuned() *tuned {
	m := &tuned{Head: []float64{-1, -1}}
	m.Model.Embed, m.Model.Layers = slices.Repeat([]float32{-1}, 8), [][]float32{{-1, -1, -1, -1}, {-1}}
	m.Model.Output = m.Model.Embed
	return m
}

func everyOption() warm.Options {
	return warm.Options{
		Prefixes: map[string]string{"Model.": "transformer.", "Model.Output": "transformer.wte"},
		Rename:   strings.NewReplacer("Head", "lm_head").Replace, AllowMissing: true, AllowResize: true, Convert: true,
	}
}

func TestAGrownVocabularyANewLayerAndARenamedHeadTakeOneCall(t *testing.T) {
	for _, from := range sources(t, published(), nil) {
		m := newTuned()
		report := must(warm.Start(t.Context(), from, shard.Of(m), everyOption()))
		want := warm.Report{
			Loaded: []string{"Head", "Model.h.0"}, Missing: []string{"Model.h.1"}, Unused: []string{"optimiser"},
			Cut: []warm.Cut{{Name: "Model.Output", From: []int{3, 2}, To: []int{4, 2}}, {Name: "Model.wte", From: []int{3, 2}, To: []int{4, 2}}},
		}
		if !reflect.DeepEqual(report, want) || !strings.Contains(report.String(), `missing ["Model.h.1"]`) {
			t.Errorf("got %s, want %s", report, want)
		}
		if !slices.Equal(m.Model.Embed, append(counting(6), -1, -1)) || !reflect.DeepEqual(m.Model.Layers, [][]float32{counting(4), {-1}}) || m.Head[1] != 2 {
			t.Errorf("got %+v", m)
		}
	}
}

func TestAMistakeIsNamedAndNothingIsTouched(t *testing.T) {
	from := sources(t, published(), nil)[0]
	for want, edit := range map[string]func(*warm.Options){
		`the source has no "transformer.h.1"`: func(o *warm.Options) { o.AllowMissing = false },
		"AllowResize loads":                   func(o *warm.Options) { o.AllowResize = false },
		"saved as F32[2], asked for as F":     func(o *warm.Options) { o.Convert = false },
		`starts with "transformer."`:          func(o *warm.Options) { o.Prefixes = map[string]string{"transformer.": "Model."} },
		`starts with "Model.Out"`:             func(o *warm.Options) { o.Prefixes["Model.Out"] = "transformer.wte" },
		"nothing would be loaded":             func(o *warm.Options) { o.Prefixes, o.Rename = nil, nil },
		"as many dimensions":                  func(o *warm.Options) { o.Prefixes["Model.h.1"] = "transformer.h.0" },
	} {
		m, opts := newTuned(), everyOption()
		edit(&opts)
		_, err := warm.Start(t.Context(), from, shard.Of(m), opts)
		if !errors.Is(err, shard.ErrMismatch) || !strings.Contains(err.Error(), want) || !reflect.DeepEqual(m, newTuned()) {
			t.Errorf("got %v and %+v, want %q", err, m, want)
		}
	}
	transposed := shard.State{"transformer.wte": shard.Replicated(shard.Mem(make([]float32, 6)), 2, 3)}
	if _, err := warm.Start(t.Context(), from, transposed, warm.Options{AllowResize: true}); err == nil || !strings.Contains(err.Error(), "transposed") {
		t.Errorf("a transposed matrix gave %v", err)
	}
	broken := shard.Merge(shard.Of(newTuned()), shard.Of(&struct{ F func() }{}))
	if _, err := warm.Start(t.Context(), from, broken, everyOption()); !errors.Is(err, shard.ErrInvalid) {
		t.Errorf("a field that cannot be kept gave %v", err)
	}
}

func TestAnyPieceOfAResizedTensorGetsTheElementsThatBothHave(t *testing.T) {
	old := [3]int{3, 4, 5}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, from := range sources(t, shard.State{"w": shard.Replicated(shard.Mem(counting(60)), old[:]...)}, nil) {
		for range 500 {
			var shape, offset, box [3]int
			for d := range shape {
				shape[d] = 1 + rng.IntN(7)
				offset[d] = rng.IntN(shape[d])
				box[d] = 1 + rng.IntN(shape[d]-offset[d])
			}
			skip := rng.IntN(box[0] * box[1] * box[2])
			got := make([]float64, rng.IntN(box[0]*box[1]*box[2]-skip+1))
			piece := shard.Piece{Data: shard.Mem(got), Offset: offset[:], Shape: box[:], Flat: true, Skip: skip}
			must(warm.Start(t.Context(), from, shard.State{"w": shard.Tensor(shape[:], piece)}, warm.Options{AllowResize: true, Convert: true}))
			for i, x := range got {
				n, want := skip+i, 0
				if a, b, c := offset[0]+n/box[2]/box[1], offset[1]+n/box[2]%box[1], offset[2]+n%box[2]; a < old[0] && b < old[1] && c < old[2] {
					want = (a*old[1]+b)*old[2] + c + 1
				}
				if x != float64(want) {
					t.Fatalf("element %d of the box %v at %v in %v is %v, want %d", n, box, offset, shape, x, want)
				}
			}
		}
	}
}

func TestARangeOfAFlatBufferLoadsFromAMatrix(t *testing.T) {
	got := make([]float32, 3)
	must(warm.Start(t.Context(), sources(t, published(), nil)[1], shard.State{"transformer.wte": shard.Rows(shard.Mem(got), 1, 6)}, warm.Options{}))
	if !slices.Equal(got, []float32{2, 3, 4}) {
		t.Error(got)
	}
}

func TestFP8IsNotConvertedWithoutItsScaleUnnoticed(t *testing.T) {
	for _, scale := range []string{"w.weight_scale_inv", "w.weight_scale", "w.scale_weight", "w.scale"} {
		var logged bytes.Buffer
		quantised := shard.State{"w.weight": shard.Replicated(shard.Mem([]uint8{0x7e}).As(shard.F8E4M3), 1), scale: shard.Slice([]float32{0.001})}
		for _, from := range sources(t, quantised, slog.New(slog.NewTextHandler(&logged, nil))) {
			w := []float32{0}
			state := shard.State{"w.weight": shard.Converted(shard.Slice(w)), scale: shard.Slice([]float32{0})}
			logged.Reset()
			if _, err := warm.Start(t.Context(), from, state, warm.Options{}); err != nil || w[0] != 448 || logged.Len() > 0 {
				t.Errorf("with the scale, got %v, %v and the log %q", w, err, &logged)
			}
			delete(state, scale)
			if _, err := warm.Start(t.Context(), from, state, warm.Options{}); !errors.Is(err, shard.ErrMismatch) || !strings.Contains(err.Error(), scale) {
				t.Errorf("a warm start without the scale gave %v", err)
			}
			if err := from.Load(t.Context(), state); err != nil || !strings.Contains(logged.String(), scale) {
				t.Errorf("a load without the scale gave %v, and logged %q", err, &logged)
			}
		}
	}
}
