package pulse_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
)

// rank is a pulse, and what it has asked of the store.
type rank struct {
	*pulse.Pulse
	activity wait.Activity
	requests atomic.Int64
}

func start(t *testing.T, world int, protection func() group.Protection) ([]rank, group.Group) {
	term := catalog.Term{Run: uuid.New(), Generation: 1, Token: catalog.NewLaunch("", world).Token}
	outside, ranks := group.Group{Store: memstore.New(), Term: term, World: world}, make([]rank, world)
	for i := range ranks {
		r, g := &ranks[i], outside
		g.Rank, g.Store = i, memstore.Intercept(outside.Store, func(ctx context.Context, _ memstore.Op, do func(context.Context) error) error {
			r.requests.Add(1)
			return do(ctx)
		})
		r.Pulse = pulse.Start(t.Context(), pulse.Config{
			Group: g, Activity: &r.activity, Shortest: 2 * time.Minute, Protection: protection, Logger: slog.New(slog.DiscardHandler),
			Host: func(_ context.Context, rank int) string { return "n" + strconv.Itoa(rank) },
		})
		r.AllSeated()
		t.Cleanup(r.Stop)
	}
	return ranks, outside
}

// busiest keeps every rank moving bytes for three minutes, and returns the most requests that any
// made in a minute.
func busiest(ranks []rank) (most int64) {
	for i := range ranks {
		ranks[i].requests.Store(0)
	}
	for range 180 {
		time.Sleep(time.Second)
		for i := range ranks {
			ranks[i].activity.Add(1)
		}
	}
	for i := range ranks {
		most = max(most, ranks[i].requests.Load()/3)
	}
	return most
}

func TestRequestsOfARankDoNotGrowWithTheWorld(t *testing.T) {
	for _, world := range []int{4, 1024} {
		synctest.Test(t, func(t *testing.T) {
			ranks, _ := start(t, world, nil)
			time.Sleep(time.Second / 2) // No poll then falls on the edge of a count.
			alone := busiest(ranks)
			ctx, cancel := ranks[1].Limit(t.Context(), 2*time.Minute)
			awaited := busiest(ranks)
			if ctx.Err() != nil {
				t.Errorf("the wait ended: %v", context.Cause(ctx))
			}
			cancel()
			time.Sleep(time.Minute)
			after := busiest(ranks)
			t.Logf("%d ranks: at most %d requests a minute, %d while one waits, and %d after", world, alone, awaited, after)
			if alone > 16 || awaited > 18 || after > 16 {
				t.Error("those are too many")
			}
		})
	}
}

func TestEveryRankOfALargeWorldNamesTheDead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks, _ := start(t, 1024, nil)
		time.Sleep(15 * time.Second) // Rank 0 has seen all their last beats in one listing.
		for i := 1016; i < 1024; i++ {
			ranks[i].Stop()
		}
		died := time.Now()
		var waits sync.WaitGroup
		for i := range ranks[:1016] {
			waits.Go(func() {
				ctx, cancel := ranks[i].Limit(t.Context(), time.Hour)
				defer cancel()
				<-ctx.Done()
				if err := context.Cause(ctx); !errors.Is(err, fault.ErrPeer) || !strings.Contains(err.Error(), "ranks 1016-1023 (on n1016, n1023)") {
					t.Errorf("rank %d got %v", i, err)
				}
			})
		}
		waits.Wait()
		t.Log("it took", time.Since(died))
		if time.Since(died) > 2*time.Minute {
			t.Error("that is too long")
		}
	})
}

func TestTheBulletinCarriesWhatRank0SaysOfProtection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, outside := start(t, 1, func() group.Protection { return group.Protection{Step: new(int64(0)), Unprotected: "one node"} })
		time.Sleep(11 * time.Second)
		b, _, err := outside.LoadBulletin(t.Context(), "")
		if err != nil || b == nil || b.Protection.Step == nil || b.Protection.Unprotected != "one node" {
			t.Errorf("the bulletin is %+v: %v", b, err)
		}
	})
}
