package peer

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/format"
)

// Mesh is one rank's link to the other ranks of its launch. It makes a connection only when
// it is first needed. It is safe for concurrent use once Serve has been called.
type Mesh struct {
	Rank int

	directory  Directory
	topology   topology
	run        uuid.UUID
	generation int64
	port       Port
	routes     http.ServeMux

	mu    sync.Mutex
	links map[int]*link
}

// NewMesh returns the mesh of a rank of one generation of a run.
func NewMesh(port Port, d Directory, run uuid.UUID, generation int64, rank int) *Mesh {
	return &Mesh{Rank: rank, directory: d, topology: newTopology(d.Members), run: run, generation: generation, port: port, links: map[int]*link{}}
}

// Serve starts to answer the requests for which [Handle] has been called.
func (m *Mesh) Serve() {
	m.port.Serve(m.directory.Members, func(w http.ResponseWriter, req *http.Request, caller int) {
		m.routes.ServeHTTP(&Reply{ResponseWriter: w, Caller: caller}, req)
	})
}

// Close breaks every connection, and returns once no request is being answered.
func (m *Mesh) Close() { m.port.Close() }

// World returns the number of ranks.
func (m *Mesh) World() int { return len(m.directory.Members) }

// Nodes returns the number of failure domains.
func (m *Mesh) Nodes() int { return len(m.topology.nodes) }

// Contact returns how a rank is reached.
func (m *Mesh) Contact(rank int) Contact { return m.directory.Members[rank] }

// Name describes a rank for a message.
func (m *Mesh) Name(rank int) string {
	return fmt.Sprintf("rank %d (%s, at %s)", rank, m.Contact(rank).Node, m.Contact(rank).Addr)
}

// Wards returns the ranks of whose shards this one keeps copies.
func (m *Mesh) Wards() []int {
	var wards []int
	for rank := range m.World() {
		if slices.Contains(m.topology.keepers(rank, m.directory.Copies), m.Rank) {
			wards = append(wards, rank)
		}
	}
	return wards
}

// Holders returns the other ranks that may have a shard in their spools. Each rank gets them
// in an order of its own, so that the holders share the work.
func (m *Mesh) Holders(save format.ID, rank int) []int {
	holders := m.directory.Holders[save][rank]
	if save.Generation == m.generation && rank < m.World() {
		holders = append(m.topology.keepers(rank, m.directory.Copies), rank)
	}
	holders = slices.DeleteFunc(slices.Clone(holders), func(holder int) bool { return holder == m.Rank })
	first := m.Rank % max(len(holders), 1)
	return slices.Concat(holders[first:], holders[:first])
}

// Relay returns the rank that downloads the nth piece of something for the whole job. It
// reports false if that rank is on this node.
func (m *Mesh) Relay(n int) (rank int, elsewhere bool) {
	rank = m.topology.spread(n)
	return rank, m.topology.nodeOf[rank] != m.topology.nodeOf[m.Rank]
}
