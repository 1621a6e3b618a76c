package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/pool"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/job/join"
	"github.com/cairnckpt/cairn/internal/job/session"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Peers has the nodes of a job keep copies of each other's saves, and restore from each other.
// Each rank then opens a TCP port, which admits only the ranks of its own launch, over mutual
// TLS. There are no keys to manage. The zero value opens no port.
//
// A job on one node, or whose ranks cannot reach each other, trains on and says so in
// [Stats.Unprotected].
type Peers struct {
	// Copies is how many other nodes keep each shard: 1 or 2, or 0 for no peers. It must be
	// set on every rank, and needs a Spool.
	Copies int
	// Node names what this rank may be lost with, such as its host or its rack. Copies go to
	// ranks that give another name. The default is CAIRN_NODE, or else the host's name.
	Node string
	// Addr is where to listen: an interface such as "ib0", an IP address, or a network such
	// as "10.1.0.0/16", with or without a port. The default is CAIRN_PEER_ADDR, or else the
	// first interface that is not a loopback. The default port is any that is free.
	Addr string
	// Bandwidth caps the bytes a second of the copies that this rank takes. Restores are not
	// capped. The default is no cap.
	Bandwidth int64
}

func (p Peers) withDefaults(hasSpool bool, getenv func(string) string) (Peers, error) {
	switch {
	case p.Copies < 0 || p.Copies > 2:
		return p, fmt.Errorf("Peers.Copies is %d, but must be 1 or 2, or 0 for no peers", p.Copies)
	case p.Copies == 0:
		return p, nil
	case !hasSpool:
		return p, errors.New("a Spool is required with Peers, since the copies are kept there")
	case p.Bandwidth < 0:
		return p, errors.New("Peers.Bandwidth cannot be negative")
	}
	host, _ := os.Hostname() // Without a name, the job counts as one node and says so.
	p.Node = strings.ToValidUTF8(cmp.Or(strings.TrimSpace(p.Node), strings.TrimSpace(getenv("CAIRN_NODE")), host), "?")
	p.Addr = cmp.Or(p.Addr, getenv("CAIRN_PEER_ADDR"))
	return p, nil
}

// listenForPeers opens this rank's port if the job has peers, and tells cfg of it.
func (j *Job) listenForPeers(ctx context.Context, cfg *session.Config) (err error) {
	p, n := j.cfg.Peers, j.node
	if p.Copies == 0 {
		return nil
	}
	var port peer.Port
	if n.listen != nil {
		port = n.listen()
	} else {
		port, err = peer.Listen(ctx, p.Addr, n.log)
	}
	if err != nil {
		return fmt.Errorf("listen for peers (Peers.Addr or CAIRN_PEER_ADDR): %w", err)
	}
	addr, key := port.Address()
	cfg.Peering = &join.Peering{Contact: peer.Contact{Node: p.Node, Addr: addr, Key: key}, Copies: p.Copies}
	cfg.Peers = session.PeerConfig{Port: port, Buffers: pool.NewHuge(n.blockSize, n.transfer.Memory/8), Meter: j.copied}
	return nil
}

// WaitProtected returns nil once a save, or a later one, would survive the loss of any one
// node: it has committed, or every rank's shard of it is synced on another node too. It need
// not be called on every rank, or at all, but a rank that has closed copies nothing more.
//
// If peers cannot protect the save, WaitProtected is [Job.Wait]. For a save that is then
// local-only or abandoned, the error matches [ErrUnprotected] too, and says why.
func (j *Job) WaitProtected(ctx context.Context, id ID) error {
	return j.sessions.await(ctx, id, (*session.Session).WaitProtected)
}

// protection is what rank 0 leaves in the store for [Run.Status].
func (j *Job) protection() (p group.Protection) {
	current := j.session()
	if current == nil {
		return p
	}
	stats := current.Stats()
	p.Unprotected = stats.Unprotected
	if stats.Protected {
		p.Step = &stats.ProtectedStep
	}
	return p
}
