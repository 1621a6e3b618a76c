package peer

import (
	"github.com/cairnckpt/cairn/internal/format"
)

// Directory is what every rank must know of its peers. Rank 0 makes it from the seats.
type Directory struct {
	Members []Contact `json:"members"` // by rank
	Copies  int       `json:"copies"`  // of each shard, on other nodes
	// Holders says, for some saves of earlier launches, which ranks have each shard in their
	// spools. It goes by what they found there, so nodes may be replaced, moved or fewer.
	Holders map[format.ID]map[int][]int `json:"holders,omitempty"`
}

// NewDirectory takes, for each rank, the shards in its node's spool by save. The ranks of a
// node all have the same, so it names one of them for each shard.
func NewDirectory(members []Contact, copies int, shards []map[format.ID][]int) Directory {
	d := Directory{Members: members, Copies: copies, Holders: map[format.ID]map[int][]int{}}
	type shard struct {
		save format.ID
		rank int
	}
	for _, ranks := range newTopology(members).nodes {
		holders := map[shard][]int{}
		for _, holder := range ranks {
			for save, of := range shards[holder] {
				for _, rank := range of {
					holders[shard{save, rank}] = append(holders[shard{save, rank}], holder)
				}
			}
		}
		for s, list := range holders {
			if d.Holders[s.save] == nil {
				d.Holders[s.save] = map[int][]int{}
			}
			d.Holders[s.save][s.rank] = append(d.Holders[s.save][s.rank], list[s.rank%len(list)])
		}
	}
	return d
}
