package format

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func FuzzNames(f *testing.F) {
	for _, name := range []string{"3-17", "03-17", "rank-4.shard", "rank-+4.shard", "0-3,7", "7,0"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if id, ok := ParseID(name); ok && id.String() != name {
			t.Errorf("%q is a second spelling of %s", name, id)
		}
		if rank, ok := ParseShardFile(name); ok && (rank < 0 || ShardFile(rank) != name) {
			t.Errorf("%q is a second spelling of rank %d", name, rank)
		}
		var ranks, again Ranks
		if ranks.UnmarshalText([]byte(name)) == nil && (again.UnmarshalText([]byte(ranks.String())) != nil || !cmp.Equal(ranks, again)) {
			t.Errorf("%q becomes %s", name, again)
		}
	})
}
