package safetensors

import (
	"encoding/binary"
	"errors"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/shard"
)

// A header that is accepted accounts for the whole file, and can be written.
func FuzzHeader(f *testing.F) {
	for _, tc := range badFiles {
		f.Add(tc.content)
	}
	f.Add(bytesFile("a", "12", `"__metadata__":{"k":"\ud83d\ude00"}`, member("e", shard.F4, "[0,2]", 0, 0)))
	f.Fuzz(func(t *testing.T, content string) {
		h, err := readHeader("f", strings.NewReader(content), int64(len(content)))
		if err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		if err != nil || len(h.tensors) == 0 {
			return
		}
		var entries []shard.Entry
		size := int(h.start)
		for _, tensor := range h.tensors {
			entries, size = append(entries, tensor.Entry), size+tensor.Size
		}
		if size != len(content) {
			t.Fatalf("the header accounts for %d of %d bytes", size, len(content))
		}
		files, err := layOut("f", entries, h.metadata, 0)
		check(t, err)
		written := string(files[0].header) + content[h.start:]
		again, err := readHeader("f", strings.NewReader(written), files[0].size)
		check(t, err)
		if len(again.tensors) != len(entries) || !maps.Equal(again.metadata, h.metadata) {
			t.Fatalf("%+v was written as %+v", h, again)
		}
	})
}

// An index that is accepted stays in its directory, and can be written.
func FuzzIndex(f *testing.F) {
	for _, text := range []string{indexAB, "\ufeff" + indexAB, toUTF16(binary.LittleEndian, "\ufeff"+indexAB), `{"weight_map":{"a":"b/../../c"}}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		x, err := parseIndex(text)
		if err != nil {
			return
		}
		for _, name := range x.files() {
			if !strings.HasPrefix(filepath.Join("root", name), "root"+string(filepath.Separator)) {
				t.Fatalf("%q is outside", name)
			}
		}
		text, err = x.encode(0)
		check(t, err)
		if again, err := parseIndex(text); err != nil || !maps.Equal(x, again) {
			t.Fatalf("%q was written as %q: %v", x, again, err)
		}
	})
}
