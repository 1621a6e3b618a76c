package spool

import (
	"context"
	"path/filepath"
	"time"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/base/vfs"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/format"
)

// Cache holds downloaded chunks of one stored shard for the ranks of a node. It
// is a sparse file: a byte for each chunk that says whether it is there, and
// then a place for each chunk's plain bytes. It is never synced, and its
// readers verify what they read.
type Cache struct {
	file    vfs.File
	offsets []int64
}

// OpenCache opens a shard's cache, making it if create is set.
func (s *Spool) OpenCache(x *format.Index, create bool) (*Cache, error) {
	mode, path := vfs.Write|vfs.Uncached, s.path(File{ID: x.ID, Rank: x.Rank, kind: cached})
	if create {
		mode |= vfs.Create
		if err := vfs.MkdirAll(s.fs, filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	f, err := s.fs.Open(path, mode)
	if err != nil {
		return nil, err
	}
	c := &Cache{file: f, offsets: make([]int64, len(x.Chunks))}
	at := len(x.Chunks)
	for i := range x.Chunks {
		size := int(x.Chunks[i].Plain)
		if size%vfs.Align == 0 {
			at = pool.AlignUp(at)
		}
		c.offsets[i], at = int64(at), at+size
	}
	return c, nil
}

// Has returns a test for which of the chunks first to last are there now.
func (c *Cache) Has(first, last int) func(chunk int) bool {
	flags := make([]byte, last-first+1)
	_, _ = c.file.ReadAt(flags, int64(first)) // what cannot be read is not there
	return func(chunk int) bool { return flags[chunk-first] != 0 }
}

// Read fills p with a chunk.
func (c *Cache) Read(chunk int, p []byte) bool {
	n, _ := c.file.ReadAt(p, c.offsets[chunk])
	return n == len(p)
}

// Write adds a chunk.
func (c *Cache) Write(chunk int, plain []byte) error {
	if _, err := c.file.WriteAt(plain, c.offsets[chunk]); err != nil {
		return err
	}
	_, err := c.file.WriteAt([]byte{1}, int64(chunk))
	return err
}

// Claim waits until no other rank is downloading any of the chunks first to
// last, and keeps them off until release. A rank that hangs is waited for only
// so long.
func (c *Cache) Claim(ctx context.Context, first, last int) (release func()) {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	backoff := wait.Backoff{Min: time.Millisecond, Max: 20 * time.Millisecond}
	for {
		if release, ok := c.file.TryLock(int64(first), int64(last-first+1)); ok {
			return release
		}
		if wait.Sleep(ctx, backoff.Next()) != nil {
			return func() {}
		}
	}
}

// Close closes the file.
func (c *Cache) Close() { _ = c.file.Close() } // a chunk that it loses is a miss
