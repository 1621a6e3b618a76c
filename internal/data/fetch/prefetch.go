package fetch

import (
	"context"
)

// Prefetch downloads the shards of the chosen ranks into the node's cache, and fails if a
// chunk cannot be cached. A shard that is in the spool already is only read. It tells
// counted of the plain bytes as they arrive, from several goroutines.
//
// The Fetcher must have a spool.
func (f *Fetcher) Prefetch(ctx context.Context, chosen func(rank int) bool, counted func(n int)) error {
	return f.eachShard(ctx, func(ctx context.Context, rank int) error {
		if !chosen(rank) {
			return nil
		}
		r, err := f.openShard(ctx, rank, cacheOrFail)
		if err != nil {
			return err
		}
		defer r.close()
		all := make([]int, len(r.index.Chunks))
		for i := range all {
			all[i] = i
		}
		return r.read(ctx, all, sink{
			shared: func(int) bool { return true },
			put: func(_ int, plain []byte, _ bool) error {
				counted(len(plain))
				return nil
			},
		})
	})
}
