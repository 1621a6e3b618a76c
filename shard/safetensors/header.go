package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

// A file is the length of its header as a little-endian uint64, the header in
// JSON, and then the tensors, end to end.
const (
	lengthBytes = 8
	maxHeader   = 100_000_000 // as in the reference library
	metadataKey = "__metadata__"
)

// header describes one file.
type header struct {
	metadata map[string]string
	tensors  []tensor // in file order
	start    int64    // where the tensors begin in the file
}

// tensor is an entry and its place among a file's tensors.
type tensor struct {
	shard.Entry
	offset int
}

// readHeader reads the header of a file of the given size, and checks that it
// accounts for every byte.
func readHeader(path string, r io.ReaderAt, size int64) (header, error) {
	start := make([]byte, min(size, sniffBytes))
	if err := readAt(path, r, start, 0); err != nil {
		return header{}, err
	}
	length, err := headerLength(start, size)
	if err != nil {
		return header{}, malformed(path, err)
	}
	text := make([]byte, length)
	if err := readAt(path, r, text, lengthBytes); err != nil {
		return header{}, err
	}
	h, err := parseHeader(text)
	if err != nil {
		return header{}, malformed(path, fmt.Errorf("header: %w", err))
	}
	if err := h.checkLayout(size); err != nil {
		return header{}, malformed(path, err)
	}
	return h, nil
}

// readAt fills p from a part of a file that was there when it was opened.
func readAt(path string, r io.ReaderAt, p []byte, off int64) error {
	n, err := r.ReadAt(p, off)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return malformed(path, fmt.Errorf("it was truncated while open: %w", io.ErrUnexpectedEOF))
	}
	return err
}

func headerLength(start []byte, size int64) (int, error) {
	if len(start) < lengthBytes {
		return 0, cmp.Or(identify(start), fmt.Errorf("it is truncated: %d bytes cannot hold a header", size))
	}
	length := binary.LittleEndian.Uint64(start)
	text := bytes.TrimLeft(start[lengthBytes:], whitespace)
	isObject := len(text) == 0 || text[0] == '{'
	if !isObject || length > math.MaxUint32 {
		if err := identify(start); err != nil {
			return 0, err
		}
		if bytes.HasPrefix(start, []byte("{")) && !bytes.Contains(start, []byte{0}) {
			return 0, errors.New("it is JSON text: if it is an index, its name must end in .json")
		}
	}
	switch {
	case length == 0:
		return 0, errors.New("it starts with zeros where the length of a header should be: copy or download it again")
	case length > maxHeader:
		return 0, fmt.Errorf("a header of %d bytes is over the limit of 100 MB: the file is damaged, or is not safetensors", length)
	case !isObject:
		return 0, errors.New("it has no JSON header: the file is damaged, or is not safetensors")
	case int64(length) > size-lengthBytes:
		return 0, fmt.Errorf("it is truncated: the header alone needs %d bytes, and the file has %d", lengthBytes+length, size)
	}
	return int(length), nil
}

func parseHeader(text []byte) (header, error) {
	h := header{start: int64(lengthBytes + len(text))}
	err := parseObject(text, func(p parser, name string) (err error) {
		if name == metadataKey {
			h.metadata, err = p.textMap()
			return err
		}
		t, err := parseTensor(p, name)
		h.tensors = append(h.tensors, t)
		return err
	})
	slices.SortFunc(h.tensors, func(a, b tensor) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.Size, b.Size), strings.Compare(a.Name, b.Name))
	})
	return h, err
}

func parseTensor(p parser, name string) (tensor, error) {
	var dtype string
	var shape, offsets []int
	err := p.object(func(key string) (err error) {
		switch key {
		case "dtype":
			dtype, err = p.text()
		case "shape":
			shape, err = p.counts(limit.Dimensions)
		case "data_offsets":
			offsets, err = p.counts(2)
		default:
			_, err = p.raw()
		}
		return err
	})
	if err != nil {
		return tensor{}, err
	}
	if dtype == "" || shape == nil || len(offsets) != 2 {
		return tensor{}, errors.New("a tensor needs a dtype, a shape and two data_offsets")
	}
	e := shard.Entry{Name: name, Kind: shard.KindTensor, DType: shard.DType(dtype), Shape: shape, Size: offsets[1] - offsets[0]}
	return tensor{Entry: e, offset: offsets[0]}, checkTensor(e)
}

// checkTensor reports whether the format can hold a tensor. Open and Write
// share it, so that whatever is written can be read.
func checkTensor(e shard.Entry) error {
	if len(e.Name) > limit.NameBytes {
		return fmt.Errorf("the name is over the limit of %d bytes", limit.NameBytes)
	}
	if dtypeRank(e.DType) < 0 {
		return fmt.Errorf("dtype %.40q is unknown to safetensors", e.DType)
	}
	if err := region.CheckShape(e.Shape); err != nil {
		return err
	}
	switch n := region.Volume(e.Shape); {
	case n*e.DType.Bits()%8 != 0:
		return fmt.Errorf("%s%v does not end on a byte", e.DType, e.Shape)
	case e.DType.Size(n) != e.Size:
		return fmt.Errorf("its size of %d bytes disagrees with its shape: %s%v takes %d", e.Size, e.DType, e.Shape, e.DType.Size(n))
	}
	return nil
}

// dtypeRank orders the format's types as the reference library lays them out,
// widest first, which aligns every tensor. It is -1 for any other type.
func dtypeRank(t shard.DType) int {
	return slices.Index([]shard.DType{
		shard.U64, shard.I64, shard.F64, shard.C64, shard.F32, shard.U32, shard.I32,
		shard.BF16, shard.F16, shard.U16, shard.I16,
		shard.F8E5M2FNUZ, shard.F8E4M3FNUZ, shard.F8E8M0, shard.F8E4M3, shard.F8E5M2, shard.I8, shard.U8,
		shard.F6E3M2, shard.F6E2M3, shard.F4, shard.Bool,
	}, t)
}

// checkLayout reports whether the tensors fill the rest of the file exactly.
func (h header) checkLayout(size int64) error {
	end := 0
	for i, t := range h.tensors {
		switch {
		case t.offset < end:
			return fmt.Errorf("the offsets of %.200q and %.200q overlap", h.tensors[i-1].Name, t.Name)
		case t.offset > end:
			return fmt.Errorf("there is a hole of %d bytes before %.200q", t.offset-end, t.Name)
		}
		end += t.Size
	}
	switch extra := size - h.start - int64(end); {
	case extra < 0:
		return fmt.Errorf("it is truncated: it has %d bytes and lacks %d more: copy or download it again", size, -extra)
	case extra > 0:
		return fmt.Errorf("it has %d trailing bytes after the last tensor", extra)
	}
	return nil
}
