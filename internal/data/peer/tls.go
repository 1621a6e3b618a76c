package peer

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// tlsPort speaks HTTP/1.1 over mutual TLS. HTTP/2 would take twice the CPU for bulk bytes.
type tlsPort struct {
	listener    net.Listener
	certificate tls.Certificate
	log         *slog.Logger

	// Serve sets these.
	server    *http.Server
	transport *http.Transport

	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup // the server's loop, and its handlers
}

// Listen opens a port with a new key, which never leaves the process. Where is an
// interface, an address or a network, as [resolve] describes.
func Listen(ctx context.Context, where string, log *slog.Logger) (Port, error) {
	addr, err := resolve(where, interfaces)
	if err != nil {
		return nil, err
	}
	certificate, err := newCertificate()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; give an interface or an address of this node, and no port if several ranks run on it", err)
	}
	return &tlsPort{listener: wrapListener(ctx, listener), certificate: certificate, log: log}, nil
}

// newCertificate has no name and no dates, since peers know it by its fingerprint alone.
func newCertificate() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

func fingerprint(der []byte) string {
	sum := sha256.Sum256(der)
	return base64.RawStdEncoding.EncodeToString(sum[:])
}

// keyOf returns the fingerprint of the other end of a connection.
func keyOf(conn *tls.ConnectionState) string { return fingerprint(conn.PeerCertificates[0].Raw) }

func (p *tlsPort) Address() (addr, key string) {
	return p.listener.Addr().String(), fingerprint(p.certificate.Certificate[0])
}

// config completes a handshake only with an end whose key is admitted. That takes the place
// of the usual check against a certificate authority, of which there is none.
func (p *tlsPort) config(admits func(key string) bool) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{p.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
		VerifyConnection: func(conn tls.ConnectionState) error {
			if !admits(keyOf(&conn)) {
				return errors.New("its certificate is not that of the seated rank")
			}
			return nil
		},
	}
}

func (p *tlsPort) Serve(members []Contact, handle Handler) {
	ranks := make(map[string]int, len(members))
	for rank, m := range members {
		ranks[m.Key] = rank
	}
	p.transport = &http.Transport{
		MaxIdleConnsPerHost: 2 * bulkRequests, IdleConnTimeout: time.Minute, DisableCompression: true,
		DialTLSContext: func(ctx context.Context, _, host string) (net.Conn, error) {
			name, _, _ := net.SplitHostPort(host) // RoundTrip has made it.
			rank, _ := strconv.Atoi(name)
			dialer := tls.Dialer{
				NetDialer: &net.Dialer{Timeout: stallLimit},
				Config:    p.config(func(key string) bool { return key == members[rank].Key }),
			}
			return dialer.DialContext(ctx, "tcp", members[rank].Addr)
		},
	}
	p.server = &http.Server{
		ReadHeaderTimeout: stallLimit, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			open := p.beginHandler()
			if !open {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			defer p.running.Done()
			handle(w, req, ranks[keyOf(req.TLS)])
		}),
	}
	listener := tls.NewListener(p.listener, p.config(func(key string) bool {
		_, seated := ranks[key]
		return seated
	}))
	p.running.Go(func() { _ = p.server.Serve(listener) }) // If it fails, the peers say that they cannot reach this rank.
}

// beginHandler counts one more running handler, unless the port has closed.
func (p *tlsPort) beginHandler() (open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.running.Add(1)
	}
	return !p.closed
}

// RoundTrip uses the rank as the host's name, because two nodes can have the same private address.
func (p *tlsPort) RoundTrip(rank int, req *http.Request) (*http.Response, error) {
	req.URL.Scheme, req.URL.Host = "https", strconv.Itoa(rank)
	return p.transport.RoundTrip(req)
}

func (p *tlsPort) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	// Nothing is lost if a socket fails to close.
	_ = p.listener.Close()
	if p.server != nil {
		_ = p.server.Close()
		p.transport.CloseIdleConnections()
	}
	p.running.Wait()
}
