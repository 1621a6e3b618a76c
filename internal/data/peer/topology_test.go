package peer

import (
	"fmt"
	"slices"
	"testing"
)

// onNodes has a member for each letter, which names its node.
func onNodes(letters string) (members []Contact) {
	for _, letter := range letters {
		members = append(members, Contact{Node: string(letter)})
	}
	return members
}

func TestKeepersFormClosedGroups(t *testing.T) {
	for _, c := range []struct {
		nodes  string
		copies int
		want   string
	}{
		{"a", 1, "[[]]"},
		{"abcd", 1, "[[1] [0] [3] [2]]"},
		{"abcde", 1, "[[1] [0] [3] [4] [2]]"},
		{"ab", 2, "[[1] [0]]"},
		{"abcdef", 2, "[[1 2] [2 0] [0 1] [4 5] [5 3] [3 4]]"},
		{"aabb", 1, "[[2] [3] [0] [1]]"},
		{"abab", 1, "[[1] [0] [3] [2]]"},
		{"aaab", 1, "[[3] [3] [3] [0]]"},
	} {
		var got [][]int
		for rank := range len(c.nodes) {
			got = append(got, newTopology(onNodes(c.nodes)).keepers(rank, c.copies))
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("with %d copies on %s, the keepers are %v, want %s", c.copies, c.nodes, got, c.want)
		}
	}
}

func TestEachCopyIsOnANodeOfItsOwn(t *testing.T) {
	const letters = "abcabdeeefgahij"
	for world := 1; world <= len(letters); world++ {
		topology := newTopology(onNodes(letters[:world]))
		for rank := range world {
			for copies := 1; copies <= 2; copies++ {
				nodes := []byte{letters[rank]}
				for _, keeper := range topology.keepers(rank, copies) {
					nodes = append(nodes, letters[keeper])
				}
				slices.Sort(nodes)
				if len(slices.Compact(nodes)) != min(copies+1, len(topology.nodes)) {
					t.Errorf("in %s, rank %d and its %d copies are on %s", letters[:world], rank, copies, nodes)
				}
			}
		}
	}
}
