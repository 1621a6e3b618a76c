package safetensors

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cairnckpt/cairn/shard"
)

// Every call of a source's Load has a fixed cost, so each fills many tensors of
// many files.
const (
	filesPerLoad   = 128
	tensorsPerLoad = 1 << 16
)

// WriteOptions adjusts [Write]. The zero value writes every tensor to one new
// file.
type WriteOptions struct {
	// Include selects entries by name. Nil selects all.
	Include func(name string) bool

	// Rename, if it is set, gives each tensor its name in the files. Include sees the
	// source's names.
	Rename func(name string) string

	// DType, if it is set, is F16, BF16, F32 or F64. Tensors of the other three are converted to
	// it, as by [shard.Converted]. FP8 tensors keep their type, and so do their scales.
	DType shard.DType

	// Metadata becomes the "__metadata__" of each file. It must be valid UTF-8.
	Metadata map[string]string

	// MaxFileSize limits each file, header included; zero is no limit. If the
	// tensors need several files, then for "model.safetensors" Write makes
	// "model-00001-of-00002.safetensors" and so on, and
	// "model.safetensors.index.json". A tensor is never split: one that is over
	// the limit has a file to itself.
	MaxFileSize int64

	// Overwrite replaces what an earlier Write to the same path would have
	// made: the single file, the index and all numbered files. A symbolic link
	// is replaced, not followed. Without Overwrite, finding any of them is an
	// error that matches [io/fs.ErrExist].
	Overwrite bool

	// Shared leaves the files' permissions to the umask. Without it, they are
	// private to the user.
	Shared bool

	// Progress is told how many bytes of tensors have been written. Calls do
	// not overlap, and writing waits for them.
	Progress func(done, total int64)
}

// Written says what [Write] made.
type Written struct {
	Files   []string   // the paths; the last is the one to open: the only file, or the index
	Tensors int        // how many were written
	Bytes   int64      // of the tensors, without headers
	Omitted []Omission // in the source's order
}

// Omission is an entry that was selected, and that safetensors cannot hold.
type Omission struct {
	Entry  shard.Entry
	Reason string
}

// Write exports the tensors of src to path, in a directory that exists. By default it keeps
// their names, types, shapes and bits; the format has no place for attributes.
// A per-rank tensor is written only if rank 0 is its sole owner. If there is no
// tensor to write, Write fails, and still reports what it omitted.
//
// The files are written and synced in a hidden directory beside path, and then
// given their names, the index last. After an error nothing new is left, and
// the old files are as they were. A crash never leaves a partial file at path,
// or an index to files that are missing or mixed. It can leave the hidden
// directory, ".safetensors-*", with any old files that were being replaced.
func Write(ctx context.Context, path string, src shard.Source, opts WriteOptions) (Written, error) {
	written, err := write(ctx, osDisk(opts.Shared), path, src, nil, opts)
	if err != nil {
		return Written{Omitted: written.Omitted}, fmt.Errorf("write %s: %w", path, err)
	}
	return written, nil
}

// write makes a whole model directory unless side is nil.
func write(ctx context.Context, disk disk, path string, src shard.Source, side SideFiles, opts WriteOptions) (w Written, err error) {
	if opts.MaxFileSize < 0 {
		return w, fmt.Errorf("MaxFileSize is negative: %d", opts.MaxFileSize)
	}
	out, err := newOutput(disk, path, slices.Sorted(maps.Keys(side)), opts.Overwrite)
	if err != nil {
		return w, err
	}
	defer out.cleanUp()

	chosen, err := choose(src.Entries(), opts, side != nil)
	if err != nil {
		return w, err
	}
	entries := chosen.entries
	w = Written{Tensors: len(entries), Omitted: chosen.omitted}
	if len(entries) == 0 {
		return w, fmt.Errorf("no tensor is selected: of %d entries, %d match and cannot be written", len(src.Entries()), len(w.Omitted))
	}
	for _, e := range entries {
		w.Bytes += int64(e.Size)
	}
	files, err := layOut(out.name, entries, opts.Metadata, opts.MaxFileSize)
	if err != nil {
		return w, err
	}
	for _, name := range out.side {
		if err := out.writeWhole(name, side[name]); err != nil {
			return w, err
		}
	}
	c := copier{src: src, chosen: chosen, dtype: opts.DType, out: out, total: w.Bytes, progress: opts.Progress}
	for group := range slices.Chunk(files, filesPerLoad) {
		if err := c.writeFiles(ctx, group); err != nil {
			return w, err
		}
	}
	if len(files) > 1 || side != nil {
		if err := writeIndex(out, files, w.Bytes); err != nil {
			return w, err
		}
	}
	if err := ctx.Err(); err != nil {
		return w, err
	}
	for _, name := range out.names {
		w.Files = append(w.Files, filepath.Join(out.dir, name))
	}
	return w, out.publish()
}

func writeIndex(out *output, files []layout, totalSize int64) error {
	x := index{}
	for _, f := range files {
		for _, t := range f.tensors {
			x[t.Name] = f.name
		}
	}
	text, err := x.encode(totalSize)
	if err != nil {
		return err
	}
	return out.writeWhole(out.name+indexSuffix, text)
}

// copier has a source load its tensors straight into files.
type copier struct {
	src      shard.Source
	chosen   choice
	dtype    shard.DType // to which floats are converted, if any
	out      *output
	progress func(done, total int64)

	mu          sync.Mutex // also guards each sink's count
	done, total int64
}

func (c *copier) writeFiles(ctx context.Context, files []layout) error {
	var sinks []sink
	for _, f := range files {
		w, err := c.out.create(f.name, f.header)
		if err != nil {
			return err
		}
		for i := range f.tensors {
			t := &f.tensors[i]
			sinks = append(sinks, sink{copier: c, entry: &t.Entry, file: w, start: int64(len(f.header) + t.offset)})
		}
	}
	for batch := range slices.Chunk(sinks, tensorsPerLoad) {
		if err := c.load(ctx, batch); err != nil {
			return err
		}
	}
	return c.out.finish()
}

func (c *copier) load(ctx context.Context, sinks []sink) error {
	state := make(shard.State, len(sinks))
	for i := range sinks {
		e := sinks[i].entry
		v := shard.Tensor(e.Shape, shard.Piece{Data: shard.Device(e.DType, e.Size, nil, &sinks[i])})
		v.Owner = e.Owner
		v.Convert = e.DType == c.dtype
		state[c.chosen.sourceName(e.Name)] = v
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := c.src.Load(ctx, state); err != nil {
		return err
	}
	// Bytes that the source skipped would pass for zeros.
	for _, s := range sinks {
		if s.count < s.entry.Size {
			return fmt.Errorf("the source gave %d of the %d bytes of %.200q", s.count, s.entry.Size, s.entry.Name)
		}
	}
	return nil
}

// sink is one tensor's place in a file.
type sink struct {
	*copier
	entry *shard.Entry
	file  io.WriterAt
	start int64
	count int // bytes written; no more than the size, though a source may repeat itself
}

func (s *sink) WriteAt(p []byte, off int64) (int, error) {
	n, err := s.file.WriteAt(p, s.start+off)
	s.mu.Lock()
	defer s.mu.Unlock()
	fresh := min(n, s.entry.Size-s.count)
	s.count += fresh
	s.done += int64(fresh)
	if s.progress != nil && fresh > 0 {
		s.progress(s.done, s.total)
	}
	return n, err
}
