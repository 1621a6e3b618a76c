package fetch

import (
	"context"
	"sync"

	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// Verify reads all of the checkpoint from the store, but for the chunks that are known to
// be good, and returns the first damage that it finds in each shard. An error means that
// it could not finish. It tells counted of the plain bytes as they pass, from several
// goroutines.
func (f *Fetcher) Verify(ctx context.Context, known *Verified, counted func(n int)) ([]*object.Damage, error) {
	var mu sync.Mutex
	var damages []*object.Damage
	err := f.eachShard(ctx, func(ctx context.Context, rank int) error {
		err := f.verifyShard(ctx, rank, known, counted)
		damage := DamageIn(ctx, err)
		if damage == nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		damages = append(damages, damage)
		return nil
	})
	return damages, err
}

func (f *Fetcher) verifyShard(ctx context.Context, rank int, known *Verified, counted func(n int)) error {
	x, err := object.ReadIndex(ctx, f.Store, f.Manifest, rank)
	if err != nil {
		return err
	}
	var unknown []int
	for i := range x.Chunks {
		if c := &x.Chunks[i]; known.has(locate(x, c)) {
			counted(int(c.Plain))
		} else {
			unknown = append(unknown, i)
		}
	}
	return f.storeOnly(x).read(ctx, unknown, sink{put: func(chunk int, plain []byte, _ bool) error {
		known.add(locate(x, &x.Chunks[chunk]))
		counted(len(plain))
		return nil
	}})
}

// Verified remembers chunks that Verify found good, so that a chunk which many checkpoints
// borrow is read only once. It is safe for concurrent use.
type Verified struct {
	// Lenders are the saves whose chunks are worth remembering.
	Lenders map[format.ID]bool

	mu   sync.Mutex
	good map[storedChunk]bool
}

// storedChunk identifies a chunk by where its bytes are in the store.
type storedChunk struct {
	save   format.ID
	rank   int
	offset int64
	sum    format.Sum
}

func locate(x *format.Index, c *format.Chunk) storedChunk {
	save, rank := x.StoredIn(c)
	return storedChunk{save.ID, rank, c.Offset, c.Sum}
}

func (v *Verified) has(c storedChunk) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.good[c]
}

// add remembers a good chunk of a lender. To bound its memory, it forgets all the others
// when there are too many.
func (v *Verified) add(c storedChunk) {
	const maxRemembered = 1 << 20
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.Lenders[c.save] {
		return
	}
	if v.good == nil || len(v.good) == maxRemembered {
		v.good = map[storedChunk]bool{}
	}
	v.good[c] = true
}
