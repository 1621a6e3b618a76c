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

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/shard"
)

// Files is an open set of safetensors files. It is safe for concurrent use.
type Files struct {
	// Logger, if it is set, is warned of an FP8 tensor that Load converts without its scale.
	Logger *slog.Logger

	files   []*file
	entries []shard.Entry
	tensors map[string]*stored
	path    string // that was opened
	isDir   bool
}

var _ shard.Source = (*Files)(nil)

type file struct {
	*os.File
	name     string // within the set
	metadata map[string]string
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
// The set has nothing from a directory's folders, and no variant of its default weights: see
// [Files.LeftOut]. No name may be in two files, except that the per-rank files which PyTorch DCP
// has written to a directory are put together. Any fault in what path holds is [ErrMalformed];
// the error is [fs.ErrNotExist] only if path itself is missing.
func Open(path string) (*Files, error) { return OpenVariant(path, "") }

// OpenVariant is like [Open] for one variant of a directory's weights, such as "fp16" for
// model.fp16.safetensors. The empty variant is the default.
func OpenVariant(path, variant string) (*Files, error) {
	f := &Files{tensors: map[string]*stored{}, path: path}
	err := f.add(variant)
	if err == nil {
		err = f.list()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Files) add(variant string) error {
	switch info, err := os.Stat(f.path); {
	case err != nil:
		return err
	case info.IsDir():
		f.isDir = true
		return f.addDirectory(variant)
	case variant != "":
		return fmt.Errorf("%s is a file, and only a directory has variants", f.path)
	case !isIndex(f.path):
		return f.addFile(filepath.Split(f.path))
	}
	x, err := readIndex(f.path)
	if err != nil {
		return err
	}
	return f.addIndex(f.path, x)
}

// list makes the entries, once all files have been added.
func (f *Files) list() error {
	for _, name := range slices.Sorted(maps.Keys(f.tensors)) {
		t := f.tensors[name]
		if t.boxed {
			if err := t.putTogether(); err != nil {
				return malformed(f.path, err)
			}
		}
		f.entries = append(f.entries, t.entry)
	}
	return nil
}

func (f *Files) addIndex(path string, x index) error {
	for _, name := range x.files() {
		if err := f.addFile(filepath.Dir(path), name); err != nil {
			return fmt.Errorf("%w (named by %s)", err, filepath.Base(path))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x)) {
		if t := f.tensors[name]; t == nil || !slices.ContainsFunc(t.pieces, func(p piece) bool { return p.file.name == x[name] }) {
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
	added.metadata = h.metadata
	var offsets dcpOffsets
	if f.isDir { // A file that is opened by itself has its pieces as its tensors.
		if offsets, err = parseDCPOffsets(h.metadata); err != nil {
			return malformed(path, err)
		}
	}
	for _, t := range h.tensors {
		if err := f.addPiece(added, h.start+int64(t.offset), t.Entry, offsets[t.Name].First); err != nil {
			return malformed(path, err)
		}
	}
	if len(f.tensors) > limit.Entries {
		return malformed(path, fmt.Errorf("it takes the set over the limit of %d tensors", limit.Entries))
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

// Metadata returns a copy of the files' "__metadata__", merged. Where files
// disagree, the key has its value from the first file by name, and each file
// with another value adds it under "key@file". The "metadata" of an index is
// left out: it describes the files, and [Write] works it out again. So are
// the offsets of DCP's pieces, once those have been put together.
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
	if f.hasPieces() {
		dropDCPKeys(merged)
	}
	return merged
}

// State describes every tensor whole, for a job of one rank to save. The bytes
// stay in the files, which must stay open and unchanged until the save has read
// them. Reading from a file that has shrunk is an error.
func (f *Files) State() shard.State {
	state := make(shard.State, len(f.entries))
	for _, e := range f.entries {
		v := shard.Tensor(slices.Clone(e.Shape))
		for _, p := range f.tensors[e.Name].pieces {
			data := shard.Device(e.DType, e.DType.Size(p.region.Count), p, nil)
			v.Pieces = append(v.Pieces, shard.Piece{Data: data, Offset: slices.Clone(p.region.Offset), Shape: slices.Clone(p.region.Shape)})
		}
		state[e.Name] = v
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
