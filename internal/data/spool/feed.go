package spool

import (
	"context"
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/pack"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Feed returns the shard as a feed that verifies what it reads.
// It needs the shard to stay open.
func (sh *Shard) Feed() (*pack.Feed, error) {
	x, err := sh.Index()
	if err != nil {
		return nil, err
	}
	return pack.FeedFromIndex(x, func(_ context.Context, chunks []int, buf []byte) error {
		for len(chunks) > 0 {
			// In the spool, neighbours are plain and need no scratch space.
			first, n := &x.Chunks[chunks[0]], 1
			for n < len(chunks) && x.Chunks[chunks[n]].Offset == x.Chunks[chunks[n-1]].End() {
				n++
			}
			size := 0
			for _, chunk := range chunks[:n] {
				size += int(x.Chunks[chunk].Plain)
			}
			if err := object.Fill(sh.Section(first.Offset, int64(size)), buf[:size]); err != nil {
				return sh.unreadable(err)
			}
			for _, chunk := range chunks[:n] {
				c := &x.Chunks[chunk]
				if err := c.Verify(buf[:c.Plain]); err != nil {
					return sh.unreadable(err)
				}
				buf = buf[c.Plain:]
			}
			chunks = chunks[n:]
		}
		return nil
	}), nil
}

func (sh *Shard) unreadable(err error) error {
	return fmt.Errorf("%w: %s: %w", ErrUnreadable, sh.Name, err)
}
