package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"
)

// patience is how long a rank waits for another, so that a hung job ends and can be restarted.
const patience = time.Minute

// group stands in for MPI or NCCL. It is a star of TCP connections with rank 0 in the middle.
// It trusts whoever connects, so keep its address on a private network.
type group struct {
	rank, world int
	hub         net.Conn   // to rank 0, on the other ranks
	spokes      []net.Conn // to ranks 1 and up, in order, on rank 0
}

// connect has rank 0 listen at addr, and the other ranks call it there.
func connect(addr string, rank, world int) (*group, error) {
	g := &group{rank: rank, world: world}
	var err error
	if rank > 0 {
		err = g.dial(addr)
	} else if world > 1 {
		err = g.accept(addr)
	}
	if err != nil {
		g.close()
		return nil, fmt.Errorf("connecting the ranks: %w", err)
	}
	return g, nil
}

func (g *group) dial(addr string) (err error) {
	// Rank 0 may not be listening yet.
	for start := time.Now(); time.Since(start) < patience; time.Sleep(20 * time.Millisecond) {
		g.hub, err = net.DialTimeout("tcp", addr, patience)
		if err == nil {
			return send(g.hub, int32(g.rank))
		}
	}
	return err
}

func (g *group) accept(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	if err := listener.(*net.TCPListener).SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	g.spokes = make([]net.Conn, g.world-1)
	for range g.spokes {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		var rank int32
		if err := receive(conn, &rank); err != nil {
			return errors.Join(err, conn.Close())
		}
		if rank < 1 || int(rank) >= g.world || g.spokes[rank-1] != nil {
			return errors.Join(fmt.Errorf("%s claims to be rank %d", conn.RemoteAddr(), rank), conn.Close())
		}
		g.spokes[rank-1] = conn
	}
	return nil
}

// sum replaces the values with their sums over all ranks. It adds in the order of the ranks
// and not of their arrival, because the order changes how floats round.
func (g *group) sum(values []float32) error {
	if g.rank > 0 {
		return g.ask(values, values)
	}
	theirs := make([]float32, len(values))
	for i, conn := range g.spokes {
		if err := receive(conn, theirs); err != nil {
			return fmt.Errorf("lost rank %d: %w", i+1, err)
		}
		addScaled(values, 1, theirs)
	}
	return g.answer(values)
}

// gather gives every rank each other rank's [share] of the values.
func (g *group) gather(values []float32) error {
	part := func(rank int) []float32 {
		first, end := share(len(values), rank, g.world)
		return values[first:end]
	}
	if g.rank > 0 {
		return g.ask(part(g.rank), values)
	}
	for i, conn := range g.spokes {
		if err := receive(conn, part(i+1)); err != nil {
			return fmt.Errorf("lost rank %d: %w", i+1, err)
		}
	}
	return g.answer(values)
}

func (g *group) ask(mine, result []float32) error {
	err := send(g.hub, mine)
	if err == nil {
		err = receive(g.hub, result)
	}
	if err != nil {
		return fmt.Errorf("lost rank 0: %w", err)
	}
	return nil
}

func (g *group) answer(result []float32) error {
	for i, conn := range g.spokes {
		if err := send(conn, result); err != nil {
			return fmt.Errorf("lost rank %d: %w", i+1, err)
		}
	}
	return nil
}

func (g *group) close() {
	for _, conn := range append(g.spokes, g.hub) {
		if conn != nil {
			_ = conn.Close() // Nothing that matters is still on its way.
		}
	}
}

func send(conn net.Conn, data any) error {
	return errors.Join(conn.SetDeadline(time.Now().Add(patience)), binary.Write(conn, binary.LittleEndian, data))
}

func receive(conn net.Conn, data any) error {
	return errors.Join(conn.SetDeadline(time.Now().Add(patience)), binary.Read(conn, binary.LittleEndian, data))
}
