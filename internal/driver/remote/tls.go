package remote

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
)

// dialTLS is like a [tls.Dialer], but its connections send several records with each system call.
// Left alone, crypto/tls makes a call for every 16 KiB, which costs more CPU than the cipher does.
func dialTLS(dialer *net.Dialer, config *tls.Config) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialer.Timeout)
		defer cancel()
		plain, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		forHost := cmp.Or(config, &tls.Config{}).Clone()
		forHost.ServerName, _, _ = net.SplitHostPort(address) // The dialer has parsed it.
		records := &gatheringConn{Conn: plain, gathered: bufio.NewWriterSize(plain, 4*recordSize)}
		conn := tls.Client(records, forHost)
		if err := conn.HandshakeContext(ctx); err != nil {
			return nil, errors.Join(err, plain.Close())
		}
		return tlsConn{conn, records}, nil
	}
}

// recordSize is the most plain bytes in a TLS record.
const recordSize = 16 << 10

type tlsConn struct {
	*tls.Conn
	records *gatheringConn
}

// Write holds records back until the last. So all of them have been sent when it returns, and only
// ever by crypto/tls, which keeps its own writes apart and knows how to interrupt one.
func (c tlsConn) Write(p []byte) (int, error) {
	last := max(len(p)-1, 0) / recordSize * recordSize
	c.records.holding.Store(true)
	n, err := c.Conn.Write(p[:last])
	c.records.holding.Store(false)
	if err != nil {
		return n, err
	}
	m, err := c.Conn.Write(p[last:])
	return n + m, err
}

// gatheringConn is the connection beneath TLS.
type gatheringConn struct {
	net.Conn
	gathered *bufio.Writer
	holding  atomic.Bool // More records follow at once.
}

func (c *gatheringConn) Write(p []byte) (int, error) {
	n, err := c.gathered.Write(p)
	if err == nil && !c.holding.Load() {
		err = c.gathered.Flush()
	}
	return n, err
}
