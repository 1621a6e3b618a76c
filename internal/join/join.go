// Package join starts a generation:
//
//  1. Rank 0 swaps the catalog to the next generation, "forming". Every earlier
//     job is now fenced.
//  2. Each rank claims its seat, and says which unsettled shards its node has.
//  3. Rank 0 posts the roster. The ranks salvage what the last job left whole.
//  4. Rank 0 swaps the catalog to "running", and all else is abandoned.
package join

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/cairnckpt/cairn/internal/catalog"
	"github.com/cairnckpt/cairn/internal/fault"
	"github.com/cairnckpt/cairn/internal/group"
	"github.com/cairnckpt/cairn/internal/spool"
	"github.com/cairnckpt/cairn/internal/upload"
	"github.com/cairnckpt/cairn/internal/wait"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// Member is one process that wants to be a rank.
type Member struct {
	Store       tier.Store
	Rank, World int
	LaunchID    string
	Host        string
	Policy      retention.Policy
	Spool       func(run uuid.UUID) *spool.Spool // may return nil
	Uploader    *upload.Uploader
	Logger      *slog.Logger

	Timeout        time.Duration // for all ranks to arrive
	SalvageTimeout time.Duration
}

// SeatRound is the round in which ranks claim their seats.
const SeatRound = "seat"

// Seat is a process's claim to a rank.
type Seat struct {
	Token    uuid.UUID `json:"token"`
	Host     string    `json:"host"`
	Holdings []Holding `json:"holdings,omitempty"`
}

const rosterName = "roster"

type roster struct {
	Tokens  []uuid.UUID `json:"tokens"` // by rank
	Salvage []rescue    `json:"salvage,omitempty"`
}

// Join returns the catalog of the running generation in which m has its seat.
func (m *Member) Join(ctx context.Context) (*catalog.Catalog, error) {
	if m.Rank == 0 {
		return m.lead(ctx)
	}
	return m.follow(ctx)
}

func (m *Member) group(cat *catalog.Catalog) group.Group {
	return group.Group{Store: m.Store, Term: cat.Term(), Rank: m.Rank, World: m.World}
}

func (m *Member) seat(cat *catalog.Catalog) Seat {
	return Seat{Token: uuid.New(), Host: m.Host, Holdings: Holdings(m.Spool(cat.Run), cat, m.Logger)}
}

func (m *Member) lead(ctx context.Context) (*catalog.Catalog, error) {
	arrival, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	launch := catalog.Launch{Token: uuid.New(), ID: m.LaunchID, World: m.World, Started: time.Now().UTC()}
	cat, err := catalog.Audit(arrival, m.Store)
	if err == nil {
		cat, err = catalog.Update(arrival, m.Store, func(c *catalog.Catalog) error {
			c.Begin(launch)
			c.OfferPolicy(m.Policy)
			return nil
		})
	}
	if err != nil {
		return nil, errors.Join(err, context.Cause(arrival))
	}

	g, seat := m.group(cat), m.seat(cat)
	ctx, unwatch := m.watch(ctx, g.Term, nil)
	defer unwatch()
	deadline, _ := arrival.Deadline()
	arrival, cancel = wait.Limit(ctx, time.Until(deadline).Round(time.Millisecond))
	defer cancel()
	if err := group.Post(arrival, g, g.Vote(SeatRound), seat); err != nil {
		return nil, err
	}
	seats, err := group.Gather(arrival, g, SeatRound, seat)
	if err != nil {
		return nil, fmt.Errorf("%w; check that every rank started, with the same store, world size and launch id", err)
	}
	var r roster
	for _, s := range seats {
		r.Tokens = append(r.Tokens, s.Token)
	}
	err = wait.Retry(arrival, func() (err error) {
		r.Salvage, err = planSalvage(arrival, m.Store, cat, seats)
		return err
	})
	if err == nil && m.World > 1 {
		err = group.Post(arrival, g, rosterName, r)
	}
	if err != nil {
		return nil, err
	}
	m.salvage(ctx, g, cat.Floor, r.Salvage)

	ctx, cancel = wait.Limit(ctx, m.Timeout)
	defer cancel()
	err = wait.Retry(ctx, func() (err error) {
		cat, err = catalog.Update(ctx, m.Store, func(c *catalog.Catalog) error { return c.Start(g.Term) })
		return err
	})
	return cat, err
}

// watch returns a context that ends when a term does. It sends the first
// catalog in which the term is past forming to started, if that is not nil.
func (m *Member) watch(ctx context.Context, term catalog.Term, started chan<- *catalog.Catalog) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	if m.World > 1 {
		wg.Go(func() {
			follower, polls := catalog.Follower{Store: m.Store}, wait.Crowd(m.World)
			for wait.Sleep(ctx, polls.Next()) == nil {
				cat, err := follower.Load(ctx)
				if err == nil {
					err = cat.Check(term)
				}
				if fault.Lasting(err) {
					cancel(err)
				} else if err == nil && cat.Phase != catalog.Forming && started != nil {
					started <- cat
					return
				}
			}
		})
	}
	return ctx, func() { cancel(nil); wg.Wait() }
}

func (m *Member) follow(ctx context.Context) (*catalog.Catalog, error) {
	deadline := time.Now().Add(m.Timeout)
	arrival, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	if err := wait.Stagger(arrival, m.Rank, m.World); err != nil {
		return nil, err
	}
	cat, err := catalog.Load(arrival, m.Store)
	if err != nil {
		return nil, errors.Join(err, context.Cause(arrival))
	}
	follower := catalog.Follower{Store: m.Store}
	for tried := (catalog.Term{}); ; tried = cat.Term() {
		invited := func() bool {
			return cat.Term() != tried && cat.Phase == catalog.Forming && cat.Launch.World == m.World && cat.Launch.ID == m.LaunchID
		}
		for polls := wait.Crowd(m.World); !invited(); {
			if err := wait.Sleep(arrival, polls.Next()); err != nil {
				return nil, fmt.Errorf("waiting for rank 0 of %d, as %s: %w", m.World, m.describe(cat, tried), err)
			}
			if now, err := follower.Load(arrival); err == nil {
				cat = now
			} else if fault.Lasting(err) {
				return nil, err
			}
		}
		if running, err := m.sit(ctx, cat, deadline); !errors.Is(err, errNotSeated) {
			return running, err
		}
	}
}

func (m *Member) describe(cat *catalog.Catalog, tried catalog.Term) string {
	switch {
	case cat.Term() == tried && cat.Generation > 0:
		return fmt.Sprintf("another process took rank %d of generation %d", m.Rank, cat.Generation)
	case cat.Phase == catalog.Forming:
		return fmt.Sprintf("the launch that is forming has %d ranks and the id %q, and this one has the id %q", cat.Launch.World, cat.Launch.ID, m.LaunchID)
	}
	return fmt.Sprintf("no launch is forming on %s (a rank cannot join a job that is already running)", m.Store)
}

var errNotSeated = errors.New("not seated")

// sit takes this rank's seat in a forming generation, and sees it through.
func (m *Member) sit(ctx context.Context, cat *catalog.Catalog, deadline time.Time) (*catalog.Catalog, error) {
	g, seat := m.group(cat), m.seat(cat)
	started := make(chan *catalog.Catalog, 1)
	ctx, unwatch := m.watch(ctx, g.Term, started)
	defer unwatch()
	arrival, cancel := wait.Limit(ctx, time.Until(deadline).Round(time.Millisecond))
	defer cancel()

	var r roster
	var taken Seat
	err := group.Post(arrival, g, g.Vote(SeatRound), seat)
	if err == nil {
		taken, err = group.Await[Seat](arrival, g, g.Vote(SeatRound))
	}
	if err == nil && taken.Token == seat.Token {
		r, err = group.Await[roster](arrival, g, rosterName)
	}
	switch {
	case errors.Is(err, fault.ErrFenced) || err == nil && (len(r.Tokens) != m.World || r.Tokens[m.Rank] != seat.Token):
		return nil, errNotSeated
	case errors.Is(err, fault.ErrTimeout):
		return nil, fmt.Errorf("waiting for %s: %w", g.Absent(ctx, SeatRound), err)
	case err != nil:
		return nil, err
	}
	m.salvage(ctx, g, cat.Floor, r.Salvage)

	ctx, cancel = wait.Limit(ctx, m.Timeout)
	defer cancel()
	select {
	case cat := <-started:
		return cat, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for rank 0 of %d to start the job: %w", m.World, context.Cause(ctx))
	}
}
