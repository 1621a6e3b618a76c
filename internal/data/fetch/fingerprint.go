package fetch

import (
	"context"
	"crypto/subtle"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// Fingerprint is what the checksums of its chunks say of a value. Two values that have the same Cut
// have the same bytes exactly when they have the same Content. It does not matter which ranks
// saved the chunks, or how they are stored.
type Fingerprint struct{ Cut, Content format.Sum }

// Fingerprints returns that of each entry. It reads the shards' indexes, and no chunk.
func (f *Fetcher) Fingerprints(ctx context.Context) ([]Fingerprint, error) {
	prints := make([]Fingerprint, len(f.Manifest.Entries))
	var mu sync.Mutex
	err := f.eachShard(ctx, func(ctx context.Context, rank int) error {
		x, err := f.StoredIndex(ctx, rank)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for part, p := range x.Parts {
			owner := shard.Shared
			if p.PerRank {
				owner = shard.Rank(rank)
			}
			entry, listed := place.Find(f.Manifest.Entries, p.Name, owner)
			for chunk, end := x.ChunksOf(part); chunk < end; chunk++ {
				if !listed {
					return f.manifestDamage()
				}
				prints[entry].add(x, chunk)
			}
		}
		return nil
	})
	return prints, err
}

// add combines sums by exclusive or, so that their order does not matter. No two chunks of a
// value are in the same place, so none cancels another.
func (p *Fingerprint) add(x *format.Index, chunk int) {
	c := &x.Chunks[chunk]
	box := x.Parts[c.Part].Region
	var text []byte
	for _, n := range slices.Concat(box.Offset, box.Shape, []int{x.Parts[c.Part].DType.Size(box.Skip) + c.At, int(c.Plain)}) {
		text = binary.AppendUvarint(text, uint64(n))
	}
	cut, content := format.Checksum(text), format.Checksum(append(text, c.Sum[:]...))
	subtle.XORBytes(p.Cut[:], p.Cut[:], cut[:])
	subtle.XORBytes(p.Content[:], p.Content[:], content[:])
}
