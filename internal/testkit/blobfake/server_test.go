package blobfake

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// The protocol is tested through the Azure driver. These tests cover what the
// driver cannot see.

func start(t testing.TB) *Server {
	t.Helper()
	s, err := Start(Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func request(t testing.TB, s *Server, method, name string, body []byte) io.Reader {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL(name), bytes.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	resp, err := s.Transport().RoundTrip(req)
	if err != nil || resp.StatusCode >= 300 {
		t.Fatalf("%s %s: %v, %v", method, name, resp, err)
	}
	t.Cleanup(func() { _ = resp.Body.Close() })
	return resp.Body
}

func TestBufferIsReusedOnlyWhenNobodyReadsIt(t *testing.T) {
	s := start(t)
	content := func(b byte) []byte { return bytes.Repeat([]byte{b}, minPooled) }
	buffer := func(name string) *byte {
		s.mu.Lock()
		defer s.mu.Unlock()
		return &s.blobs[name].blocks[0].data[0]
	}
	request(t, s, http.MethodPut, "a", content('a'))
	first := buffer("a")
	s.Inject(func(r Request) Fault {
		if r.Op == Get {
			return Fault{Stall: 200 * time.Millisecond}
		}
		return Fault{}
	})
	reading := request(t, s, http.MethodGet, "a", nil)
	request(t, s, http.MethodDelete, "a", nil)
	request(t, s, http.MethodPut, "b", content('b'))
	if got, err := io.ReadAll(reading); err != nil || !bytes.Equal(got, content('a')) {
		t.Fatalf("a deleted blob changed under its reader: %v", err)
	}
	s.active.Wait()
	request(t, s, http.MethodPut, "c", content('c'))
	if buffer("c") != first && buffer("b") != first {
		t.Error("the freed buffer was not reused")
	}
}

// BenchmarkLink reports how long reads take, relative to what the link promises.
func BenchmarkLink(b *testing.B) {
	const size, parallel = 8 << 20, 8
	for name, test := range map[string]struct {
		link    Link
		seconds float64
	}{
		"connection": {Link{Latency: 20 * time.Millisecond, ConnRate: 60e6}, 0.02 + size/60e6},
		"total":      {Link{ConnRate: 60e6, TotalRate: 200e6}, parallel * size / 200e6},
	} {
		b.Run(name, func(b *testing.B) {
			s := start(b)
			request(b, s, http.MethodPut, "a", make([]byte, size))
			s.SetLink(test.link)
			client := &http.Client{Transport: s.Transport()}
			for b.Loop() {
				var group errgroup.Group
				for range parallel {
					group.Go(func() error {
						resp, err := client.Get(s.URL("a"))
						if err != nil {
							return err
						}
						defer resp.Body.Close() //nolint:errcheck // only read from
						_, err = io.Copy(io.Discard, resp.Body)
						return err
					})
				}
				if err := group.Wait(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/test.seconds, "actual/promised")
		})
	}
}
