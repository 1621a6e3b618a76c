package s3

import (
	"bytes"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
)

func (s *site) create(name string, data []byte) error {
	return s.store.Create(s.Context(), name, inParts(data, nil))
}

func TestCreate(t *testing.T) {
	onOneServer(t, map[string]func(*site){
		"one part takes one request": func(s *site) {
			s.ok(s.store.Create(s.Context(), "a", tier.Bytes(large(1))))
			s.wantCount(s3server.Put, 1)
			s.wantCount(s3server.Begin, 0)
			s.wantObject("a", large(1))
		},
		"parts go in parallel": func(s *site) {
			var arrived sync.WaitGroup
			arrived.Add(3)
			s.InjectFirst(3, s3server.Part, func(x *s3server.Exchange) *s3server.Reply {
				arrived.Done()
				arrived.Wait()
				return x.Forward()
			})
			s.ok(s.create("a", large(1)))
			s.wantCount(s3server.Part, 3)
			s.wantObject("a", large(1))
			s.wantStored("a")
		},
		"a taken name costs no part": func(s *site) {
			s.ok(s.create("a", nil))
			s.fails(s.create("a", large(1)), tier.ErrExists)
			s.wantCount(s3server.Part, 0)
		},
		"a name that is taken meanwhile is not replaced": func(s *site) {
			s.InjectFirst(1, s3server.Complete, func(x *s3server.Exchange) *s3server.Reply {
				if err := s.create("a", []byte("first")); err != nil {
					s.Error(err)
				}
				return x.Forward()
			})
			s.fails(s.create("a", large(1)), tier.ErrExists)
			s.wantObject("a", []byte("first"))
			s.wantStored("a")
		},
		"one racer wins": func(s *site) {
			errs := make([]error, 4)
			var racers sync.WaitGroup
			for i := range errs {
				racers.Go(func() { errs[i] = s.create("a", large(byte(i))) })
			}
			racers.Wait()
			winner := slices.Index(errs, nil)
			for _, err := range slices.Delete(errs, winner, winner+1) {
				s.fails(err, tier.ErrExists)
			}
			s.wantObject("a", large(byte(winner)))
			s.wantStored("a")
		},
		"a byte that changes on the way is caught": func(s *site) {
			for op, data := range map[s3server.Op][]byte{s3server.Put: noise(1, 100), s3server.Part: large(1)} {
				s.InjectFirst(1, op, func(x *s3server.Exchange) *s3server.Reply {
					x.Data[50]++
					return x.Forward()
				})
				s.ok(s.create(string(op), data))
				s.wantObject(string(op), data)
			}
		},
		"a lost reply is no failure": func(s *site) {
			for _, op := range []s3server.Op{s3server.Head, s3server.ListUploads, s3server.Begin, s3server.Part, s3server.Complete, s3server.Put} {
				data := large(1)
				if op == s3server.Put {
					data = data[:10]
				}
				s.InjectFirst(1, op, s3server.LoseReply)
				s.ok(s.create(string(op), data))
				s.wantObject(string(op), data)
			}
		},
		"a lost request does not claim another's object": func(s *site) {
			other := s.open(Options{Config: s.server.Config()})
			for op, data := range map[s3server.Op][2][]byte{s3server.Put: {{1}, {1}}, s3server.Complete: {large(1), large(2)}} {
				s.InjectFirst(1, op, func(*s3server.Exchange) *s3server.Reply {
					if err := other.Create(s.Context(), string(op), inParts(data[1], nil)); err != nil {
						s.Error(err)
					}
					return nil
				})
				s.fails(s.create(string(op), data[0]), tier.ErrExists)
				s.wantObject(string(op), data[1])
			}
		},
		"an error inside a 200 is no success": func(s *site) {
			for name, reply := range map[string]*s3server.Reply{
				"error": s3server.Error(http.StatusOK, "InternalError"), "slow": s3server.Error(http.StatusOK, "SlowDown"),
				"blank": {Status: http.StatusOK, Data: []byte("\n \n")},
			} {
				s.InjectFirst(1, s3server.Complete, func(*s3server.Exchange) *s3server.Reply { return reply })
				s.ok(s.create(name, large(1)))
				s.wantCount(s3server.Part, 3)
				s.wantObject(name, large(1))
			}
		},
		"a success is believed only with the CRC, or once the object is seen": func(s *site) {
			bare := &s3server.Reply{Status: http.StatusOK, Data: []byte(`<CompleteMultipartUploadResult><ETag>"1-3"</ETag></CompleteMultipartUploadResult>`)}
			s.InjectFirst(1, s3server.Complete, func(*s3server.Exchange) *s3server.Reply { return bare })
			s.fails(s.create("a", large(1)), nil, "no proof")

			s.Inject(func(x *s3server.Exchange) *s3server.Reply { // as a server that knows no CRCs
				reply := x.Forward()
				reply.Header.Del("X-Amz-Checksum-Crc64nvme")
				if x.Op == s3server.Complete {
					return bare
				}
				return reply
			})
			s.ok(s.create("a", large(1)))
			s.wantObject("a", large(1))
		},
		"a 409 for a put is tried again": func(s *site) {
			s.InjectFirst(2, s3server.Put, s3server.Refuse(http.StatusConflict, "ConditionalRequestConflict"))
			s.ok(s.create("a", []byte("data")))
			s.wantObject("a", []byte("data"))
		},
		"a 409 for a completion takes a new upload": func(s *site) {
			s.InjectFirst(1, s3server.Complete, s3server.Refuse(http.StatusConflict, "ConditionalRequestConflict"))
			err := s.create("a", large(1))
			s.fails(err, nil, "409", "must be made again")
			if fault.Persistent(err) {
				s.Errorf("a job would not try again after %v", err)
			}
			s.ok(s.create("a", large(1)))
			s.wantCount(s3server.Begin, 2)
			s.wantCount(s3server.Part, 6)
			s.wantObject("a", large(1))
			s.wantStored("a")
		},
		"SlowDown is waited out": func(s *site) {
			s.InjectFirst(4, s3server.Part, s3server.Refuse(http.StatusServiceUnavailable, "SlowDown"))
			s.ok(s.create("a", large(1)))
			s.wantObject("a", large(1))
			if got := s.store.Retries(); got != 4 {
				s.Errorf("%d retries, want 4", got)
			}
		},
		"a part that stalls is sent again": func(s *site) {
			s.store = s.open(Options{StallTimeout: time.Second})
			_, err := s.store.traits(s.Context())
			s.ok(err)
			s.InjectFirst(1, s3server.Part, func(x *s3server.Exchange) *s3server.Reply {
				<-x.Context().Done()
				return nil
			})
			s.ok(s.create("a", large(1)))
			s.wantObject("a", large(1))
		},
		"a refused part stops the producer, and all parts are released": func(s *site) {
			s.InjectFirst(1, s3server.Part, s3server.Refuse(http.StatusForbidden, "AccessDenied"))
			var out atomic.Int32
			piece := noise(1, 3<<20)
			s.fails(s.store.Create(s.Context(), "a", func(yield func(tier.Part, error) bool) {
				for more := true; more; {
					out.Add(1)
					more = yield(tier.Part{Data: piece, Done: func() { out.Add(-1) }}, nil)
				}
			}), tier.ErrDenied)
			if out.Load() != 0 {
				s.Errorf("%d parts were not released", out.Load())
			}
		},
	})
}

// forked returns data with a byte of one part changed.
func forked(data []byte, part int) []byte {
	data = bytes.Clone(data)
	data[(part-1)*minPartSize]++
	return data
}

func TestUnfinishedUploads(t *testing.T) {
	onOneServer(t, map[string]func(*site){
		"another process sends only the parts that are missing or differ": func(s *site) {
			for name, test := range map[string]struct {
				data []byte
				sent int
			}{"same": {large(1), 1}, "second": {forked(large(1), 2), 2}, "first": {forked(large(1), 1), 3}} {
				s.abandon(name, large(1))
				next := s.open(Options{})
				next.prober.vouched.Store(true)
				s.Inject(func(x *s3server.Exchange) *s3server.Reply { return inPagesOfOne(x, "max-parts") })
				s.ok(next.Create(s.Context(), name, inParts(test.data, nil)))
				s.wantCount(s3server.Part, test.sent)
				s.wantObject(name, test.data)
			}
			s.wantStored("first", "same", "second")
		},
		"a writer whose upload another completes does not claim the object": func(s *site) {
			other, theirs := s.open(Options{Config: s.server.Config()}), forked(large(1), 2)
			s.InjectFirst(1, s3server.Complete, func(*s3server.Exchange) *s3server.Reply {
				if err := other.Create(s.Context(), "a", inParts(theirs, nil)); err != nil {
					s.Error(err)
				}
				return nil
			})
			s.fails(s.create("a", large(1)), tier.ErrExists)
			s.wantObject("a", theirs)
		},
		"a part that another has replaced is never published": func(s *site) {
			other := s.open(Options{Config: s.server.Config()})
			s.InjectFirst(1, s3server.Complete, func(x *s3server.Exchange) *s3server.Reply {
				if err := other.Create(s.Context(), "a", inParts(forked(large(1), 2), errProducer)); !errors.Is(err, errProducer) {
					s.Error(err)
				}
				return x.Forward()
			})
			s.fails(s.create("a", large(1)), nil, "must be made again")
			s.wantStored("a*")
			s.ok(s.create("a", large(1)))
			s.wantObject("a", large(1))
			s.wantStored("a")
		},
		"they are listed and aborted, and no others": func(s *site) {
			s.ok(s.create("dir/done", nil))
			for _, name := range []string{"dir/a", "dir/ab", "dir/below/c", "dir2/d"} {
				s.abandon(name, large(1))
			}
			s.abandon("dir/a", large(2))
			view := s.store.WithUnfinished()
			if plain, all := s.list(s.store, "dir"), s.list(view, "dir"); len(plain) != 1 || !slices.Equal(all, []string{"a", "ab", "below", "done"}) {
				s.Errorf("the store lists %q, and the view %q", plain, all)
			}
			s.ok(view.Remove(s.Context(), "dir/a", "dir/below", "dir/done"))
			s.wantStored("dir/ab*", "dir/below/c*", "dir2/d*")
		},
		"a policy that hides them stops no upload, and is warned of": func(s *site) {
			s.InjectFirst(100, s3server.ListUploads, s3server.Refuse(http.StatusForbidden, "AccessDenied"))
			s.ok(s.create("a", large(1)))
			s.list(s.store.WithUnfinished(), "")
			s.wantAdvice("unfinished_uploads")
		},
	})
}

// inPagesOfOne has the server list one entry a page.
func inPagesOfOne(x *s3server.Exchange, parameter string) *s3server.Reply {
	if x.Op == s3server.List || x.Op == s3server.ListParts {
		x.URL.RawQuery += "&" + parameter + "=1"
	}
	return x.Forward()
}

// wantAdvice checks the topics that have something to mend.
func (s *site) wantAdvice(want ...string) {
	s.Helper()
	var got []string
	for _, note := range s.store.Advice() {
		if note.Fix != "" {
			got = append(got, note.Topic)
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("there is advice on %q, want %q", got, want)
	}
}
