package s3

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
)

func (s *site) swap(old tier.Version, data string) (tier.Version, error) {
	return s.store.Swap(s.Context(), "record", old, []byte(data))
}

func (s *site) wantRecord(want string, wantVersion tier.Version) {
	s.Helper()
	data, version, err := s.store.Load(s.Context(), "record", "")
	if err != nil || string(data) != want || wantVersion != "" && version != wantVersion {
		s.Fatalf("the record is %q at %s, %v; want %q at %s", data, version, err, want, wantVersion)
	}
}

func TestRecords(t *testing.T) {
	onOneServer(t, map[string]func(*site){
		"a swap outlasts a lost reply and a 409": func(s *site) {
			var version tier.Version
			for _, fault := range []s3server.Fault{s3server.LoseReply, s3server.LoseReply, s3server.Refuse(http.StatusConflict, "ConditionalRequestConflict")} {
				s.InjectFirst(1, s3server.Put, fault)
				next, err := s.swap(version, "the same")
				s.ok(err)
				s.wantRecord("the same", next)
				version = next
			}
		},
		"a swap that another has beaten is a conflict, even with the same bytes": func(s *site) {
			other := s.open(Options{Config: s.server.Config()})
			version, err := s.swap("", "old")
			s.ok(err)
			s.InjectFirst(1, s3server.Put, func(*s3server.Exchange) *s3server.Reply {
				if _, err := other.Swap(s.Context(), "record", version, []byte("new")); err != nil {
					s.Error(err)
				}
				return s3server.Error(http.StatusConflict, "ConditionalRequestConflict")
			})
			_, err = s.swap(version, "new")
			s.fails(err, tier.ErrConflict)
		},
		"a stale swap fails although the content has come back": func(s *site) {
			first, err := s.swap("", "A")
			s.ok(err)
			second, err := s.swap(first, "B")
			s.ok(err)
			_, err = s.swap(second, "A")
			s.ok(err)
			_, err = s.swap(first, "stale")
			s.fails(err, tier.ErrConflict)
		},
		"a removed record is not revived, whatever the server answers": func(s *site) {
			version, err := s.swap("", "old")
			s.ok(err)
			s.InjectFirst(1, s3server.Put, s3server.Refuse(http.StatusNotFound, "NoSuchKey"))
			_, err = s.swap(version, "new")
			s.fails(err, tier.ErrConflict)
			s.ok(s.store.Remove(s.Context(), "record"))
			_, err = s.swap(version, "new")
			s.fails(err, tier.ErrConflict)
			s.wantStored()
		},
		"a file tool can carry a record in and out": func(s *site) {
			brought := `{"a":1}` + strings.Repeat(" ", 200) + "\n"
			s.ok(s.create("record", []byte(brought)))
			s.wantRecord(brought, "")
			_, version, err := s.store.Load(s.Context(), "record", "")
			s.ok(err)
			_, err = s.swap(version, `{"a":2}`)
			s.ok(err)
			if carried, err := read(s.Context(), s.store, "record"); err != nil || !json.Valid(carried) {
				s.Errorf("a tool would carry %q, %v", carried, err)
			}
		},
		"data that ends as a nonce does is kept whole": func(s *site) {
			data := "data" + string(newNonce())
			version, err := s.swap("", data)
			s.ok(err)
			s.wantRecord(data, version)
		},
	})
}
