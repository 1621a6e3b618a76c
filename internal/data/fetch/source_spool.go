package fetch

import (
	"context"
	"errors"
	"io/fs"
	"sort"
	"sync"

	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/data/spool"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// spoolSource reads the file that a save left in this node's spool. The file may be
// corrupt, or may be overwritten by a later save while it is read. That costs a
// download and a warning, and says nothing about the checkpoint.
type spoolSource struct {
	*Fetcher
	shard   *spool.Shard
	index   *format.Index // of that file
	warning sync.Once
}

// openSpoolSource looks in the spool for the shard that was committed, and returns nil
// if it is not there.
func (f *Fetcher) openSpoolSource(rank int) *spoolSource {
	s := &spoolSource{Fetcher: f}
	files, err := f.spooled()
	if err != nil {
		s.warn(err)
	}
	for _, file := range files {
		if file.Rank != rank {
			continue
		}
		s.shard, s.index, err = f.openSpooled(file)
		if err != nil {
			s.warn(err)
		}
		if s.shard != nil {
			return s
		}
	}
	return nil
}

// openSpooled opens a file of the spool and reads its index. It returns no shard, and no
// error, if the file cannot stand in for the committed shard through no fault of its own.
func (f *Fetcher) openSpooled(file spool.File) (*spool.Shard, *format.Index, error) {
	shard, err := f.Spool.OpenShard(file)
	if errors.Is(err, fs.ErrNotExist) { // a later save has reused it since the listing
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	if shard.Content != f.Manifest.Shards[file.Rank].Content { // another launch gave out the same id
		shard.Close()
		return nil, nil, nil
	}
	x, err := f.indexes.get(indexKey{file: file}, shard.Index)
	if err != nil {
		shard.Close()
		return nil, nil, err
	}
	return shard, x, nil
}

// read delivers chunks up to the first bad one, and passes on that one and those after it.
func (s *spoolSource) read(ctx context.Context, req request, rest sources) error {
	delivered, err := s.readFile(ctx, req)
	if err == nil || isSinkError(err) {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.warn(object.ReadError(s.Manifest.ID, s.shard.Name, err))
	req.chunks = req.chunks[delivered:]
	return rest.read(ctx, req)
}

// readFile reads the chunks as one range of the file, which they are because the spans of
// a shard that is in the spool are cut by that file's index.
func (s *spoolSource) readFile(ctx context.Context, req request) (delivered int, err error) {
	table := s.index.Chunks
	req.to = req.to.countedIn(&s.Read.Spool)
	if !s.shard.Direct() {
		return req.worker.stream(s.shard.Section(rangeOf(table, req.chunks)), table, req.chunks, req.to)
	}
	buf, err := s.staging.Get(ctx)
	if err != nil {
		return 0, err
	}
	defer s.staging.Put(buf)
	for delivered < len(req.chunks) {
		group := fitting(table, req.chunks[delivered:], len(buf))
		start, size := rangeOf(table, group)
		stored, err := s.shard.ReadAligned(buf, start, size)
		if err != nil {
			return delivered, err
		}
		n, err := req.worker.decodeAll(req.to, table, group, stored)
		delivered += n
		if err != nil {
			return delivered, err
		}
	}
	return delivered, nil
}

// fitting returns as many of a span's first chunks as an aligned read of the given size can bring.
func fitting(table []format.Chunk, span []int, size int) []int {
	end := table[span[0]].Offset/vfs.Align*vfs.Align + int64(size)
	return span[:sort.Search(len(span), func(i int) bool { return table[span[i]].End() > end })]
}

// warn logs the first failure only, since a bad file tends to fail every read.
func (s *spoolSource) warn(err error) {
	s.warning.Do(func() {
		s.Logger.Warn("a copy in the spool is bad; reading another instead", "checkpoint", s.Manifest.ID, "error", err)
	})
}

func (s *spoolSource) close() { s.shard.Close() }
