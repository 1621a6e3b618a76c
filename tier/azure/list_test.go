package azure

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

func TestListFollowsShortAndEmptyPages(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{PageSize: 3, EmptyPages: true}, Options{})
	for i := range 10 {
		put(t, s, fmt.Sprint("d/", i), nil)
	}
	first(fake, 1, blobfake.List, blobfake.Fault{Cut: true, After: 50})
	if got := list(t, s, "d"); len(got) != 10 {
		t.Errorf("listed %v", got)
	}

	fake.ResetStats()
	fake.Inject(func(r blobfake.Request) blobfake.Fault {
		if r.Nth > 2 {
			return blobfake.Fault{Status: http.StatusForbidden}
		}
		return blobfake.Fault{}
	})
	var last error
	for _, err := range s.List(t.Context(), "d") {
		last = err
	}
	wantErr(t, last, tier.ErrDenied)
}

func TestDirectories(t *testing.T) {
	for _, hierarchical := range []bool{false, true} {
		s, fake := onFake(t, blobfake.Options{Hierarchical: hierarchical, PageSize: 1}, Options{})
		fake.AddPlaceholder("run/empty")
		fake.AddPlaceholder("run/full")
		put(t, s, "full/deep/a", []byte("x"))
		if diff := cmp.Diff([]tier.Info{{Name: "empty", Dir: true}, {Name: "full", Dir: true}}, list(t, s, "")); diff != "" {
			t.Error(diff)
		}
		for _, n := range []int64{-1, 0, 5} {
			_, err := read(t.Context(), s, "empty", 0, n)
			wantErr(t, err, tier.ErrNotFound)
		}
		_, _, err := s.Load(t.Context(), "empty", "")
		wantErr(t, err, tier.ErrNotFound)

		must(t, s.Remove(t.Context(), "empty", "full"))
		wantContent(t, s, "full/deep/a", []byte("x"))
		must(t, s.Remove(t.Context(), "full", "full/deep", "full/deep/a"))
		if left := list(t, s, ""); len(left) > 0 {
			t.Errorf("hierarchical %v: left %v", hierarchical, left)
		}
	}
}
