package safetensors

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/cairnckpt/cairn/internal/format/region"
	"github.com/cairnckpt/cairn/shard"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	single    = "model.safetensors"
	indexName = single + indexSuffix
	part1     = "model-00001-of-00002.safetensors"
	part2     = "model-00002-of-00002.safetensors"
	indexAB   = `{"metadata": {"total_size": 2},` + "\n" + `"weight_map": {"a": "` + part1 + `", "b": "` + part2 + `"}}` + "\n"
)

// tree is a directory's files, by name.
type tree map[string]string

func (files tree) write(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(tb, os.MkdirAll(filepath.Dir(path), 0o777))
		check(tb, os.WriteFile(path, []byte(content), 0o666))
	}
	return dir
}

func readTree(t *testing.T, dir string) tree {
	t.Helper()
	list, err := os.ReadDir(dir)
	check(t, err)
	files := tree{}
	for _, e := range list {
		content := []byte("a directory")
		if !e.IsDir() {
			content, err = os.ReadFile(filepath.Join(dir, e.Name()))
			check(t, err)
		}
		files[e.Name()] = string(content)
	}
	return files
}

// encode builds a file without the package's writer.
func encode(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func member(name string, dtype shard.DType, shape string, from, to int) string {
	return fmt.Sprintf(`"%s":{"dtype":"%s","shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, from, to)
}

func object(members ...string) string { return "{" + strings.Join(members, ",") + "}" }

// bytesFile holds one tensor of bytes, after any other members.
func bytesFile(name, data string, members ...string) string {
	return encode(object(append(members, member(name, shard.U8, fmt.Sprint([]int{len(data)}), 0, len(data)))...), data)
}

// randomFile holds one tensor, "w", whose bytes it also returns.
func randomFile(dtype shard.DType, shape ...int) (string, []byte) {
	data := make([]byte, dtype.Size(region.Volume(shape)))
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	dims := strings.ReplaceAll(fmt.Sprint(shape), " ", ",")
	return encode(object(member("w", dtype, dims, 0, len(data))), string(data)), data
}

func open(tb testing.TB, path string) *Files {
	tb.Helper()
	f, err := Open(path)
	check(tb, err)
	tb.Cleanup(func() { check(tb, f.Close()) })
	return f
}

// contents reads every tensor through State.
func contents(t *testing.T, f *Files) map[string]string {
	t.Helper()
	all := map[string]string{}
	for name, v := range f.State() {
		data := make([]byte, v.Pieces[0].Data.Size())
		check(t, v.Pieces[0].Data.CopyTo(data, 0))
		all[name] = string(data)
	}
	return all
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantMessage(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}
