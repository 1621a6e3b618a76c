package spool

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/format"
)

// Feed returns the shard as a feed, which can be used until the shard is closed. The feed
// verifies what it reads, and its errors match [ErrUnreadable].
func (sh *Shard) Feed() (*pack.Feed, error) {
	x, err := sh.Index()
	if err != nil {
		return nil, err
	}
	return pack.FeedFromIndex(x, func(_ context.Context, chunks []int, buf []byte) error {
		if err := readChunks(x.Chunks, chunks, buf, sh.readAt); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrUnreadable, sh.Name, err)
		}
		return nil
	}), nil
}

// RemoteFeed returns a feed of the shard x, whose file in another node's spool readAt reads.
// The feed verifies what it reads.
func RemoteFeed(x *format.Index, readAt func(ctx context.Context, p []byte, off int64) error) *pack.Feed {
	return pack.FeedFromIndex(x, func(ctx context.Context, chunks []int, buf []byte) error {
		return readChunks(x.Chunks, chunks, buf, func(p []byte, off int64) error { return readAt(ctx, p, off) })
	})
}

// readChunks lays chunks end to end in buf, and verifies them. The spool does not compress, so
// chunks that are adjacent in the file go straight to their places with one read.
func readChunks(table []format.Chunk, chunks []int, buf []byte, readAt func(p []byte, off int64) error) error {
	for len(chunks) > 0 {
		n, size := adjacent(table, chunks)
		if err := readAt(buf[:size], table[chunks[0]].Offset); err != nil {
			return err
		}
		for _, chunk := range chunks[:n] {
			c := &table[chunk]
			if err := c.Verify(buf[:c.Plain]); err != nil {
				return err
			}
			buf = buf[c.Plain:]
		}
		chunks = chunks[n:]
	}
	return nil
}

// adjacent returns how many of the chunks, from the first on, have no gap between them, and
// their plain size.
func adjacent(table []format.Chunk, chunks []int) (n, size int) {
	for i, chunk := range chunks {
		if i > 0 && table[chunk].Offset != table[chunks[i-1]].End() {
			return i, size
		}
		size += int(table[chunk].Plain)
	}
	return len(chunks), size
}
