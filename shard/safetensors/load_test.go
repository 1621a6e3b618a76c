package safetensors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

type writerFunc func(p []byte, off int64)

func (w writerFunc) WriteAt(p []byte, off int64) (int, error) {
	w(p, off)
	return len(p), nil
}

func TestLoadAnyBox(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, dtype := range []shard.DType{shard.F4, shard.F6E2M3, shard.BF16} {
		// Each tensor takes several reads; the shapes have long gaps and short.
		for _, shape := range [][]int{{3, 1 << 20}, {1000, 3000}} {
			content, data := randomFile(dtype, shape...)
			f := open(t, tree{single: content}.write(t))
			for round := range 6 {
				offset, box := []int{0, 0}, slices.Clone(shape)
				if round > 1 {
					offset = []int{rng.IntN(shape[0]), 4 * rng.IntN(shape[1]/4)}
					box = []int{1 + rng.IntN(shape[0]-offset[0]), 4 + 4*rng.IntN((shape[1]-offset[1])/4)}
				}
				var want []byte
				for row := range box[0] {
					at := (offset[0]+row)*shape[1] + offset[1]
					want = append(want, data[dtype.Size(at):dtype.Size(at+box[1])]...)
				}
				piece := shard.Piece{Offset: offset, Shape: box, Flat: round > 3}
				if piece.Flat {
					piece.Skip = 4 * rng.IntN(region.Volume(box)/4)
					want = want[dtype.Size(piece.Skip):]
				}
				got := make([]byte, len(want))
				piece.Data = shard.Mem(got).As(dtype)
				if round%2 == 1 {
					piece.Data = shard.Device(dtype, len(got), nil, writerFunc(func(p []byte, off int64) { copy(got[off:], p) }))
				}
				check(t, f.Load(t.Context(), shard.State{"w": shard.Tensor(shape, piece)}))
				if !bytes.Equal(got, want) {
					t.Errorf("%s%v: wrong bytes in %v at %v after %d", dtype, shape, box, offset, piece.Skip)
				}
			}
		}
	}
}

func TestSpansSkipWhatIsNotWanted(t *testing.T) {
	for _, tc := range []struct {
		shape, offset, box []int
		want               [][2]int
	}{
		{[]int{100, 10}, []int{20, 0}, []int{5, 10}, [][2]int{{200, 50}}},
		{[]int{3, 10}, []int{0, 2}, []int{3, 1}, [][2]int{{2, 21}}},
		{[]int{3, 10000}, []int{1, 7}, []int{2, 5}, [][2]int{{10007, 5}, {20007, 5}}},
		{[]int{2048, 1024}, []int{0, 0}, []int{2048, 1}, [][2]int{{0, 1023<<10 + 1}, {1 << 20, 1023<<10 + 1}}},
	} {
		var got [][2]int
		want := region.Region{Offset: tc.offset, Shape: tc.box, Count: region.Volume(tc.box)}
		for s := range spans(shard.U8, region.Whole(tc.shape), want) {
			got = append(got, [2]int{s.Skip, s.Count})
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%v at %v of %v reads %v, want %v", tc.box, tc.offset, tc.shape, got, tc.want)
		}
	}
}

func TestLoadConvertsIntoTiedWeights(t *testing.T) {
	header := object(member("a", shard.BF16, "[2]", 0, 4), member("b", shard.BF16, "[2]", 4, 8))
	f := open(t, tree{single: encode(header, "\x80\x3f\x00\xc0\x80\x3f\x00\xc0")}.write(t))
	got := make([]float32, 2)
	tied := shard.Converted(shard.Slice(got))
	check(t, f.Load(t.Context(), shard.State{"a": tied, "b": tied}))
	if !slices.Equal(got, []float32{1, -2}) {
		t.Errorf("got %v", got)
	}
}

func TestMismatchTouchesNothing(t *testing.T) {
	got := []byte("xx")
	err := open(t, tree{single: bytesFile("a", "12")}.write(t)).Load(t.Context(), shard.State{"a": shard.Slice(got), "b": shard.Slice(got)})
	if !errors.Is(err, shard.ErrMismatch) || string(got) != "xx" {
		t.Errorf("got %v and %q", err, got)
	}
}

func TestLoadStopsWhenCancelled(t *testing.T) {
	const rows = 500
	content, _ := randomFile(shard.U8, rows, 2*gapBytes)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var writes atomic.Int64
	data := shard.Device(shard.U8, rows, nil, writerFunc(func([]byte, int64) { writes.Add(1); cancel() }))
	column := shard.Tensor([]int{rows, 2 * gapBytes}, shard.Piece{Data: data, Shape: []int{rows, 1}})
	err := open(t, tree{single: content}.write(t)).Load(ctx, shard.State{"w": column})
	if !errors.Is(err, context.Canceled) || writes.Load() > readers {
		t.Errorf("got %v after %d writes", err, writes.Load())
	}
}

func TestStateAndEntriesDescribeWholeTensors(t *testing.T) {
	content, _ := randomFile(shard.F16, 2, 3)
	f := open(t, tree{single: content}.write(t))
	want := []shard.Entry{{Name: "w", Kind: shard.KindTensor, DType: shard.F16, Shape: []int{2, 3}, Size: 12}}
	if diff := cmp.Diff(want, f.Entries()); diff != "" {
		t.Error(diff)
	}
	v := f.State()["w"]
	if !slices.Equal(v.Shape, []int{2, 3}) || len(v.Pieces) != 1 || v.Pieces[0].Replicas != 0 || v.Pieces[0].Data.DType() != shard.F16 {
		t.Errorf("got %+v", v)
	}
}

func TestReadingAShrunkOrClosedFileFails(t *testing.T) {
	content := bytesFile("a", "1234")
	path := filepath.Join(tree{single: content}.write(t), single)
	f, got := open(t, path), make([]byte, 4)
	wantErrors := func(want error) {
		t.Helper()
		for _, err := range []error{f.Load(t.Context(), shard.State{"a": shard.Slice(got)}), f.State()["a"].Pieces[0].Data.CopyTo(got, 0)} {
			if wantMessage(t, err, single); !errors.Is(err, want) || errors.Is(err, io.EOF) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	}
	check(t, os.Truncate(path, int64(len(content)-1)))
	wantErrors(ErrMalformed)
	check(t, f.Close())
	wantErrors(fs.ErrClosed)
}

// Load should keep up with one plain read, and allocate little beside it.
func BenchmarkLoad(b *testing.B) {
	const rows, columns = 4096, 8192
	content, data := randomFile(shard.F32, rows, columns)
	f := open(b, tree{single: content}.write(b))
	b.Run("pread", func(b *testing.B) {
		b.SetBytes(int64(len(data)))
		for b.Loop() {
			_, err := f.tensors["w"].pieces[0].ReadAt(data, 0)
			check(b, err)
		}
	})
	for _, parts := range []int{1, 8} {
		b.Run(fmt.Sprintf("columns=1of%d", parts), func(b *testing.B) {
			piece := shard.Piece{Data: shard.Mem(data[:len(data)/parts]).As(shard.F32), Shape: []int{rows, columns / parts}}
			b.SetBytes(int64(piece.Data.Size()))
			b.ReportAllocs()
			for b.Loop() {
				check(b, f.Load(b.Context(), shard.State{"w": shard.Tensor([]int{rows, columns}, piece)}))
			}
		})
	}
}

func TestTensorsThatDifferDoNotLoadIntoOneBuffer(t *testing.T) {
	header := object(member("a", shard.U8, "[3]", 0, 3), member("b", shard.U8, "[3]", 3, 6))
	f := open(t, tree{single: encode(header, "xyzzyx")}.write(t))
	for shift := range 3 {
		got := make([]byte, 3+shift)
		err := f.Load(t.Context(), shard.State{"a": shard.Slice(got[:3]), "b": shard.Slice(got[shift:])})
		if shift == 2 { // the one byte that they share is equal
			if err != nil || string(got) != "xyzyx" {
				t.Errorf("loaded %q: %v", got, err)
			}
			continue
		}
		if !errors.Is(err, shard.ErrMismatch) {
			t.Fatalf("with b at %d: %v", shift, err)
		}
		wantMessage(t, err, `"a" and "b"`)
	}
}
