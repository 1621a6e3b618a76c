package s3

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier"
)

func TestRead(t *testing.T) {
	cut := func(x *s3server.Exchange) *s3server.Reply {
		reply := x.Forward()
		reply.CutAt = 1000
		return reply
	}
	data := noise(1, 5000)
	onOneServer(t, map[string]func(*site){
		"it goes on where it broke off": func(s *site) {
			s.ok(s.create("a", data))
			s.InjectFirst(4, s3server.Get, cut)
			s.wantObject("a", data)
			s.wantCount(s3server.Get, 5)
		},
		"it never joins two objects": func(s *site) {
			s.ok(s.create("a", data))
			s.InjectFirst(1, s3server.Get, func(x *s3server.Exchange) *s3server.Reply {
				reply := cut(x)
				if s.store.Remove(s.Context(), "a") != nil || s.create("a", noise(2, 5000)) != nil {
					s.Error("the object was not replaced")
				}
				return reply
			})
			_, err := read(s.Context(), s.store, "a")
			s.fails(err, tier.ErrNotFound, "removed while")
		},
		"a server that ignores a range is caught": func(s *site) {
			s.ok(s.create("a", data))
			s.Inject(func(x *s3server.Exchange) *s3server.Reply {
				x.Header.Del("Range")
				return x.Forward()
			})
			_, err := s.store.Read(s.Context(), "a", 10, 10)
			s.fails(err, tier.ErrUnusable, "not the range")
		},
	})
}

func TestList(t *testing.T) {
	onOneServer(t, map[string]func(*site){
		"it has every page": func(s *site) {
			for _, name := range []string{"a", "b/1", "b/2", "c", "d/1"} {
				s.ok(s.create(name, nil))
			}
			s.Inject(func(x *s3server.Exchange) *s3server.Reply { return inPagesOfOne(x, "max-keys") })
			if got := s.list(s.store, ""); !slices.Equal(got, []string{"a", "b", "c", "d"}) || s.Count(s3server.List) < 4 {
				s.Errorf("got %q in %d pages", got, s.Count(s3server.List))
			}
		},
		"an archived object is shown until it has been restored": func(s *site) {
			s.ok(s.create("a", nil))
			for status, want := range map[string]tier.Info{
				"": {Class: tier.Archive},
				"<IsRestoreInProgress>true</IsRestoreInProgress>":                                                             {Class: tier.Archive, Rehydrating: true},
				"<IsRestoreInProgress>false</IsRestoreInProgress><RestoreExpiryDate>2030-01-01T00:00:00Z</RestoreExpiryDate>": {},
			} {
				s.Inject(func(x *s3server.Exchange) *s3server.Reply {
					archived := "<StorageClass>GLACIER</StorageClass>"
					if x.Header.Get("X-Amz-Optional-Object-Attributes") != "" && status != "" {
						archived += "<RestoreStatus>" + status + "</RestoreStatus>"
					}
					reply := x.Forward()
					reply.Data = bytes.Replace(reply.Data, []byte("<StorageClass>STANDARD</StorageClass>"), []byte(archived), 1)
					return reply
				})
				var got []tier.Info
				for info, err := range s.store.List(s.Context(), "") {
					s.ok(err)
					got = append(got, tier.Info{Class: info.Class, Rehydrating: info.Rehydrating})
				}
				if !slices.Equal(got, []tier.Info{want}) {
					s.Errorf("%q is listed as %+v", status, got)
				}
			}
		},
	})
}

func TestRemove(t *testing.T) {
	onOneServer(t, map[string]func(*site){
		"it goes in batches": func(s *site) {
			var names []string
			for i := range 2*maxBatch + 1 {
				names = append(names, fmt.Sprintf("%04d", i))
			}
			for _, name := range []string{names[0], names[maxBatch], names[2*maxBatch], "kept"} {
				s.ok(s.create(name, nil))
			}
			s.ok(s.store.Remove(s.Context(), names...))
			s.wantCount(s3server.Delete, 3)
			s.wantStored("kept")
		},
		"a key that fails inside a 200 is asked for again, or reported": func(s *site) {
			for _, name := range []string{"busy", "denied"} {
				s.ok(s.create(name, nil))
			}
			s.InjectFirst(1, s3server.Delete, func(*s3server.Exchange) *s3server.Reply {
				return &s3server.Reply{Status: http.StatusOK, Data: fmt.Appendf(nil, `<DeleteResult>
					<Error><Key>%[1]sbusy</Key><Code>InternalError</Code></Error>
					<Error><Key>%[1]sdenied</Key><Code>AccessDenied</Code></Error></DeleteResult>`, s.prefix)}
			})
			s.fails(s.store.Remove(s.Context(), "busy", "denied"), tier.ErrDenied, "/denied")
			s.wantStored("denied")
		},
	})
}
