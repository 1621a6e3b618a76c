// Package peer lets the ranks of one launch read each other's spools over the network.
//
// Each process opens a [Port], with a key that it makes for the launch. Its seat carries the
// port's address and the key's fingerprint, so the store, which all ranks trust already, tells
// them whom to admit. Once every seat is taken, the ports are joined in a [Mesh].
//
// Peers only ever pull: no request stores anything of the sender's choosing, or names a path.
// Whoever pulls verifies what it gets, so no safety rule depends on a peer. docs/format.md
// lists the requests.
package peer

import (
	"net/http"
)

// Contact says how to reach a rank, and which ranks it may be lost with.
type Contact struct {
	Node string `json:"node"` // its failure domain
	Addr string `json:"addr"`
	Key  string `json:"key"` // the fingerprint of its certificate
}

// Port is one process's place on the network. [Listen] returns a real one, and tests have
// one in memory.
type Port interface {
	// Address returns the Addr and the Key of the port's contact.
	Address() (addr, key string)
	// Serve starts to give the requests of the members to handle, and turns everybody else
	// away. Members are by rank. Until then, connections wait.
	Serve(members []Contact, handle Handler)
	// RoundTrip sends a request to the member of a rank. Serve must have been called.
	RoundTrip(rank int, req *http.Request) (*http.Response, error)
	// Close breaks every connection, and returns once no handler is running. It may be called
	// more than once.
	Close()
}

// Handler answers a request that is known to come from the given rank.
type Handler func(w http.ResponseWriter, req *http.Request, caller int)
