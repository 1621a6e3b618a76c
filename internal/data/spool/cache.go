package spool

import (
	"bytes"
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
	offsets []int64 // of each chunk's place in the file
}

// OpenCache opens a shard's cache, making it if create is set.
func (s *Spool) OpenCache(x *format.Index, create bool) (*Cache, error) {
	mode, path := vfs.Write|vfs.Uncached, s.path(File{ID: x.ID, Rank: x.Rank, kind: cached})
	if create {
		mode |= vfs.Create
		if err := vfs.MkdirAll(s.fs, filepath.Dir(path)); err != nil {
			return nil, err
		}
		s.label(origin{})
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
			at = pool.AlignUp(at) // so that it can be read with direct I/O
		}
		c.offsets[i] = int64(at)
		at += size
	}
	return c, nil
}

// Has returns a test for which of the chunks first to last are there now.
func (c *Cache) Has(first, last int) func(chunk int) bool {
	flags := c.flags(first, last)
	return func(chunk int) bool { return flags[chunk-first] != 0 }
}

func (c *Cache) flags(first, last int) []byte {
	flags := make([]byte, last-first+1)
	_, _ = c.file.ReadAt(flags, int64(first)) // what cannot be read is not there
	return flags
}

// Read fills p with a chunk, which the caller must verify.
func (c *Cache) Read(chunk int, p []byte) error {
	if n, err := c.file.ReadAt(p, c.offsets[chunk]); n < len(p) {
		return err
	}
	return nil
}

// Write adds a chunk. It writes the bytes before the flag that says they are there.
func (c *Cache) Write(chunk int, plain []byte) error {
	if _, err := c.file.WriteAt(plain, c.offsets[chunk]); err != nil {
		return err
	}
	_, err := c.file.WriteAt([]byte{1}, int64(chunk))
	return err
}

// Claim waits until no other rank has claimed any of the chunks first to last, and makes the
// others wait until release is called. A claim only saves duplicate downloads, so Claim returns
// without one if ctx ends, or if the cache has stopped filling, as when the holder has hung.
func (c *Cache) Claim(ctx context.Context, first, last int) (release func()) {
	const patience = 30 * time.Second
	backoff := wait.Backoff{Min: time.Millisecond, Max: 20 * time.Millisecond}
	var had []byte
	for look := time.Now(); ; {
		unlock, ok := c.file.TryLock(int64(first), int64(last-first+1))
		if ok {
			return unlock
		}
		if !time.Now().Before(look) {
			has := c.flags(0, len(c.offsets)-1)
			if bytes.Equal(has, had) {
				return func() {}
			}
			had, look = has, time.Now().Add(patience)
		}
		if err := wait.Sleep(ctx, backoff.Next()); err != nil {
			return func() {}
		}
	}
}

// Close closes the file.
func (c *Cache) Close() { _ = c.file.Close() } // a chunk that is lost is only a miss
