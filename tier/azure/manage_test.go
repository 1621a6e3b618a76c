package azure

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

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

func TestRemoveCarriesOnPastProtectedBlobs(t *testing.T) {
	s, fake := onFake(t, blobfake.Options{}, Options{Concurrency: 2})
	var names, kept []string
	for i, p := range []blobfake.Protection{blobfake.Leased, "", blobfake.Immutable, blobfake.LegalHold, blobfake.Snapshots, "", ""} {
		name := fmt.Sprint("blob", i)
		put(t, s, name, nil)
		fake.Protect("run/"+name, p)
		if names = append(names, name); p != "" {
			kept = append(kept, "run/"+name)
		}
	}
	first(fake, 2, blobfake.Delete, blobfake.Fault{LoseReply: true})
	wantErr(t, s.Remove(t.Context(), names...), tier.ErrProtected, kept...)
	if !slices.Equal(fake.Names(), kept) {
		t.Errorf("left %v, want %v", fake.Names(), kept)
	}
}

func TestAccessTimeAndRehydration(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	var hours atomic.Int64
	now := func() time.Time { return start.Add(time.Duration(hours.Load()) * time.Hour) }
	s, _ := onFake(t, blobfake.Options{TrackAccess: true, RehydrateAfter: 15 * time.Hour, Now: now}, Options{})
	want := tier.Info{Name: "a", Size: 1, Modified: start, Accessed: start, Class: tier.Hot}
	check := func() {
		t.Helper()
		if diff := cmp.Diff([]tier.Info{want}, list(t, s, "")); diff != "" {
			t.Fatal(diff)
		}
	}
	put(t, s, "a", []byte("x"))
	hours.Add(48)
	check()
	wantContent(t, s, "a", []byte("x"))
	want.Accessed = now()
	check()

	for _, class := range []tier.Class{tier.Archive, tier.Cool, tier.Cool, tier.Hot} {
		must(t, s.SetClass(t.Context(), "a", class))
	}
	want.Class, want.Rehydrating = tier.Archive, true
	check()
	_, err := read(t.Context(), s, "a", 0, 1)
	wantErr(t, err, tier.ErrArchived)
	hours.Add(15)
	want.Class, want.Rehydrating = tier.Cool, false
	check()
}

func TestAccountWithoutTiers(t *testing.T) {
	s, _ := onFake(t, blobfake.Options{NoTiers: true}, Options{})
	put(t, s, "a", nil)
	wantErr(t, s.SetClass(t.Context(), "a", tier.Cool), errors.ErrUnsupported, "no cool tier")
	wantErr(t, s.SetClass(t.Context(), "a", "tepid"), nil, "unknown access tier")
	if info := list(t, s, "")[0]; info.Class != "" || !info.Accessed.IsZero() {
		t.Errorf("listed as %+v", info)
	}
}
