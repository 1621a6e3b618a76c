package azure

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

func TestCreateRequests(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	if n := fake.Stats().Total(); n != 0 {
		t.Errorf("Open made %d requests", n)
	}
	put(t, s, "one", noise(1, 1<<20))
	if stats := fake.Stats(); stats.Total() != 1 || stats.Requests[blobfake.Put] != 1 {
		t.Errorf("one part took %v", stats.Requests)
	}

	// No block is answered until all have arrived.
	const blocks = 8
	var arrived sync.WaitGroup
	arrived.Add(blocks)
	fake.Inject(func(r blobfake.Request) (none blobfake.Fault) {
		if r.Op == blobfake.Stage && r.Nth <= blocks {
			arrived.Done()
			arrived.Wait()
		}
		return none
	})
	data := noise(2, blocks<<19)
	must(t, s.Create(t.Context(), "many", split(data, 1<<19)))
	wantRequests(t, fake, blobfake.Stage, blocks)
	wantContent(t, s, "many", data)

	wantErr(t, s.Create(t.Context(), "many", split(data, 1<<19)), tier.ErrExists)
	wantRequests(t, fake, blobfake.Stage, blocks)
}

func TestCreateResumesOnlyEqualBlocks(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	data := noise(1, 10_000)
	wantErr(t, s.Create(t.Context(), "a", thenFail(split(data[:6000], 1000))), errProducer)
	data[2500]++
	fake.ResetStats()
	must(t, s.Create(t.Context(), "a", split(data, 1000)))
	wantContent(t, s, "a", data)
	wantRequests(t, fake, blobfake.Stage, 5)
}

func TestCreateSurvivesFaults(t *testing.T) {
	data := noise(1, 3000)
	for name, fault := range map[string]blobfake.Fault{
		"lost reply": {LoseReply: true},
		"dropped":    {Drop: true},
		"throttled":  blobfake.Busy(),
		"corrupted":  {Corrupt: true},
		"cut":        {Cut: true, After: 10},
		"stalled":    {Stall: forever, After: 10},
	} {
		for _, op := range []blobfake.Op{blobfake.Put, blobfake.GetBlockList, blobfake.Stage, blobfake.Commit} {
			t.Run(name+" "+string(op), func(t *testing.T) {
				t.Parallel()
				s, fake := onFake(t, blobfake.Options{}, Options{StallTimeout: 300 * time.Millisecond})
				first(fake, 1, op, fault)
				put(t, s, "whole", data)
				must(t, s.Create(t.Context(), "blocks", split(data, 1000)))
				wantContent(t, s, "whole", data)
				wantContent(t, s, "blocks", data)
			})
		}
	}
}

// A rival with the very same bytes wins between our attempts.
func TestCreateDoesNotClaimARivalsWrite(t *testing.T) {
	data := noise(1, 2000)
	for op, size := range map[blobfake.Op]int{blobfake.Put: 2000, blobfake.Commit: 1000} {
		for _, theirs := range [][]byte{data, noise(2, 2000)} {
			s, fake := onFake(t, blobfake.Options{}, Options{})
			fake.Inject(func(r blobfake.Request) blobfake.Fault {
				drop := r.Op == op && r.Nth == 1
				if drop {
					if err := s.Create(t.Context(), "a", split(theirs, size)); err != nil {
						t.Error(err)
					}
				}
				return blobfake.Fault{Drop: drop}
			})
			wantErr(t, s.Create(t.Context(), "a", split(data, size)), tier.ErrExists)
			wantContent(t, s, "a", theirs)
		}
	}
}

func TestCreateOverAProtectedBlob(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	put(t, s, "a", []byte("x"))
	fake.Protect("run/a", blobfake.Leased)
	wantErr(t, s.Create(t.Context(), "a", split([]byte("yz"), 1)), tier.ErrExists)
}

func TestBlockLimit(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{MaxBlocks: 4}, Options{})
	for _, blocks := range []int{5, 9} {
		wantErr(t, s.Create(t.Context(), "a", split(noise(1, blocks), 1)), nil, "too many blocks", "larger parts")
	}
	if names := fake.Names(); len(names) > 0 {
		t.Errorf("published %v", names)
	}

	u := s.newUpload(t.Context(), "a")
	u.ids = make([]*string, maxBlocks-1)
	must(t, u.checkPart(tier.Part{Data: []byte("x")}, nil))
	u.ids = append(u.ids, nil)
	wantErr(t, u.checkPart(tier.Part{Data: []byte("x")}, nil), nil, "50,000 blocks")
}

func TestCreateReportsTheFailedBlockAndReleasesAll(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{Concurrency: 2})
	first(fake, 1, blobfake.Stage, blobfake.Fault{Status: http.StatusForbidden})
	var out atomic.Int32
	err := s.Create(t.Context(), "a", func(yield func(tier.Part, error) bool) {
		for more := true; more; {
			out.Add(1)
			more = yield(tier.Part{Data: []byte("x"), Done: func() { out.Add(-1) }}, nil)
		}
	})
	wantErr(t, err, tier.ErrDenied)
	if out.Load() != 0 {
		t.Errorf("%d parts were not released", out.Load())
	}
}

func TestReleasedPartIsOutOfTheTransportsReach(t *testing.T) {
	var body io.Reader
	earlyReply := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		body = r.Body
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: r}, nil
	})
	s, _ := onFake(t, blobfake.Options{}, Options{Transport: earlyReply})
	err := s.Create(t.Context(), "a", func(yield func(tier.Part, error) bool) {
		yield(tier.Part{Data: []byte("data"), Done: func() {
			if got, err := io.ReadAll(body); len(got) > 0 || err == nil {
				t.Errorf("the transport read %q, %v from a released part", got, err)
			}
		}}, nil)
	})
	wantErr(t, err, tier.ErrDenied)
}

// Large parts meet early replies and cancellation while they are being written.
// The race detector watches the producer scribble on each released one.
func TestPartsAreReusedSafely(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{})
	data := noise(1, 12<<20)
	recycled := func(yield func(tier.Part, error) bool) {
		for part := range slices.Chunk(data, 6<<20) {
			buf := bytes.Clone(part)
			if !yield(tier.Part{Data: buf, Done: func() { clear(buf) }}, nil) {
				return
			}
		}
	}
	first(fake, 2, blobfake.Stage, blobfake.Busy())
	must(t, s.Create(t.Context(), "a", recycled))
	wantContent(t, s, "a", data)

	first(fake, 2, blobfake.Stage, blobfake.Fault{Delay: forever})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	wantErr(t, s.Create(ctx, "b", recycled), context.DeadlineExceeded)
}
