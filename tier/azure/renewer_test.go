package azure

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/testkit/blobfake"
	"github.com/cairnckpt/cairn/internal/testkit/imdsfake"
	"github.com/cairnckpt/cairn/tier"
)

// onFakeInProcess is like onFake for a simulated clock. No request reaches a network: those that
// are not for the account go to the metadata service.
func onFakeInProcess(t *testing.T, account blobfake.Options, metadata *imdsfake.Service, opts Options) (*store, *blobfake.Server) {
	fake := blobfake.InProcess(account)
	opts.Transport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if strings.HasPrefix(fake.BareURL(""), "https://"+r.URL.Host) {
			return fake.RoundTrip(r)
		}
		return metadata.RoundTrip(r)
	})
	opts.Getenv = env{"ENDPOINT": strings.TrimSuffix(fake.BareURL(""), blobfake.Container)}.get
	return openURL(t, fake.BareURL("run"), opts), fake
}

func withCredential(t *testing.T, get tokenFunc) (*store, *blobfake.Server) {
	return onFakeInProcess(t, blobfake.Options{Token: "right"}, nil, Options{Credential: get})
}

// poll makes one request, which finds nothing.
func poll(ctx context.Context, s *store) error {
	if _, _, err := s.Load(ctx, "absent", ""); !errors.Is(err, tier.ErrNotFound) {
		return fmt.Errorf("poll: %w", err)
	}
	return nil
}

func TestASlowTokenIsFetchedOnceForAllRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		s, _ := withCredential(t, func(ctx context.Context) (string, error) {
			fetches.Add(1)
			return "right", wait.Sleep(ctx, 100*time.Second)
		})
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantErr(t, poll(hurried, s), context.DeadlineExceeded, "no token from Options.Credential")
		var requests sync.WaitGroup
		for range 16 {
			requests.Go(func() {
				if err := poll(t.Context(), s); err != nil {
					t.Error(err)
				}
			})
		}
		requests.Wait()
		if fetches.Load() != 1 || s.Retries() != 0 {
			t.Errorf("%d fetches and %d retries", fetches.Load(), s.Retries())
		}
	})
}

func TestWhichFailuresOfATokenPass(t *testing.T) {
	answer := func(status int) error {
		return &azidentity.AuthenticationFailedError{RawResponse: &http.Response{StatusCode: status, Body: http.NoBody}}
	}
	for _, test := range []struct {
		cause error
		kind  error // nil if it passes
	}{
		{answer(404), nil}, {answer(410), nil}, {answer(429), nil}, {answer(503), nil}, {context.DeadlineExceeded, nil},
		{answer(400), tier.ErrDenied}, {answer(401), tier.ErrDenied},
		{errors.New("managed identity timed out"), fault.ErrNoToken},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, _ := withCredential(t, func(context.Context) (string, error) { return "", test.cause })
			err := poll(t.Context(), s)
			wantErr(t, err, test.kind, "no token from Options.Credential")
			if fault.Persistent(err) != (test.kind != nil) || errors.Is(err, fault.ErrNoToken) != errors.Is(test.kind, fault.ErrNoToken) {
				t.Errorf("%v is not of the kind %v", err, test.kind)
			}
		})
	}
}

func TestACredentialThatHangsIsGivenUpAndAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		s, _ := withCredential(t, func(context.Context) (string, error) {
			if fetches.Add(1) == 1 {
				<-t.Context().Done()
			}
			return "right", nil
		})
		start := time.Now()
		if err := poll(t.Context(), s); err == nil || fault.Persistent(err) || time.Since(start) != fetchTimeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		must(t, poll(t.Context(), s))
	})
}

func TestNoRequestWaitsForARenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		s, _ := withCredential(t, func(ctx context.Context) (string, error) {
			if fetches.Add(1)%5 != 1 {
				return "", errors.New("connection reset")
			}
			return "right", wait.Sleep(ctx, time.Minute)
		})
		must(t, poll(t.Context(), s))
		for range 1000 {
			time.Sleep(15 * time.Second)
			start := time.Now()
			if err := poll(t.Context(), s); err != nil || time.Since(start) > 0 {
				t.Fatalf("got %v after %v", err, time.Since(start))
			}
		}
		if n := fetches.Load(); n < 20 || n > 30 {
			t.Errorf("%d fetches in four hours", n)
		}
	})
}

func TestACredentialThatHasWorkedIsAwayAndNotWrong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var away atomic.Bool
		s, _ := withCredential(t, func(context.Context) (string, error) {
			if away.Load() {
				return "", errors.New("connection reset")
			}
			return "right", nil
		})
		must(t, poll(t.Context(), s))
		away.Store(true)
		time.Sleep(2 * time.Hour)
		if err := poll(t.Context(), s); err == nil || fault.Persistent(err) {
			t.Errorf("got %v", err)
		}
		away.Store(false)
		must(t, poll(t.Context(), s))
	})
}

func TestTheDefaultChainOutlastsTheMetadataService(t *testing.T) {
	for name, away := range map[string]func(*imdsfake.Service){
		"updating":  func(m *imdsfake.Service) { m.Away(70*time.Second, http.StatusGone) },
		"throttled": func(m *imdsfake.Service) { m.Away(5*time.Second, http.StatusTooManyRequests) },
		"busy":      func(m *imdsfake.Service) { m.Away(2*time.Second, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("AZURE_TOKEN_CREDENTIALS", "prod") // It then starts no program.
			t.Setenv("AZURE_TENANT_ID", "")
			t.Setenv("AZURE_CLIENT_ID", rand.Text()) // The SDK keeps each identity's token for the whole process.
			synctest.Test(t, func(t *testing.T) {
				metadata := new(imdsfake.Service)
				away(metadata)
				s, _ := onFakeInProcess(t, blobfake.Options{Token: imdsfake.Token}, metadata, Options{})
				put(t, s, "a", []byte("x"))
				wantContent(t, s, "a", []byte("x"))
				if got := metadata.Stats().Tokens; got != 1 {
					t.Errorf("it was given %d tokens", got)
				}
			})
		})
	}
}

func TestASASIsRenewedForWeeks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s *store
		var fake *blobfake.Server
		var calls atomic.Int32
		s, fake = onFakeInProcess(t, blobfake.Options{}, nil, Options{RenewSAS: func(context.Context) (string, error) {
			token := fake.DelegationSAS(time.Now().Add(7 * 24 * time.Hour))
			return []string{token, "\ufeff?" + token + "\r\n", "\ufeff\"" + fake.BareURL("") + "?" + token + `"`}[calls.Add(1)%3], nil
		}})
		for hour := range 30 * 24 {
			must(t, s.Create(t.Context(), fmt.Sprint(hour), split([]byte("xy"), 1)))
			time.Sleep(time.Hour)
			wantAdvice(t, s, "sas_expiry", "")
		}
		if calls.Load() != 9 || s.Retries() != 0 {
			t.Errorf("%d calls and %d retries", calls.Load(), s.Retries())
		}
	})
}

func TestARefusedSASIsReplaced(t *testing.T) {
	fake := startFake(t, blobfake.Options{})
	for name, stale := range map[string]string{"revoked": "sp=rcwdl&sig=revoked", "expired": fake.DelegationSAS(time.Now().Add(-time.Hour))} {
		s := openURL(t, fake.BareURL(name)+"?"+stale, Options{RenewSAS: func(context.Context) (string, error) { return fake.SAS("rcwdl"), nil }})
		put(t, s, "a", []byte("x"))
		must(t, s.Compose(t.Context(), "b", s, []tier.Span{{Name: "a", Len: 1}}, nil, nil))
		wantContent(t, s, "b", []byte("x"))
	}
	for text, says := range map[string]string{"sig=SECRETSIG": "tried Options.RenewSAS", "": "no SAS", "SECRETSIG=": "unknown parameter"} {
		s := openURL(t, fake.BareURL("run"), Options{RenewSAS: func(context.Context) (string, error) { return text, nil }})
		err := poll(t.Context(), s)
		if wantErr(t, err, tier.ErrDenied, says); errors.Is(err, fault.ErrNoToken) {
			t.Errorf("Join would wait for %v to pass", err)
		}
	}
}

func TestAStaleSASDoesNotReplaceOneThatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := blobfake.InProcess(blobfake.Options{})
		good, stale := fake.DelegationSAS(time.Now().Add(10*time.Hour)), fake.DelegationSAS(time.Now())
		s := openURL(t, fake.BareURL("run")+"?"+good, Options{Transport: fake, RenewSAS: func(context.Context) (string, error) { return stale, nil }})
		for range 9 {
			time.Sleep(time.Hour)
			must(t, poll(t.Context(), s))
		}
		wantAdvice(t, s, "sas_expiry", "overdue")
	})
}

func TestACallbackMayPanicOrShareItsError(t *testing.T) {
	for says, renew := range map[string]func(context.Context) (string, error){
		"panic: oops": func(context.Context) (string, error) { panic("oops") },
		"Forbidden": func(context.Context) (string, error) {
			return "", &azcore.ResponseError{StatusCode: 403, ErrorCode: "Forbidden"}
		},
	} {
		s, _ := onFakeInProcess(t, blobfake.Options{}, nil, Options{RenewSAS: renew})
		wantErr(t, s.Remove(t.Context(), strings.Fields("a b c d e f g h")...), tier.ErrDenied, says)
	}
}

func TestCloseEndsAFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Bool
		s, _ := withCredential(t, func(ctx context.Context) (string, error) {
			<-ctx.Done()
			ended.Store(true)
			return "", ctx.Err()
		})
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantErr(t, poll(hurried, s), context.DeadlineExceeded)
		must(t, s.Close())
		synctest.Wait()
		if !ended.Load() {
			t.Error("the credential is still being asked")
		}
	})
}
