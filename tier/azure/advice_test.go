package azure

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/base/advice"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
)

// wantAdvice wants a warning on a topic that says the words, or a note that all is well if they are empty.
func wantAdvice(t *testing.T, s *store, topic, words string) {
	t.Helper()
	notes := s.Advice()
	i := slices.IndexFunc(notes, func(n advice.Note) bool { return n.Topic == topic })
	if i < 0 || (notes[i].Fix == "") != (words == "") || !strings.Contains(notes[i].Detail, words) {
		t.Fatalf("got %+v, want %s to say %q", notes, topic, words)
	}
}

func TestWhatRaisesTheBillIsNoticed(t *testing.T) {
	for _, test := range []struct {
		account                      blobfake.Options
		hot                          bool
		class, softDelete, versioned string
	}{
		{},
		{account: blobfake.Options{DefaultTier: "Cool", SoftDelete: true}, class: "30 days", softDelete: "soft delete"},
		{account: blobfake.Options{DefaultTier: "Cold", Versioning: true}, class: "90 days", versioned: "versioning"},
		{account: blobfake.Options{DefaultTier: "Cold"}, hot: true},
	} {
		s, _ := onFake(t, test.account, Options{Hot: test.hot})
		put(t, s, "a", nil)
		put(t, s, "moved", nil)
		must(t, s.SetClass(t.Context(), "moved", tier.Cool))
		wantErr(t, s.Create(t.Context(), "staged", thenFail(split([]byte("xy"), 1))), errProducer)
		list(t, s, "")
		must(t, s.Remove(t.Context(), "a"))
		must(t, s.Remove(t.Context(), "staged"))
		list(t, s, "")
		wantAdvice(t, s, "access_tier", test.class)
		wantAdvice(t, s, "soft_delete", test.softDelete)
		wantAdvice(t, s, "versioning", test.versioned)
	}
}

func TestTheExpiryOfASASIsWarnedOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, expiry := blobfake.InProcess(blobfake.Options{}), time.Now().Add(8*24*time.Hour)
		s := openURL(t, fake.BareURL("run")+"?"+fake.DelegationSAS(expiry), Options{Transport: fake})
		wantAdvice(t, s, "sas_expiry", "")
		for _, stage := range []struct {
			left time.Duration
			says string
		}{{48 * time.Hour, "within a week"}, {2 * time.Hour, "within a day"}, {time.Minute, "within an hour"}, {-time.Minute, "has passed"}} {
			time.Sleep(time.Until(expiry) - stage.left)
			wantAdvice(t, s, "sas_expiry", stage.says)
		}
		wantErr(t, poll(t.Context(), s), tier.ErrDenied, "expiry "+expiry.UTC().Format(time.RFC3339))
	})
}

func TestASASThatIsNotRenewedIsWarnedOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := blobfake.InProcess(blobfake.Options{})
		same := fake.DelegationSAS(time.Now().Add(10 * time.Hour))
		s := openURL(t, fake.BareURL("run"), Options{Transport: fake, RenewSAS: func(context.Context) (string, error) { return same, nil }})
		for range 8 {
			must(t, poll(t.Context(), s))
			wantAdvice(t, s, "sas_expiry", "")
			time.Sleep(time.Hour)
		}
		wantAdvice(t, s, "sas_expiry", "overdue")
	})
}
