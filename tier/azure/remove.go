package azure

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"golang.org/x/sync/errgroup"

	"github.com/cairnckpt/cairn/internal/driver/remote"
	"github.com/cairnckpt/cairn/tier"
)

// Remove sends a request for each name, in parallel. Unlike a batch, that works
// on every kind of account, and each delete is retried by itself.
func (s *store) Remove(ctx context.Context, names ...string) error {
	var mu sync.Mutex
	var errs []error
	byDepth := map[int][]string{}
	for _, name := range names {
		if err := tier.CheckName(name); err != nil {
			errs = append(errs, err)
			continue
		}
		depth := strings.Count(name, "/")
		byDepth[depth] = append(byDepth[depth], name)
	}
	lane := remote.NewLimiter(s.opts.Concurrency)
	// Deepest first, so that a directory named along with its content goes too.
	for _, depth := range slices.Backward(slices.Sorted(maps.Keys(byDepth))) {
		workers, ctx := errgroup.WithContext(ctx)
		workers.SetLimit(s.opts.Concurrency)
		for _, name := range byDepth[depth] {
			workers.Go(func() error {
				err := s.remove(ctx, lane, name)
				if err == nil || affectsEveryName(err) {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, err)
				return nil
			})
		}
		if err := workers.Wait(); err != nil {
			return errors.Join(append(errs, err)...)
		}
	}
	return errors.Join(errs...)
}

func (s *store) remove(ctx context.Context, lane *remote.Limiter, name string) error {
	err := s.requests.Call("remove", name).In(lane).Do(ctx, func(ctx context.Context) error {
		var raw *http.Response
		_, err := s.blob(name).Delete(policy.WithCaptureResponse(ctx, &raw), nil)
		if err == nil {
			s.account.seeDelete(raw.Header)
		}
		return err
	})
	if _, code := remote.ReplyOf(err); errors.Is(err, tier.ErrNotFound) || code == "DirectoryIsNotEmpty" || code == "DirectoryNotEmpty" {
		return nil
	}
	return err
}

// affectsEveryName reports whether err is about the store and not about one object, so that
// removing any other name would fail in the same way.
func affectsEveryName(err error) bool {
	status, code := remote.ReplyOf(err)
	return status == 0 || status == http.StatusServiceUnavailable || code == "AuthenticationFailed" || errors.Is(err, tier.ErrUnusable)
}
