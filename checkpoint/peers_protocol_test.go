package checkpoint_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/shard"
)

var peerRequests = []string{"size", "read", "relay", "report", "verdict"}

// tappedPort lets a test make requests as a member, and answer the member's own.
type tappedPort struct {
	peer.Port
	answer func(name string) []byte // returns nil to let the request through
}

func (p *tappedPort) RoundTrip(rank int, req *http.Request) (*http.Response, error) {
	if p.answer != nil {
		if reply := p.answer(strings.TrimPrefix(req.URL.Path, "/")); reply != nil {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(reply))}, nil
		}
	}
	return p.Port.RoundTrip(rank, req)
}

// tap gives rank 1 the port.
func (s *site) tap(p *tappedPort) func(*checkpoint.Config) {
	return func(c *checkpoint.Config) {
		if c.Rank == 1 {
			p.Port = s.net.Listen(1)
			c.SetPort(p)
		}
	}
}

// ask makes a request of rank 0, and returns the reply's status.
func (s *site) ask(p *tappedPort, method, path string, body []byte) int {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	s.ok(err)
	resp, err := p.Port.RoundTrip(0, req)
	s.ok(err)
	_, _ = io.Copy(io.Discard, resp.Body) // A handler that fails may cut it short.
	s.ok(resp.Body.Close())
	return resp.StatusCode
}

func TestAMemberReachesOnlyTheShardsOfItsRun(t *testing.T) {
	onPeerSite(t, func(s *site) {
		s.heal()
		// Another run shares rank 0's spool, and has a save of the same id.
		other, err := s.join(0, 1, func(c *checkpoint.Config) { c.Store, c.Peers.Copies = memstore.New(), 0 })
		s.ok(err, second(other.SaveWith(s.ctx, 1, someWeights(), localOnly)))
		secret, err := s.disks[0].ReadFile(s.spooled(0, "1-1.rank-0.shard"))
		s.ok(err)
		content := format.Sum(secret[len(secret)-format.FooterSize+144:])
		theirs, err := json.Marshal(content)
		s.ok(err)

		port := &tappedPort{}
		m := s.launch(2, s.tap(port))
		m.commit(1, 2)
		settle()
		before := s.disks[0].Files()
		if status := s.ask(port, http.MethodPost, "/read", []byte(`{"save":"1-2","length":100}`)); status != http.StatusOK {
			s.Fatalf("a proper request gives %d", status)
		}
		for _, request := range [][3]string{
			{http.MethodPost, "/read", fmt.Sprintf(`{"save":"1-1","content":%s,"length":100}`, theirs)},
			{http.MethodPost, "/read", `{"save":"../../1-1","length":100}`},
			{http.MethodPost, "/read", `{"save":"1-2","offset":-1,"length":100}`},
			{http.MethodPost, "/read", `{"save":"1-2","offset":1,"length":9223372036854775807}`},
			{http.MethodPost, "/relay", `{"save":"1-1","chunks":[0]}`},
			{http.MethodPost, "/relay", `{"save":"1-2","rank":2,"chunks":[0]}`},
			{http.MethodPost, "/relay", `{"save":"1-2","chunks":[1,1]}`},
			{http.MethodGet, "/.." + s.spooled(0, "1-1.rank-0.shard"), ""},
			{http.MethodPut, "/read", "bytes to keep"},
		} {
			if status := s.ask(port, request[0], request[1], []byte(request[2])); status == http.StatusOK {
				s.Errorf("%v was answered", request)
			}
		}
		if after := s.disks[0].Files(); !slices.Equal(before, after) {
			s.Errorf("the spool has changed from %v to %v", before, after)
		}
	})
}

// fuzzSite runs a test with peers, in virtual time.
func fuzzSite(t *testing.T, test func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.config.FastResume, s.config.Peers.Copies = true, 1
		test(s)
	})
}

// FuzzPeerRequests sends a rank any request as a member. Its job must go on unharmed.
func FuzzPeerRequests(f *testing.F) {
	for i, body := range []string{
		`{"save":"1-1"}`, `{"save":"1-1","rank":0,"offset":5,"length":300}`, `{"save":"1-1","rank":1,"chunks":[0,2]}`,
		`{"number":99,"made":7,"offered":[{"seq":2,"step":2,"call":1,"must_commit":true}],"secured":[{"seq":1,"step":1,"call":1}]}`, `3`,
	} {
		f.Add(uint8(i), []byte(body))
	}
	f.Fuzz(func(t *testing.T, name uint8, body []byte) {
		fuzzSite(t, func(s *site) {
			port := &tappedPort{}
			m := s.launch(2, s.tap(port))
			m.commit(1)
			s.ask(port, http.MethodPost, "/"+peerRequests[int(name)%len(peerRequests)], body)
			m.commit(2)
			m.restore(2).close()
		})
	})
}

// FuzzPeerReplies answers a rank's requests with anything. It must still restore the right state.
func FuzzPeerReplies(f *testing.F) {
	for i, reply := range []string{"900", "chunks", "\xff\xff\xff\xff\x00\x00\x00\x00chunk", "", `{"serial":5,"next":{"seq":1,"step":2,"call":1}}`} {
		f.Add(uint8(i), []byte(reply))
	}
	f.Fuzz(func(t *testing.T, name uint8, reply []byte) {
		fuzzSite(t, func(s *site) {
			s.history(2, 1)
			want, _ := model(s.launch(1).jobs[0], 1)
			want = want[:modelRows*modelCols]
			var lies atomic.Int64
			port := &tappedPort{answer: func(asked string) []byte {
				if asked != peerRequests[int(name)%len(peerRequests)] || lies.Load() >= 20 {
					return nil
				}
				lies.Add(1)
				return append([]byte{}, reply...)
			}}
			s.keepNodes(0, -1)
			if name%5 == 2 { // Without any copy, the ranks ask their relays.
				s.loseDisks()
			}
			m := s.launch(2, s.tap(port))
			s.ok(m.each(func(job *checkpoint.Job) error {
				got := make([]float32, len(want))
				_, _, err := job.Restore(s.ctx, shard.State{"frozen.a": shard.Replicated(shard.Mem(got), modelRows, modelCols)})
				if !slices.Equal(got, want) {
					s.Errorf("rank %d got another state", job.Rank())
				}
				return err
			})...)
			m.commit(2)
			m.close()
			if lies.Load() == 0 {
				s.Error("no such request was made")
			}
		})
	})
}
