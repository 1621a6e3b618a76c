package main

import (
	"context"
	"net"

	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/store/object"
)

// withLink returns a context for Join, under which the rank serves its peers at so many bytes
// a second in all. Peers only pull, so that covers every copy and every restore. Zero is no cap.
func withLink(ctx context.Context, rate int64) context.Context {
	if rate == 0 {
		return ctx
	}
	meter := object.NewMeter(rate)
	return peer.WithListener(ctx, func(l net.Listener) net.Listener { return shapedListener{l, meter} })
}

type shapedListener struct {
	net.Listener
	meter *object.Meter
}

func (l shapedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &shapedConn{Conn: conn, meter: l.meter}, nil
}

type shapedConn struct {
	net.Conn
	meter *object.Meter
	owed  int64 // TLS makes one write at a time, so this needs no lock.
}

// Write waits for the link only now and then, since a sleep for each TLS record would cost
// more CPU than the cipher.
func (c *shapedConn) Write(p []byte) (int, error) {
	c.owed += int64(len(p))
	if c.owed >= 256<<10 {
		if err := c.meter.Admit(context.Background(), c.owed); err != nil {
			return 0, err
		}
		c.owed = 0
	}
	return c.Conn.Write(p)
}
