package checkpoint_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/azure"
)

// These tests run jobs on the real Blob driver, against what Azure's documents say that it does.

// onBlob gives each rank its own client of a Blob service, which is at a URL with the given query.
func (s *site) onBlob(fake *blobfake.Server, query string, opts azure.Options) func(*checkpoint.Config) {
	opts.Transport, opts.Getenv = fake, func(string) string { return "" }
	return func(c *checkpoint.Config) {
		store, err := azure.Open(s.ctx, fake.BareURL("run")+"?"+query, opts)
		s.ok(err)
		c.Store = store
	}
}

// lateIdentity has no token until a given time.
type lateIdentity struct{ from time.Time }

func (l lateIdentity) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if time.Now().Before(l.from) {
		return azcore.AccessToken{}, errors.New("managed identity timed out")
	}
	return azcore.AccessToken{Token: "token", ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestJoinWaitsAMinuteForAToken(t *testing.T) {
	onSite(t, func(s *site) {
		fake := blobfake.InProcess(blobfake.Options{Token: "token"})
		after := func(d time.Duration) func(*checkpoint.Config) {
			return s.onBlob(fake, "", azure.Options{Credential: lateIdentity{time.Now().Add(d)}})
		}
		s.within(75*time.Second, func() { s.all(s.tryLaunch(2, after(time.Hour)), tier.ErrDenied, "managed identity timed out") })
		s.launch(3, after(40*time.Second)).commit(1)
	})
}

func TestJoinOutlastsABusyAccount(t *testing.T) {
	for name, op := range map[string]blobfake.Op{"reads": blobfake.Get, "writes": blobfake.Put} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				fake, end := blobfake.InProcess(blobfake.Options{}), time.Now().Add(3*time.Minute)
				fake.Inject(func(r blobfake.Request) (fault blobfake.Fault) {
					if r.Op == op && time.Now().Before(end) {
						fault = blobfake.Busy()
					}
					return fault
				})
				s.launch(3, s.onBlob(fake, fake.SAS("rcwdl"), azure.Options{})).commit(1)
			})
		})
	}
}

func TestAJoinThatTimesOutSaysWhy(t *testing.T) {
	onSite(t, func(s *site) {
		fake := blobfake.InProcess(blobfake.Options{})
		fake.Inject(func(blobfake.Request) blobfake.Fault { return blobfake.Fault{Delay: time.Hour} })
		s.all(s.tryLaunch(2, s.onBlob(fake, fake.SAS("rcwdl"), azure.Options{})), checkpoint.ErrTimeout, "no progress for")
	})
}

func TestAWrongSASOrAnImmutableContainerFailsJoinAtOnce(t *testing.T) {
	onSite(t, func(s *site) {
		fake := blobfake.InProcess(blobfake.Options{Immutable: true})
		s.within(promptly, func() { s.all(s.tryLaunch(3, s.onBlob(fake, "sig=wrong", azure.Options{})), tier.ErrDenied) })
		s.within(promptly, func() { s.all(s.tryLaunch(3, s.onBlob(fake, fake.SAS("rcwdl"), azure.Options{})), tier.ErrProtected) })
	})
}

func TestAJobWarnsOfItsBillAndOfItsSAS(t *testing.T) {
	onSite(t, func(s *site) {
		fake := blobfake.InProcess(blobfake.Options{DefaultTier: "Cool", SoftDelete: true, Versioning: true})
		s.config.Keep.Last = 1
		m := s.launch(2, s.onBlob(fake, fake.DelegationSAS(time.Now().Add(70*time.Minute)), azure.Options{}))
		wantWarnings := func(warnings ...string) {
			s.Helper()
			got := m.jobs[0].Stats().Warnings
			for _, want := range warnings {
				if strings.Count(got, want) != 1 {
					s.Errorf("want %q once in:\n%s", want, got)
				}
			}
		}
		wantWarnings("within a day", "default tier is cool", "has blob versioning")
		m.commit(1)
		m.commit(2)
		time.Sleep(11 * time.Minute)
		wantWarnings("within a day", "within an hour", "has soft delete")

		plain := blobfake.InProcess(blobfake.Options{})
		m = s.launch(2, s.onBlob(plain, plain.SAS("rcwdl"), azure.Options{}))
		m.commit(1)
		m.commit(2)
		m.close()
		if got := m.jobs[0].Stats().Warnings; got != "" {
			s.Errorf("an ordinary account gives %q", got)
		}
	})
}

func TestAJobOutlivesItsFirstSAS(t *testing.T) {
	onSite(t, func(s *site) {
		fake := blobfake.InProcess(blobfake.Options{})
		m := s.launch(2, s.onBlob(fake, "", azure.Options{RenewSAS: func(context.Context) (string, error) {
			return fake.DelegationSAS(time.Now().Add(2 * time.Minute)), nil
		}}))
		for step := range int64(5) {
			time.Sleep(90 * time.Second)
			m.commit(step + 1)
		}
		m.close()
	})
}

func TestTheBlocksOfAKilledUploadAreDeleted(t *testing.T) {
	onSite(t, func(s *site) {
		fake := blobfake.InProcess(blobfake.Options{})
		var cut atomic.Bool
		fake.Inject(func(r blobfake.Request) blobfake.Fault {
			return blobfake.Fault{Drop: cut.Load() && r.Op == blobfake.Commit}
		})
		blob := s.onBlob(fake, fake.SAS("rcwdl"), azure.Options{})
		m := s.launch(2, blob)
		m.commit(1)
		cut.Store(true)
		m.save(2)
		time.Sleep(time.Second)
		m.crash()
		s.loseDisks()
		if len(fake.Unfinished()) != 2 {
			s.Fatalf("the uploads left blocks under %v", fake.Unfinished())
		}
		cut.Store(false)
		m = s.launch(2, blob).restore(1)
		m.commit(3)
		m.close()
		if left := fake.Unfinished(); len(left) > 0 {
			s.Errorf("blocks are left under %v", left)
		}
	})
}
