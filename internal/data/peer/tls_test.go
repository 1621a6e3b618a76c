package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// listen opens ports on loopback, each on a node of its own.
func listen(t *testing.T, n int) (ports []Port, members []Contact) {
	t.Helper()
	for range n {
		port, err := Listen(t.Context(), "127.0.0.1", slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(port.Close)
		addr, key := port.Address()
		ports, members = append(ports, port), append(members, Contact{Node: addr, Addr: addr, Key: key})
	}
	return ports, members
}

// serve returns a mesh that answers "who" with the caller's rank, and counts those requests.
func serve(port Port, members []Contact, rank int) (*Mesh, *atomic.Int64) {
	m, answered := NewMesh(port, Directory{Members: members, Copies: 1}, uuid.New(), 1, rank), new(atomic.Int64)
	Handle(m, "who", func(_ context.Context, reply *Reply, _ struct{}) error {
		answered.Add(1)
		return json.NewEncoder(reply).Encode(reply.Caller)
	})
	m.Serve()
	return m, answered
}

func TestMembersKnowEachOtherByTheirKeys(t *testing.T) {
	ports, members := listen(t, 3)
	serve(ports[0], members, 0)
	for rank := 1; rank < 3; rank++ {
		m, _ := serve(ports[rank], members, rank)
		var caller int
		if err := m.Ask(t.Context(), 0, "who", struct{}{}, &caller); err != nil || caller != rank {
			t.Errorf("rank %d is taken for %d: %v", rank, caller, err)
		}
	}
}

func TestAClientThatHasNoSeatGetsNothing(t *testing.T) {
	ports, members := listen(t, 3)
	_, answered := serve(ports[0], members[:2], 0)

	// A process of another launch has read the seats, and has a key of its own.
	other, _ := serve(ports[2], []Contact{members[0], members[2]}, 1)
	if err := other.Ask(t.Context(), 0, "who", struct{}{}, nil); err == nil {
		t.Error("a rank of another launch was answered")
	}

	// The certificate is no secret, and is of no use without its key.
	stolen := ports[2].(*tlsPort).certificate
	stolen.Certificate = ports[1].(*tlsPort).certificate.Certificate
	for name, c := range map[string]struct {
		scheme       string
		certificates []tls.Certificate
	}{"no TLS": {"http", nil}, "no certificate": {"https", nil}, "a member's certificate": {"https", []tls.Certificate{stolen}}} {
		transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: c.certificates}}
		resp, err := (&http.Client{Transport: transport}).Post(c.scheme+"://"+members[0].Addr+"/who", "", strings.NewReader("{}"))
		if err == nil {
			if resp.StatusCode == http.StatusOK {
				t.Errorf("a client with %s was answered", name)
			}
			_ = resp.Body.Close()
		}
		transport.CloseIdleConnections()
	}
	if n := answered.Load(); n != 0 {
		t.Errorf("%d requests reached the handler", n)
	}
}

func TestARankTalksOnlyToTheKeyInTheSeat(t *testing.T) {
	ports, members := listen(t, 3)
	_, answered := serve(ports[2], members, 2)
	members = slices.Clone(members)
	members[1].Addr = members[2].Addr // Another process has come to listen at rank 1's address.
	m, _ := serve(ports[0], members, 0)
	if err := m.Ask(t.Context(), 1, "who", struct{}{}, nil); err == nil || answered.Load() != 0 {
		t.Errorf("it was answered %d times, with the error %v", answered.Load(), err)
	}
}

func TestARankMayCallBeforeItsPeerServes(t *testing.T) {
	ports, members := listen(t, 2)
	early, _ := serve(ports[1], members, 1)
	result := make(chan error)
	go func() { result <- early.Ask(t.Context(), 0, "who", struct{}{}, nil) }()
	serve(ports[0], members, 0)
	if err := <-result; err != nil {
		t.Error(err)
	}
}

func TestCloseEndsAReplyThatNobodyReads(t *testing.T) {
	ports, members := listen(t, 2)
	m := NewMesh(ports[0], Directory{Members: members}, uuid.New(), 1, 0)
	var ended atomic.Bool
	Handle(m, "endless", func(_ context.Context, reply *Reply, _ struct{}) (err error) {
		defer ended.Store(true)
		for piece := make([]byte, 64<<10); err == nil; {
			_, err = reply.Write(piece)
		}
		return err
	})
	m.Serve()
	caller, _ := serve(ports[1], members, 1)
	body, err := caller.Stream(t.Context(), 0, "endless", struct{}{})
	if err != nil {
		t.Fatal(err)
	}
	m.Close()
	if _, err := io.Copy(io.Discard, body); err == nil || !ended.Load() {
		t.Errorf("the reply ended with %v, and the handler has ended: %t", err, ended.Load())
	}
	_ = body.Close()
}
