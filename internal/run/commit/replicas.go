package commit

import (
	"fmt"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// checkWitnesses compares the checksums that the ranks have recorded of their replicas. It
// returns a problem for each piece of which two ranks hold different replicas.
func checkWitnesses(shards []storedShard) error {
	type piece struct {
		name string
		key  format.Sum
	}
	type sighting struct {
		rank     int
		sum      format.Sum
		reported bool
	}
	seen := map[piece]*sighting{}
	var problems []error
	for rank, s := range shards {
		for _, w := range s.info.Witnesses {
			first := seen[piece{w.Name, w.Piece}]
			if first == nil {
				seen[piece{w.Name, w.Piece}] = &sighting{rank: rank, sum: w.Sum}
			} else if first.sum != w.Sum && !first.reported {
				first.reported = true
				problems = append(problems, fmt.Errorf("%.200q differs between ranks %d and %d, and is saved as replicated: if it should differ, use shard.PerRank, or tag its field `cairn:\",per-rank\"`",
					w.Name, first.rank, rank))
			}
		}
	}
	return place.Problems(problems)
}

// differingReplicas names the entries whose replicas have different samples. Unlike a
// difference in witnesses, that is recorded and does not stop the commit.
func differingReplicas(shards []storedShard, entries []shard.Entry) []string {
	seen := map[format.SampledPiece]format.Sample{}
	differing := map[format.NameHash]bool{}
	for i := range shards {
		for sample := range shards[i].info.Samples() {
			first, ok := seen[sample.Of]
			if !ok {
				seen[sample.Of] = sample
			} else if first != sample {
				differing[sample.Of.Name] = true
			}
		}
	}
	return namesOf(differing, entries)
}
