package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/shard"
)

// Files is an open set of safetensors files. It is safe for concurrent use.
type Files struct {
	// Logger, if it is set, is warned of an FP8 tensor that Load converts without its scale.
	Logger *slog.Logger

	files   []*file
	entries []shard.Entry
	stored  map[string]stored
	dir     string // empty unless a directory was opened
}

var _ shard.Source = (*Files)(nil)

type file struct {
	*os.File
	name     string // within the set
	metadata map[string]string
}

// stored reads one tensor's bytes.
type stored struct {
	file  *file
	start int64
}

func (s stored) ReadAt(p []byte, off int64) (int, error) {
	if err := readAt(s.file.Name(), s.file, p, s.start+off); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Open checks the headers at path, and keeps the files open until Close. The
// path is one of these, and symbolic links are followed:
//
//   - A safetensors file.
//   - An index, whose name ends in ".json". The set is every tensor in the
//     files that it names, even one that it does not list.
//   - A directory with one index, which decides the set.
//   - A directory with no index. The set is all its ".safetensors" files, and
//     numbered ones must be complete.
//
// The set has nothing from a directory's folders: see [Files.LeftOut].
// No name may be in two files. Any fault in what path holds is [ErrMalformed];
// the error is [fs.ErrNotExist] only if path itself is missing.
func Open(path string) (*Files, error) {
	f := &Files{stored: map[string]stored{}}
	if err := f.add(path); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	slices.SortFunc(f.entries, func(a, b shard.Entry) int { return strings.Compare(a.Name, b.Name) })
	return f, nil
}

func (f *Files) add(path string) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case info.IsDir():
		return f.addDirectory(path)
	case !isIndex(path):
		return f.addFile(filepath.Split(path))
	}
	x, err := readIndex(path)
	if err != nil {
		return err
	}
	return f.addIndex(path, x)
}

func (f *Files) addIndex(path string, x index) error {
	for _, name := range x.files() {
		if err := f.addFile(filepath.Dir(path), name); err != nil {
			return fmt.Errorf("%w (named by %s)", err, filepath.Base(path))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x)) {
		if s, ok := f.stored[name]; !ok || s.file.name != x[name] {
			return malformed(path, fmt.Errorf("it puts %.200q in %s, which lacks that tensor", name, x[name]))
		}
	}
	return nil
}

func (f *Files) addFile(dir, name string) error {
	path := filepath.Join(dir, name)
	opened, size, err := openRegular(path)
	if err != nil {
		return err
	}
	added := &file{File: opened, name: name}
	f.files = append(f.files, added)
	h, err := readHeader(path, opened, size)
	if err != nil {
		return err
	}
	if len(f.entries)+len(h.tensors) > limit.Entries {
		return malformed(path, fmt.Errorf("it takes the set over the limit of %d tensors", limit.Entries))
	}
	added.metadata = h.metadata
	for _, t := range h.tensors {
		if other, ok := f.stored[t.Name]; ok {
			return malformed(path, fmt.Errorf("duplicate name %.200q, also in %s: the set is ambiguous, so open one file", t.Name, other.file.name))
		}
		f.stored[t.Name] = stored{file: added, start: h.start + int64(t.offset)}
		f.entries = append(f.entries, t.Entry)
	}
	return nil
}

// openRegular looks before it opens, because opening a pipe blocks.
func openRegular(path string) (*os.File, int64, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, 0, malformed(path, errors.New("the file is missing, or is a broken link"))
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, malformed(path, errors.New("it is not a regular file"))
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

// Entries lists the tensors by name. The caller must not change them.
func (f *Files) Entries() []shard.Entry { return f.entries }

// LeftOut lists the ".safetensors" files that are in the directory which was opened, or at any
// depth below it, and are not in the set. The paths are relative to that directory, with slashes.
func (f *Files) LeftOut() (paths []string) {
	if f.dir == "" {
		return nil
	}
	for path := range below(f.dir) {
		if !slices.ContainsFunc(f.files, func(added *file) bool { return added.name == path }) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Metadata returns a copy of the files' "__metadata__", merged. Where files
// disagree, the key has its value from the first file by name, and each file
// with another value adds it under "key@file". The "metadata" of an index is
// left out: it describes the files, and [Write] works it out again.
func (f *Files) Metadata() map[string]string {
	merged := map[string]string{}
	for _, file := range slices.Backward(f.files) {
		maps.Copy(merged, file.metadata)
	}
	for _, file := range f.files {
		for _, key := range slices.Sorted(maps.Keys(file.metadata)) {
			value := file.metadata[key]
			for held, taken := merged[key]; taken && held != value; held, taken = merged[key] {
				key += "@" + file.name
			}
			merged[key] = value
		}
	}
	return merged
}

// State describes every tensor whole, for a job of one rank to save. The bytes
// stay in the files, which must stay open and unchanged until the save has read
// them. Reading from a file that has shrunk is an error.
func (f *Files) State() shard.State {
	state := make(shard.State, len(f.entries))
	for _, e := range f.entries {
		data := shard.Device(e.DType, e.Size, f.stored[e.Name], nil)
		state[e.Name] = shard.Tensor(slices.Clone(e.Shape), shard.Piece{Data: data})
	}
	return state
}

// Close closes the files. After it, reading a tensor fails with [fs.ErrClosed].
// Closing again does nothing.
func (f *Files) Close() error {
	var errs []error
	for _, file := range f.files {
		if err := file.Close(); !errors.Is(err, fs.ErrClosed) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
