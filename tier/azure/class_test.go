package azure

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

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
