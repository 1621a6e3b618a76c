package join

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Peering is the part of a seat that a process has only if it has opened a port for peers.
type Peering struct {
	peer.Contact
	Copies int `json:"copies"`
	// Shards has, by save, the ranks of the shards in its spool that a restore may want.
	Shards map[format.ID][]int `json:"shards,omitempty"`
}

const directoryName = "peers"

// peering returns this process's part of its seat, or nil if it has no port.
func (m *Member) peering(cat *catalog.Catalog, seat Seat) *Peering {
	if m.Peering == nil {
		return nil
	}
	p := &Peering{Contact: m.Peering.Contact, Copies: m.Peering.Copies, Shards: map[format.ID][]int{}}
	for _, h := range seat.Holdings {
		if cat.Pending(h.ID) {
			p.Shards[h.ID] = append(p.Shards[h.ID], h.Rank)
		}
	}
	if latest := cat.Latest(); latest != nil {
		files, _ := m.Spool(cat.Run).Shards(latest.ID) // What is missed comes from the store.
		for _, f := range files {
			p.Shards[latest.ID] = append(p.Shards[latest.ID], f.Rank)
		}
	}
	return p
}

// whyNoPeers says why the seated ranks cannot keep copies for each other, or is empty if they can.
func whyNoPeers(seats []Seat) string {
	if rank := slices.IndexFunc(seats, func(s Seat) bool { return s.Peering == nil }); rank >= 0 {
		return fmt.Sprintf("rank %d has not set Peers; set it on every rank", rank)
	}
	if node := seats[0].Peering.Node; !slices.ContainsFunc(seats, func(s Seat) bool { return s.Peering.Node != node }) {
		return fmt.Sprintf("the whole job is on one node, %q; if it is not, give each node its own CAIRN_NODE", node)
	}
	return ""
}

// postDirectory tells the ranks of each other. Rank 0's number of copies counts. Of the
// pending saves it lists only the given ones, since every rank has to read it.
func postDirectory(ctx context.Context, g group.Group, cat *catalog.Catalog, seats []Seat, wanted []format.ID) (*peer.Directory, error) {
	members, shards := make([]peer.Contact, len(seats)), make([]map[format.ID][]int, len(seats))
	for rank, s := range seats {
		members[rank], shards[rank] = s.Peering.Contact, s.Peering.Shards
		maps.DeleteFunc(shards[rank], func(id format.ID, _ []int) bool { return cat.Pending(id) && !slices.Contains(wanted, id) })
	}
	d := peer.NewDirectory(members, seats[0].Peering.Copies, shards)
	return &d, group.Post(ctx, g, directoryName, d)
}
