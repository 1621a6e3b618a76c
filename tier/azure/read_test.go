package azure

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

func TestReadResumesWhereItBrokeOff(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	data := noise(1, 10_000)
	put(t, s, "a", data)
	for _, n := range []int64{-1, 9000, math.MaxInt64} {
		first(fake, 3, blobfake.Get, blobfake.Fault{Cut: true, After: 2000})
		got, err := read(t.Context(), s, "a", 1000, n)
		must(t, err)
		if !bytes.Equal(got, data[1000:]) {
			t.Fatalf("n=%d: wrong bytes", n)
		}
		if served := fake.Stats().BytesServed; served != 9000 {
			t.Errorf("n=%d: %d bytes served for 9000", n, served)
		}
	}
}

func TestTruncatedReadIsNotTheEnd(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{RetryFor: 200 * time.Millisecond, StallTimeout: time.Minute})
	put(t, s, "a", noise(1, 10_000))
	for _, later := range []blobfake.Fault{{Cut: true}, {Drop: true}, {Status: http.StatusRequestedRangeNotSatisfiable}} {
		fake.ResetStats()
		fake.Inject(func(r blobfake.Request) blobfake.Fault {
			if r.Nth == 1 {
				return blobfake.Fault{Cut: true, After: 100}
			}
			return later
		})
		_, err := read(t.Context(), s, "a", 0, -1)
		if err == nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%+v: got %v", later, err)
		}
	}
}

func TestReadNeverMixesTwoObjects(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	put(t, s, "a", noise(1, 1000))
	first(fake, 1, blobfake.Get, blobfake.Fault{Cut: true, After: 100})
	r, err := s.Read(t.Context(), "a", 0, -1)
	must(t, err)
	must(t, s.Remove(t.Context(), "a"))
	put(t, s, "a", noise(2, 1000))
	_, err = io.ReadAll(r)
	wantErr(t, err, tier.ErrNotFound, "while it was being read")
	must(t, r.Close())
}

func TestReadRefusesAnotherRange(t *testing.T) {
	fake := startFake(t, blobfake.Options{})
	s := openURL(t, fake.URL(""), Options{Transport: roundTripFunc(func(r *http.Request) (*http.Response, error) {
		delete(r.Header, "x-ms-range")
		return fake.Transport().RoundTrip(r)
	})})
	put(t, s, "a", noise(1, 1000))
	_, err := read(t.Context(), s, "a", 10, 10)
	wantErr(t, err, tier.ErrUnusable, "not the range")
}

func TestStalledReadIsAskedForAgain(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{StallTimeout: forever})
	data := noise(1, 10_000)
	put(t, s, "a", data)
	wantContent(t, s, "a", data) // shows the usual latency
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for _, fault := range []blobfake.Fault{{Delay: forever}, {Stall: forever, After: 5000}} {
		first(fake, 1, blobfake.Get, fault)
		got, err := read(ctx, s, "a", 0, -1)
		must(t, err)
		if !bytes.Equal(got, data) {
			t.Errorf("%+v: wrong bytes", fault)
		}
	}
}

func TestStalledLoadIsAskedForAgain(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{StallTimeout: forever})
	data := noise(1, 10_000)
	put(t, s, "a", data)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for _, fault := range []blobfake.Fault{{}, {Delay: forever}, {Stall: forever, After: 5000}} {
		first(fake, 1, blobfake.Get, fault)
		got, _, err := s.Load(ctx, "a", "")
		must(t, err)
		if !bytes.Equal(got, data) {
			t.Errorf("%+v: wrong bytes", fault)
		}
	}
}

func TestReadWaitsForASlowService(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	put(t, s, "a", []byte("x"))
	wantContent(t, s, "a", []byte("x"))
	fake.SetLink(blobfake.Link{Latency: 2100 * time.Millisecond}) // three times the least that a read waits
	wantContent(t, s, "a", []byte("x"))
}

func TestSlowCallerIsNoStall(t *testing.T) {
	const stall = 200 * time.Millisecond
	s, fake := onFake(t, blobfake.Options{}, Options{StallTimeout: stall})
	put(t, s, "a", noise(1, 1<<16))
	r, err := s.Read(t.Context(), "a", 0, -1)
	must(t, err)
	fake.ResetStats()
	time.Sleep(2 * stall)
	_, err = io.Copy(io.Discard, r)
	must(t, errors.Join(err, r.Close()))
	wantRequests(t, fake, blobfake.Get, 0)
}
