package place

import (
	"errors"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

type deviceBuffer []byte

func (b deviceBuffer) WriteAt(p []byte, off int64) (int, error) { return copy(b[off:], p), nil }

// columnsOfW is the last two columns of the saved F32[2 3].
func columnsOfW(t *testing.T, data shard.Data) Target {
	t.Helper()
	v := shard.Tensor([]int{2, 3}, shard.Piece{Data: data, Offset: []int{0, 1}, Shape: []int{2, 2}})
	plan, err := Match(shard.State{"w": shard.Converted(v)}, savedEntries(), shard.Self)
	if err != nil {
		t.Fatal(err)
	}
	return plan.Targets[0]
}

func putColumns[T float32 | float64](t *testing.T, onDevice bool) {
	t.Helper()
	got := make([]T, 4)
	data := shard.Mem(got)
	if mem, _ := data.Bytes(); onDevice {
		data = shard.Device(data.DType(), len(mem), nil, deviceBuffer(mem))
	}
	target, whole := columnsOfW(t, data), region.Whole([]int{2, 3})
	stored, _ := shard.Mem([]float32{0, 1, 2, 3, 4, 5}).Bytes()
	last, err1 := target.Put(whole.Slice(2, 4), stored[8:])
	first, err2 := target.Put(whole.Slice(0, 2), stored[:8])
	if err := errors.Join(err1, err2); err != nil || first != 1 || last != 3 || !slices.Equal(got, []T{1, 2, 4, 5}) {
		t.Errorf("%T, device %t: put %d and %d elements, giving %v: %v", got, onDevice, first, last, got, err)
	}
}

func TestPut(t *testing.T) {
	for _, onDevice := range []bool{false, true} {
		putColumns[float32](t, onDevice)
		putColumns[float64](t, onDevice)
	}
	target := columnsOfW(t, shard.Device(shard.F32, 16, nil, nil))
	if _, err := target.Put(region.Whole([]int{2, 3}), make([]byte, 24)); !errors.Is(err, shard.ErrInvalid) {
		t.Errorf("a device without a writer gives %v", err)
	}
}

func TestDirectNeedsTheSameBytesInMemory(t *testing.T) {
	whole, data := region.Whole([]int{2, 3}), floats(4)
	target := columnsOfW(t, data)
	mem, _ := data.Bytes()
	if got := target.Direct(whole.Slice(4, 2)); len(got) != 8 || &got[0] != &mem[8] {
		t.Error("the second row does not map onto its memory")
	}
	for _, src := range []region.Region{whole, whole.Slice(0, 1), whole.Slice(3, 2), whole.Slice(1, 3)} {
		if target.Direct(src) != nil {
			t.Errorf("%v is direct, though some of it is not wanted", src)
		}
	}
	for _, data := range []shard.Data{floats(8).As(shard.F64), shard.Device(shard.F32, 16, nil, nil)} {
		if target := columnsOfW(t, data); target.Direct(whole.Slice(4, 2)) != nil {
			t.Errorf("%+v is direct", data)
		}
	}
}
