package drain

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/job/ledger"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/tier"
)

// startAlone runs the drainer of a job's only rank, whose requests go through hook.
func startAlone(t *testing.T, store tier.Store, hook memstore.Hook) *Drainer {
	launch := catalog.NewLaunch("", 1)
	cat, err := catalog.Update(t.Context(), store, func(c *catalog.Catalog) error {
		c.Begin(launch)
		return c.Start(c.Term())
	})
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	g := group.Group{Store: memstore.Intercept(store, hook), Term: cat.Term(), World: 1}
	return Start(t.Context(), &wg, Config{Group: g, Catalog: cat, CommitTimeout: time.Hour, Logger: slog.New(slog.DiscardHandler)})
}

func TestAWaiterLooksOnlyAtChangesAndDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := func(ctx context.Context, _ memstore.Op, _ func(context.Context) error) error {
			<-ctx.Done()
			return ctx.Err()
		}
		d := startAlone(t, memstore.New(), hung)
		var ticket ledger.Ticket
		d.Update(func(l *ledger.Ledger) { ticket = l.Begin(ledger.Call{Step: 1}) })

		start, looks := time.Now(), 0
		outcome, err := await(t.Context(), d, func(l *ledger.Ledger) (ledger.Outcome, bool) {
			looks++
			return l.ForWait(ticket.ID)
		})
		if err != nil || !errors.Is(outcome.Err, fault.ErrStalled) || time.Since(start) != time.Hour || looks != 2 {
			t.Errorf("got %v, %v after %s and %d looks; want a stall after an hour and 2 looks", outcome.Err, err, time.Since(start), looks)
		}
	})
}

func TestRefreshIsNotSatisfiedByAReadThatHadBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowReply := func(ctx context.Context, _ memstore.Op, do func(context.Context) error) error {
			defer time.Sleep(10 * time.Second)
			return do(ctx)
		}
		store := memstore.New()
		d := startAlone(t, store, slowReply)
		d.Poke()
		synctest.Wait()
		launch := catalog.NewLaunch("", 1)
		if _, err := catalog.Update(t.Context(), store, func(c *catalog.Catalog) error { return c.Reset(launch) }); err != nil {
			t.Fatal(err)
		}
		<-d.Refresh()
		if err := d.Err(); !errors.Is(err, fault.ErrFenced) {
			t.Errorf("after the refresh the ledger says %v, and knows of no fence", err)
		}
	})
}

func TestRefreshDoesNotWaitForAFailingStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowFailure := func(context.Context, memstore.Op, func(context.Context) error) error {
			time.Sleep(10 * time.Second)
			return errors.New("outage")
		}
		d := startAlone(t, memstore.New(), slowFailure)
		d.Poke()
		synctest.Wait()
		start := time.Now()
		<-d.Refresh()
		<-d.Refresh()
		if waited := time.Since(start); waited != 10*time.Second {
			t.Errorf("two refreshes took %s, want only the read that was in progress", waited)
		}
	})
}
