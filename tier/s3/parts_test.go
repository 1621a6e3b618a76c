package s3

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/tier"
)

const largestShard = limit.ShardChunks<<20 + limit.Index

func TestTheLargestShardFitsHoweverSmallItsPartsCome(t *testing.T) {
	var total int64
	for number := int32(1); number <= maxParts; number++ {
		size := leastSize(number)
		if size < minPartSize || size+int64(new(store).PartSize(largestShard)) > maxPartSize {
			t.Fatalf("part %d must reach %d bytes", number, size)
		}
		total += size
	}
	if total < largestShard {
		t.Errorf("the parts hold %d bytes", total)
	}
}

func TestPartsOfTheAdvisedSizeAreNeverCopied(t *testing.T) {
	for _, total := range []int64{0, 1 << 30, 7000*(8<<20) - 1, 7000 * (8 << 20), 1 << 40, largestShard} {
		size := int64(new(store).PartSize(total))
		filled := size - 1<<20 // A batch ends before the chunk that would overfill it.
		if parts := total/filled + 1; parts > steadyParts+1 || filled < leastSize(steadyParts) {
			t.Errorf("%d bytes take %d parts of %d", total, parts, filled)
		}
	}
}

func TestGatheringKeepsTheBytesAndTheLeastSizes(t *testing.T) {
	least := func(number int32) int64 { return 10 << (number / 4) }
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		want, held := noise(byte(seed), random.IntN(400)), 0
		given := func(yield func(tier.Part, error) bool) {
			for rest := want; len(rest) > 0; {
				piece := bytes.Clone(rest[:min(len(rest), random.IntN(30))])
				rest = rest[len(piece):]
				if held++; held > 2 {
					t.Fatalf("seed %d: the producer needs a third buffer", seed)
				}
				if !yield(tier.Part{Data: piece, Done: func() { held--; clear(piece) }}, nil) {
					return
				}
			}
		}
		g := gatherer{least: least, heads: pool.New(10, 0)}
		var got []byte
		var last part
		for p, err := range g.parts(t.Context(), given) {
			if err != nil || p.number != last.number+1 || last.whole || last.number > 0 && last.size() < least(last.number) {
				t.Fatalf("seed %d: %+v, %v follows %+v", seed, p, err, last)
			}
			got, last = append(got, bytes.Join(p.pieces(), nil)...), p
			p.release()
		}
		if !bytes.Equal(got, want) || held != 0 || last.whole != (last.number == 1) {
			t.Fatalf("seed %d: got %d bytes of %d, ending in %+v, and %d buffers are held", seed, len(got), len(want), last, held)
		}
	}
}
