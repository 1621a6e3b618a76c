package s3

import (
	"errors"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
)

// refuses checks that a server with a fault takes no write and keeps nothing, and can still be read.
func refuses(reason string, op s3server.Op, header string, fault s3server.Fault) func(*site) {
	return func(s *site) {
		s.ok(s.create("kept", []byte("data")))
		s.Inject(func(x *s3server.Exchange) *s3server.Reply {
			if x.Op != op || x.Header.Get(header) == "" {
				return x.Forward()
			}
			x.Header.Del(header)
			return fault(x)
		})
		s.store = s.open(Options{})
		s.fails(s.create("kept", nil), tier.ErrUnusable, reason)
		_, err := s.swap("", "data")
		s.fails(err, tier.ErrUnusable, reason)
		s.wantObject("kept", []byte("data"))
		s.wantStored("kept")

		s.heal()
		s.ok(s.create("mended", nil))
	}
}

func TestProbe(t *testing.T) {
	ignore := (*s3server.Exchange).Forward
	onOneServer(t, map[string]func(*site){
		"If-None-Match is ignored":   refuses("created twice", s3server.Put, "If-None-Match", ignore),
		"If-Match is ignored":        refuses("a stale writer", s3server.Put, "If-Match", ignore),
		"a completion ignores it":    refuses("on a multipart upload", s3server.Complete, "If-None-Match", ignore),
		"a completion refuses it":    refuses("conditional writes", s3server.Complete, "If-None-Match", s3server.Refuse(http.StatusNotImplemented, "NotImplemented")),
		"conditions are not offered": refuses("conditional writes", s3server.Put, "If-None-Match", s3server.Refuse(http.StatusNotImplemented, "NotImplemented")),
		"CRC64NVME is not known":     refuses("CRC64NVME", s3server.Begin, "X-Amz-Checksum-Algorithm", s3server.Refuse(http.StatusBadRequest, "InvalidRequestParameter")),
		"If-Match never holds":       refuses("current ETag", s3server.Put, "If-Match", s3server.Refuse(http.StatusPreconditionFailed, "PreconditionFailed")),

		"a lost reply does not fail a sound server": func(s *site) {
			for _, op := range []s3server.Op{s3server.Put, s3server.Complete} {
				s.InjectFirst(1, op, s3server.LoseReply)
				_, err := s.open(Options{}).traits(s.Context())
				s.ok(err)
			}
			s.wantStored()
		},
		"it is made once, and not by those who only read": func(s *site) {
			s.ok(s.store.Below("a").Create(s.Context(), "b", tier.Bytes(nil)))
			s.list(s.open(Options{}), "a")
			s.wantCount(s3server.Put, 1)
		},
		"a rank trusts its leader's, for creates through the same endpoint": func(s *site) {
			version, err := s.swap("", "catalog")
			s.ok(err)
			follower, elsewhere := s.open(Options{}), s.open(Options{Config: s.server.Config()})
			for name, store := range map[string]*store{"follower": follower, "elsewhere": elsewhere} {
				_, _, err := store.Load(s.Context(), "record", "")
				s.ok(errors.Join(err, store.Create(s.Context(), name, tier.Bytes(nil))))
				if probed := store.prober.found.Load() != nil; probed != (store == elsewhere) {
					s.Errorf("%s has probed: %v", name, probed)
				}
			}
			_, err = follower.Swap(s.Context(), "record", version, nil)
			s.ok(err)
			s.wantCount(s3server.Complete, 1)
		},
	})
}

// offline is an HTTP client that fails a test which uses it.
type offline struct{ *testing.T }

func (o offline) Do(req *http.Request) (*http.Response, error) {
	o.Errorf("a request was made to %s", req.URL.Host)
	return nil, errors.New("offline")
}

func TestGooglesEndpointIsRefusedByName(t *testing.T) {
	store, err := Open(t.Context(), "s3://bucket/run?endpoint=https://storage.googleapis.com", Options{Config: &aws.Config{HTTPClient: offline{t}}})
	if err != nil {
		t.Fatal(err)
	}
	wantErr(t, store.Create(t.Context(), "a", tier.Bytes(nil)), tier.ErrUnusable, "Google", "multipart")
}
