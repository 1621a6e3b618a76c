package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"
)

const (
	extension   = ".safetensors"
	indexSuffix = ".index.json" // after the name that a single file would have
	maxIndex    = maxHeader
)

// index maps each tensor's name to its file, relative to the index's directory.
type index map[string]string

func isIndex(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }

func readIndex(path string) (index, error) {
	f, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // only read
	if size > maxIndex {
		return nil, malformed(path, fmt.Errorf("an index of %d bytes is over the limit of 100 MB", size))
	}
	text := make([]byte, size)
	if err := readAt(path, f, text, 0); err != nil {
		return nil, err
	}
	x, err := parseIndex(text)
	if err != nil {
		return nil, malformed(path, cmp.Or(identify(text), err))
	}
	return x, nil
}

func parseIndex(text []byte) (index, error) {
	text, err := toUTF8(text)
	if err != nil {
		return nil, err
	}
	var x index
	err = parseObject(text, func(p parser, key string) (err error) {
		if key == "weight_map" {
			x, err = p.textMap()
		} else {
			_, err = p.raw()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(x) == 0 {
		return nil, errors.New(`it is not an index: it lists no tensors under "weight_map"`)
	}
	for _, name := range slices.Sorted(maps.Keys(x)) {
		// Only the spelling is checked: in the Hub's cache, every file is a
		// link that leads out of the directory.
		file := filepath.Clean(x[name])
		if file == "." || strings.ContainsRune(file, 0) {
			return nil, fmt.Errorf("it puts %.200q in %.200q, which is not a file name", name, x[name])
		}
		if !filepath.IsLocal(file) {
			return nil, fmt.Errorf("it puts %.200q in %.200q, which is outside its directory", name, x[name])
		}
		x[name] = file
	}
	return x, nil
}

// toUTF8 drops a byte order mark, and decodes UTF-16. JSON starts with an ASCII
// character, so even without a mark, a zero in the first two bytes means UTF-16.
func toUTF8(text []byte) ([]byte, error) {
	var order binary.ByteOrder
	switch {
	case len(text) < 2:
	case text[0] == 0xff && text[1] == 0xfe, text[0] != 0 && text[1] == 0:
		order = binary.LittleEndian
	case text[0] == 0xfe && text[1] == 0xff, text[0] == 0 && text[1] != 0:
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(text)/2)
		for i := range units {
			units[i] = order.Uint16(text[2*i:])
		}
		runes := utf16.Decode(units)
		if len(text)%2 != 0 || !slices.Equal(utf16.Encode(runes), units) {
			return nil, errors.New("the text is damaged or truncated UTF-16")
		}
		text = []byte(string(runes))
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not text in UTF-8 or UTF-16")
	}
	return bytes.TrimLeft(text, "\ufeff"), nil
}

// files returns the distinct files, in order.
func (x index) files() []string { return slices.Compact(slices.Sorted(maps.Values(x))) }

func (x index) encode(totalSize int64) ([]byte, error) {
	var doc struct {
		Metadata struct {
			TotalSize int64 `json:"total_size"`
		} `json:"metadata"`
		WeightMap index `json:"weight_map"`
	}
	doc.Metadata.TotalSize, doc.WeightMap = totalSize, x
	text, err := json.MarshalIndent(doc, "", "  ")
	if len(text) >= maxIndex {
		return nil, errors.New("the index would be over the limit of 100 MB: write fewer tensors")
	}
	return append(text, '\n'), err
}
