package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/model"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier/open"
)

func TestStartsFromBF16AndThenResumes(t *testing.T) {
	const n = model.Classes * model.Features
	header := fmt.Sprintf(`{"head.w":{"dtype":"BF16","shape":[%d,%d],"data_offsets":[0,%d]}}`, model.Classes, model.Features, 2*n)
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	want := model.New(0, 1)
	weights, _ := want.State()["weights"].Pieces[0].Data.Bytes()
	for i := range n {
		bits := math.Float32bits(float32(i%17-8) / 16) // exact in bfloat16
		file = binary.LittleEndian.AppendUint16(file, uint16(bits>>16))
		binary.LittleEndian.PutUint32(weights[4*i:], bits)
	}
	ctx, path, location := t.Context(), filepath.Join(t.TempDir(), "model.safetensors"), t.TempDir()
	must(t, os.WriteFile(path, file, 0o600))

	var out strings.Builder
	if err := run(ctx, &out, path, "no such name", location, 10); !errors.Is(err, shard.ErrMismatch) {
		t.Errorf("with a wrong name: got %v, want ErrMismatch", err)
	}
	must(t, run(ctx, &out, path, "head.w", location, 10))
	if !strings.Contains(out.String(), "adam.mean") {
		t.Errorf("the report does not name what was left as it was:\n%s", &out)
	}
	must(t, os.Remove(path)) // a restart has no need of it
	must(t, run(ctx, &out, path, "head.w", location, 20))
	for step := range int64(20) {
		want.Train(step + 1)
	}

	store, err := open.URL(ctx, location)
	must(t, err)
	tuned, err := checkpoint.OpenRun(ctx, store, checkpoint.RunOptions{ReadOnly: true})
	must(t, err)
	snapshot, err := tuned.Open(ctx, checkpoint.Latest())
	must(t, err)
	got := model.New(0, 1)
	must(t, snapshot.Load(ctx, got.State()))
	must(t, snapshot.Close())
	if got.Digest() != want.Digest() {
		t.Error("the checkpoint differs from 20 steps on the published weights")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
