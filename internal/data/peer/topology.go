package peer

import "slices"

// topology says which ranks share a node. Every rank works it out alike from the members.
type topology struct {
	nodes  [][]int // the ranks of each node, in the order of the nodes' lowest ranks
	nodeOf []int   // by rank
}

func newTopology(members []Contact) topology {
	t := topology{nodeOf: make([]int, len(members))}
	numbers := map[string]int{}
	for rank, m := range members {
		node, known := numbers[m.Node]
		if !known {
			node = len(t.nodes)
			numbers[m.Node] = node
			t.nodes = append(t.nodes, nil)
		}
		t.nodes[node] = append(t.nodes[node], rank)
		t.nodeOf[rank] = node
	}
	return t
}

// keepers returns the ranks that keep copies of a rank's shards, each on another node.
//
// The nodes form closed groups of one more than the copies, and those that are left over join
// the last group. Within a group, each node's shards go to the nodes after it. A save is then
// lost only with a whole group, which survives more double losses than one large ring does.
func (t topology) keepers(rank, copies int) []int {
	node, size := t.nodeOf[rank], copies+1
	lastGroup := max(len(t.nodes)/size-1, 0)
	first := min(node/size, lastGroup) * size
	if first == lastGroup*size {
		size = len(t.nodes) - first
	}
	place := slices.Index(t.nodes[node], rank)
	var keepers []int
	for n := 1; n <= min(copies, size-1); n++ {
		ranks := t.nodes[first+(node-first+n)%size]
		keepers = append(keepers, ranks[place%len(ranks)])
	}
	return keepers
}

// spread returns a rank for each number, going round the nodes before the ranks of a node.
func (t topology) spread(n int) int {
	ranks := t.nodes[n%len(t.nodes)]
	return ranks[n/len(t.nodes)%len(ranks)]
}
