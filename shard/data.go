package shard

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"unsafe"
)

// Element is a Go type that [Mem] can view as tensor elements.
type Element interface {
	~bool | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uint | ~int8 | ~int16 | ~int32 | ~int64 | ~int |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Data is a sequence of elements in row-major order, in memory or on a device.
type Data struct {
	dtype  DType
	size   int
	mem    []byte
	device *device
}

type device struct {
	r     io.ReaderAt
	w     io.WriterAt
	base  int64
	whole *device // that this one is a slice of, or nil
}

// Mem views a slice as data, without copying it.
func Mem[T Element](s []T) Data {
	return memAt(unsafe.Pointer(unsafe.SliceData(s)), dtypeOf(reflect.TypeFor[T]().Kind()), len(s))
}

func memAt(first unsafe.Pointer, dtype DType, count int) Data {
	size := dtype.Size(count)
	return Data{dtype: dtype, size: size, mem: unsafe.Slice((*byte)(first), size)}
}

// Device describes size bytes that Go cannot address, such as GPU memory.
// Saving needs r and restoring needs w; the other may be nil. Both are called
// from several goroutines at once, and w only with verified bytes.
//
// Two values whose w is the same are taken to be one buffer, as tied weights
// are. If both have an r, a load writes that buffer once, and reads it back to
// check that the other value is equal. Without an r it writes both, unchecked.
func Device(dtype DType, size int, r io.ReaderAt, w io.WriterAt) Data {
	return Data{dtype: dtype, size: size, device: &device{r: r, w: w}}
}

// As gives the same bytes another element type, for types that Go lacks:
// Mem(bits).As(BF16). It converts nothing; for that, see [Converted].
func (d Data) As(dtype DType) Data {
	d.dtype = dtype
	return d
}

// DType returns the type of the elements.
func (d Data) DType() DType { return d.dtype }

// Size returns the length in bytes.
func (d Data) Size() int { return d.size }

// Bytes returns the memory behind d, or false if d is on a device.
func (d Data) Bytes() ([]byte, bool) { return d.mem, d.device == nil }

// Address says where d starts, so that a [Source] can find the values that share
// a buffer: they have equal spaces, and ranges that overlap. The space identifies
// a device, and is nil for Go's own memory. Use it only to compare, or as a map's
// key. Known is false for a device that lacks a reader or a writer, or whose writer
// is of a zero-size type and so can hold no bytes.
func (d Data) Address() (space any, start uint64, known bool) {
	if d.device == nil {
		return nil, uint64(uintptr(unsafe.Pointer(unsafe.SliceData(d.mem)))), true
	}
	w := reflect.ValueOf(d.device.w)
	switch {
	case d.device.r == nil || d.device.w == nil || reflect.Indirect(w).IsValid() && reflect.Indirect(w).Type().Size() == 0:
		return nil, 0, false
	case w.Comparable():
		space = d.device.w
	case w.Kind() == reflect.Slice:
		space = sliceIdentity{w.Type(), w.UnsafePointer()}
	default:
		space = cmp.Or(d.device.whole, d.device)
	}
	return space, uint64(d.device.base), true
}

// sliceIdentity stands for a writer that is a slice, which == cannot compare.
type sliceIdentity struct {
	typ   reflect.Type
	first unsafe.Pointer
}

// CopyTo fills p from the bytes of d that start at off.
func (d Data) CopyTo(p []byte, off int) error {
	switch {
	case off < 0 || off > d.size-len(p):
		return d.outOfRange(off, len(p))
	case d.device == nil:
		copy(p, d.mem[off:])
		return nil
	case d.device.r == nil:
		return fmt.Errorf("%w: a Device without a reader cannot be saved", ErrInvalid)
	}
	n, err := d.device.r.ReadAt(p, d.device.base+int64(off))
	if errors.Is(err, io.EOF) {
		err = nil // a full read may end with io.EOF, and a short one shows in n
	}
	return transferError("read", n, len(p), err)
}

// CopyFrom writes p over the bytes of d that start at off.
func (d Data) CopyFrom(p []byte, off int) error {
	switch {
	case off < 0 || off > d.size-len(p):
		return d.outOfRange(off, len(p))
	case d.device == nil:
		copy(d.mem[off:], p)
		return nil
	case d.device.w == nil:
		return fmt.Errorf("%w: a Device without a writer cannot be restored", ErrInvalid)
	}
	n, err := d.device.w.WriteAt(p, d.device.base+int64(off))
	return transferError("write", n, len(p), err)
}

func (d Data) outOfRange(off, n int) error {
	return fmt.Errorf("%w: %d bytes at offset %d are outside data of %d bytes", ErrInvalid, n, off, d.size)
}

func transferError(verb string, got, want int, err error) error {
	if got == want && err == nil {
		return nil
	}
	if err == nil {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("device %s moved %d of %d bytes: %w", verb, got, want, err)
}

// slice returns elements [from, to), which must be in range.
func (d Data) slice(from, to int) Data {
	lo, hi := d.dtype.Size(from), d.dtype.Size(to)
	d.size = hi - lo
	if d.device == nil {
		d.mem = d.mem[lo:hi]
	} else {
		d.device = &device{r: d.device.r, w: d.device.w, base: d.device.base + int64(lo), whole: cmp.Or(d.device.whole, d.device)}
	}
	return d
}

func dtypeOf(kind reflect.Kind) DType {
	switch kind {
	case reflect.Bool:
		return Bool
	case reflect.Uint8:
		return U8
	case reflect.Uint16:
		return U16
	case reflect.Uint32:
		return U32
	case reflect.Uint64, reflect.Uint:
		return U64
	case reflect.Int8:
		return I8
	case reflect.Int16:
		return I16
	case reflect.Int32:
		return I32
	case reflect.Int64, reflect.Int:
		return I64
	case reflect.Float32:
		return F32
	case reflect.Float64:
		return F64
	case reflect.Complex64:
		return C64
	default:
		return C128
	}
}
