package shard_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

// buffer is a device that takes what fits, and does not complain.
type buffer []byte

func (b buffer) WriteAt(p []byte, off int64) (int, error) { return copy(b[off:], p), nil }

type brokenDevice struct{ err error }

func (d brokenDevice) ReadAt([]byte, int64) (int, error)      { return 0, d.err }
func (d brokenDevice) WriteAt(p []byte, _ int64) (int, error) { return len(p), d.err }

func wantMem[T shard.Element](t *testing.T, dtype shard.DType, size int) {
	t.Helper()
	if d := shard.Mem(make([]T, 3)); d.DType() != dtype || d.Size() != 3*size || dtype.Len(d.Size()) != 3 {
		t.Errorf("three of %T are %d bytes of %s", *new(T), d.Size(), d.DType())
	}
}

func TestMemKnowsEveryElement(t *testing.T) {
	type token int32
	wantMem[bool](t, shard.Bool, 1)
	wantMem[uint8](t, shard.U8, 1)
	wantMem[uint16](t, shard.U16, 2)
	wantMem[uint32](t, shard.U32, 4)
	wantMem[uint64](t, shard.U64, 8)
	wantMem[uint](t, shard.U64, 8)
	wantMem[int8](t, shard.I8, 1)
	wantMem[int16](t, shard.I16, 2)
	wantMem[token](t, shard.I32, 4)
	wantMem[int64](t, shard.I64, 8)
	wantMem[int](t, shard.I64, 8)
	wantMem[float32](t, shard.F32, 4)
	wantMem[float64](t, shard.F64, 8)
	wantMem[complex64](t, shard.C64, 8)
	wantMem[complex128](t, shard.C128, 16)
}

func TestPackedAndUnknownSizes(t *testing.T) {
	if f4, f6, unknown := shard.F4.Size(6), shard.F6E2M3.Len(3), shard.DType("Q4").Len(8); f4 != 3 || f6 != 4 || unknown != 0 {
		t.Errorf("got %d, %d and %d", f4, f6, unknown)
	}
}

func TestMemIsAView(t *testing.T) {
	bits := []uint16{0x0201, 0}
	d := shard.Mem(bits).As(shard.BF16)
	err := d.CopyFrom([]byte{3, 4}, 2)
	if mem, ok := d.Bytes(); err != nil || !ok || string(mem) != "\x01\x02\x03\x04" || bits[1] != 0x0403 || d.DType() != shard.BF16 {
		t.Errorf("got %x and %x as %s: %v", mem, bits, d.DType(), err)
	}
}

func TestCopiesStayInRange(t *testing.T) {
	mem, dev := []byte("abcd"), []byte("abcd")
	for _, d := range []shard.Data{shard.Mem(mem), shard.Device(shard.U8, 4, bytes.NewReader(dev), buffer(dev))} {
		got := make([]byte, 3)
		if err := errors.Join(d.CopyFrom([]byte("XY"), 2), d.CopyTo(got, 1)); err != nil || string(got) != "bXY" {
			t.Errorf("got %q, %v", got, err)
		}
		for _, off := range []int{-1, 2} {
			for _, err := range []error{d.CopyTo(got, off), d.CopyFrom(got, off)} {
				if !errors.Is(err, shard.ErrInvalid) || !strings.Contains(err.Error(), "outside data of 4 bytes") {
					t.Errorf("3 bytes at %d: %v", off, err)
				}
			}
		}
	}
}

func TestDeviceFailures(t *testing.T) {
	cause, p := errors.New("link down"), make([]byte, 4)
	none := shard.Device(shard.U8, 4, nil, nil)
	short := shard.Device(shard.U8, 4, brokenDevice{}, make(buffer, 3))
	broken := shard.Device(shard.U8, 4, brokenDevice{cause}, brokenDevice{cause})
	for message, tc := range map[string]struct{ got, want error }{
		"without a reader":   {none.CopyTo(p, 0), shard.ErrInvalid},
		"without a writer":   {none.CopyFrom(p, 0), shard.ErrInvalid},
		"read moved 0 of 4":  {short.CopyTo(p, 0), io.ErrUnexpectedEOF},
		"write moved 3 of 4": {short.CopyFrom(p, 0), io.ErrUnexpectedEOF},
		"device read":        {broken.CopyTo(p, 0), cause},
		"device write":       {broken.CopyFrom(p, 0), cause},
	} {
		if !errors.Is(tc.got, tc.want) || !strings.Contains(tc.got.Error(), message) {
			t.Errorf("got %v, want %q and %v", tc.got, message, tc.want)
		}
	}
	if _, ok := none.Bytes(); ok {
		t.Error("a device claims to be memory")
	}
}
