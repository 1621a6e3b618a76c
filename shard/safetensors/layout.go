package safetensors

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cairnckpt/cairn/shard"
)

const alignment = 8 // of the first tensor, and so of the widest type

// layout is a file that is yet to be written.
type layout struct {
	name    string
	header  []byte   // with its length and padding
	tensors []tensor // in file order
	size    int64
}

// layOut spreads entries, in order, over files of at most maxSize bytes. A
// single file has the given name, and several are its numbered parts.
func layOut(name string, entries []shard.Entry, metadata map[string]string, maxSize int64) ([]layout, error) {
	opening, err := openHeader(metadata)
	if err != nil {
		return nil, err
	}
	files := []layout{newLayout(name, opening, entries)}
	if maxSize > 0 && files[0].size > maxSize && len(entries) > 1 {
		groups := split(entries, int64(len(opening)+alignment), maxSize)
		files = files[:0]
		for i, group := range groups {
			files = append(files, newLayout(part{name, i + 1, len(groups)}.String(), opening, group))
		}
	}
	for _, f := range files {
		if size := len(f.header) - lengthBytes; size > maxHeader {
			return nil, fmt.Errorf("a header of %d bytes would be over the limit of 100 MB: write less metadata, or smaller files", size)
		}
	}
	return files, nil
}

// split starts a new group whenever the next entry might not fit.
func split(entries []shard.Entry, overhead, maxSize int64) [][]shard.Entry {
	var groups [][]shard.Entry
	var member []byte
	first, size := 0, overhead
	for i, e := range entries {
		// The offset is not known yet, but has no more digits than maxSize.
		member = appendMember(member[:0], tensor{Entry: e, offset: int(maxSize)})
		cost := int64(len(member) + e.Size)
		if i > first && size+cost > maxSize {
			groups = append(groups, entries[first:i])
			first, size = i, overhead
		}
		size += cost
	}
	return append(groups, entries[first:])
}

// newLayout lays out at least one entry, as the reference library does.
func newLayout(name string, opening []byte, entries []shard.Entry) layout {
	tensors := make([]tensor, len(entries))
	for i, e := range entries {
		tensors[i].Entry = e
	}
	slices.SortFunc(tensors, func(a, b tensor) int {
		return cmp.Or(cmp.Compare(dtypeRank(a.DType), dtypeRank(b.DType)), strings.Compare(a.Name, b.Name))
	})
	header, end := slices.Clone(opening), 0
	for i := range tensors {
		tensors[i].offset = end
		end += tensors[i].Size
		header = appendMember(header, tensors[i])
	}
	header[len(header)-1] = '}'
	for len(header)%alignment != 0 {
		header = append(header, ' ')
	}
	binary.LittleEndian.PutUint64(header, uint64(len(header)-lengthBytes))
	return layout{name: name, header: header, tensors: tensors, size: int64(len(header) + end)}
}

// openHeader returns what comes before the first tensor in a header, with room
// for the length.
func openHeader(metadata map[string]string) ([]byte, error) {
	b := append(make([]byte, lengthBytes), '{')
	if len(metadata) == 0 {
		return b, nil
	}
	b = append(b, `"`+metadataKey+`":{`...)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if !utf8.ValidString(key) || !utf8.ValidString(metadata[key]) {
			return nil, fmt.Errorf("metadata %.200q is not valid UTF-8", key)
		}
		b = append(appendString(b, key), ':')
		b = append(appendString(b, metadata[key]), ',')
	}
	if len(b) > maxHeader {
		return nil, errors.New("the metadata is over a header's limit of 100 MB")
	}
	return append(b[:len(b)-1], "},"...), nil
}

// appendMember appends a tensor's part of a header, and a comma.
func appendMember(b []byte, t tensor) []byte {
	b = fmt.Appendf(appendString(b, t.Name), `:{"dtype":"%s","shape":[`, t.DType)
	for i, d := range t.Shape {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, int64(d), 10)
	}
	return fmt.Appendf(b, `],"data_offsets":[%d,%d]},`, t.offset, t.offset+t.Size)
}
