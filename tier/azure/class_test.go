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

func TestAnUnknownRefusalToChangeATierIsUnsupported(t *testing.T) {
	s, _ := onFake(t, blobfake.Options{FixedTiers: true}, Options{})
	put(t, s, "a", nil)
	wantErr(t, s.SetClass(t.Context(), "a", tier.Archive), errors.ErrUnsupported, "409 BlobUsesCustomerSpecifiedEncryption")
}

func TestHotOverrulesTheDefaultTier(t *testing.T) {
	for hot, want := range map[bool]tier.Class{false: tier.Cool, true: tier.Hot} {
		s, _ := onFake(t, blobfake.Options{DefaultTier: "Cool"}, Options{Hot: hot})
		put(t, s, "whole", []byte("x"))
		must(t, s.Create(t.Context(), "blocks", split([]byte("xy"), 1)))
		must(t, s.Compose(t.Context(), "copy", s, []tier.Span{{Name: "whole", Len: 1}}, nil, nil))
		_, err := s.Swap(t.Context(), "record", "", nil)
		must(t, err)
		for _, info := range list(t, s, "") {
			if info.Class != want {
				t.Errorf("with Hot %v, %s is %s", hot, info.Name, info.Class)
			}
		}
	}
	premium, _ := onFake(t, blobfake.Options{NoTiers: true}, Options{Hot: true})
	wantErr(t, premium.Create(t.Context(), "a", tier.Bytes(nil)), tier.ErrUnusable, "hot tier")
}
