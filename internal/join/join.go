// Package join starts a generation:
//
//  1. Rank 0 swaps the catalog to the next generation, "forming". Every earlier
//     job is now fenced.
//  2. Each rank claims its seat, and says which unsettled shards its node has.
//  3. Rank 0 posts the roster. The ranks salvage what the last job left whole.
//  4. Rank 0 swaps the catalog to "running", and all else is abandoned.
//
// A launch that fails before the last step abandons nothing.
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
	"github.com/cairnckpt/cairn/internal/salvage"
	"github.com/cairnckpt/cairn/internal/spool"
	"github.com/cairnckpt/cairn/internal/upkeep"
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
	Token    uuid.UUID         `json:"token"`
	Host     string            `json:"host"`
	Holdings []salvage.Holding `json:"holdings,omitempty"`
	Failure  *fault.Remote     `json:"failure,omitempty"` // to read its spool
}

const rosterName = "roster"

type roster struct {
	Tokens  []uuid.UUID   `json:"tokens"` // by rank
	Salvage salvage.Task  `json:"salvage,omitzero"`
	Failure *fault.Remote `json:"failure,omitempty"` // to plan the salvage
}

// Joined is a running generation in which a member has its seat.
type Joined struct {
	Catalog *catalog.Catalog
	Salvage salvage.Report
}

// Join returns once every rank has its seat, and the last job's saves are salvaged.
func (m *Member) Join(ctx context.Context) (Joined, error) {
	if m.Rank == 0 {
		return m.lead(ctx)
	}
	return m.follow(ctx)
}

func (m *Member) group(cat *catalog.Catalog) group.Group {
	return group.Group{Store: m.Store, Term: cat.Term(), Rank: m.Rank, World: m.World, Patience: wait.Patiently}
}

// claim posts a seat. A credential that may not write shows here, so this alone
// does not wait long for one to mend.
func claim(ctx context.Context, g group.Group, seat Seat) error {
	g.Patience = wait.Briefly
	return group.Post(ctx, g, g.Vote(SeatRound), seat)
}

func (m *Member) salvager(cat *catalog.Catalog) *salvage.Salvager {
	return &salvage.Salvager{Group: m.group(cat), Catalog: cat, Spool: m.Spool(cat.Run), Uploader: m.Uploader, Logger: m.Logger}
}

// seat makes a claim. A spool that cannot be read is tried for a little while, but
// not for so long that the other ranks give up without hearing why.
func (m *Member) seat(ctx context.Context, cat *catalog.Catalog) Seat {
	seat := Seat{Token: uuid.New(), Host: m.Host}
	ctx, cancel := wait.Limit(ctx, min(m.Timeout/2, wait.Patiently))
	defer cancel()
	seat.Failure = fault.Export(wait.Retry(ctx, wait.Briefly, func() (err error) {
		seat.Holdings, err = salvage.Holdings(m.Spool(cat.Run), cat)
		return err
	}))
	return seat
}

// unsalvaged says what to do after a salvage has failed, and leaves the cause where
// `cairn status` finds it.
func unsalvaged(ctx context.Context, g group.Group, err error) error {
	if errors.Is(err, fault.ErrFenced) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
	defer cancel()
	_ = g.ReportTrouble(ctx, 1, group.Trouble{Error: fault.Brief(err), Time: time.Now().UTC()}) // the caller hears anyway
	return fmt.Errorf("%w: %w\nThe save is kept. Mend the cause and start the job again; `cairn drain` uploads it with no time limit, "+
		"and `cairn discard STORE` gives it up", fault.ErrSalvage, err)
}

func (m *Member) lead(ctx context.Context) (Joined, error) {
	arrival, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	launch := catalog.NewLaunch(m.LaunchID, m.World)
	launch.Spool = m.Spool(uuid.Nil) != nil
	cat, err := catalog.Audit(arrival, m.Store)
	if err == nil {
		cat, err = upkeep.UpdateMakingRoom(arrival, m.Store, func(c *catalog.Catalog) error {
			c.Begin(launch)
			c.OfferPolicy(m.Policy)
			return nil
		})
	}
	if err != nil {
		return Joined{}, errors.Join(err, context.Cause(arrival))
	}

	g := m.group(cat)
	ctx, unwatch := m.watch(ctx, g.Term)
	defer unwatch()
	deadline, _ := arrival.Deadline()
	arrival, cancel = wait.Limit(ctx, time.Until(deadline).Round(time.Millisecond))
	defer cancel()
	seat := m.seat(arrival, cat)
	if err := claim(arrival, g, seat); err != nil {
		return Joined{}, err
	}
	seats, err := group.Gather(arrival, g, SeatRound, seat)
	if err != nil {
		return Joined{}, fmt.Errorf("%w; check that every rank started, with the same store, world size and launch id", err)
	}

	salvager := m.salvager(cat)
	r, planErr := plan(arrival, salvager, seats)
	if m.World > 1 {
		err = group.Post(arrival, g, rosterName, r)
	}
	if planErr != nil {
		return Joined{}, unsalvaged(ctx, g, planErr)
	}
	if err != nil {
		return Joined{}, err
	}
	return m.start(ctx, salvager, r.Salvage)
}

// plan returns the roster, which is to be posted even if there is an error.
func plan(ctx context.Context, salvager *salvage.Salvager, seats []Seat) (r roster, err error) {
	holdings := make([][]salvage.Holding, len(seats))
	for rank, s := range seats {
		r.Tokens, holdings[rank] = append(r.Tokens, s.Token), s.Holdings
		if s.Failure != nil && err == nil {
			err = fmt.Errorf("rank %d: %w", rank, s.Failure)
		}
	}
	if err == nil {
		r.Salvage, err = salvager.Plan(ctx, holdings)
	}
	r.Failure = fault.Export(err)
	return r, err
}

// start is every rank's part once it has its seat.
func (m *Member) start(ctx context.Context, salvager *salvage.Salvager, first salvage.Task) (j Joined, err error) {
	g := salvager.Group
	salvaging, cancel := wait.Limit(ctx, m.SalvageTimeout)
	defer cancel()
	if j.Salvage, err = salvager.Run(salvaging, first); err != nil {
		return Joined{}, unsalvaged(ctx, g, err)
	}

	ctx, cancel = wait.Limit(ctx, m.Timeout)
	defer cancel()
	_, err = group.Broadcast(ctx, g, "start", func() (struct{}, error) {
		return struct{}{}, wait.Retry(ctx, wait.Briefly, func() (err error) {
			j.Catalog, err = catalog.Update(ctx, m.Store, func(c *catalog.Catalog) error { return c.Start(g.Term) })
			return err
		})
	})
	if err == nil && m.Rank != 0 {
		err = wait.Retry(ctx, wait.Patiently, func() (err error) {
			if j.Catalog, err = catalog.Load(ctx, m.Store); err != nil {
				return err
			}
			return j.Catalog.Check(g.Term)
		})
	}
	if err != nil {
		return Joined{}, fmt.Errorf("waiting for rank 0 of %d to start the job: %w", m.World, err)
	}
	for _, why := range j.Salvage.Losses() {
		m.Logger.Warn("some of the last job's work could not be salvaged", "because", why)
	}
	return j, nil
}

// watch returns a context that ends when a term does.
func (m *Member) watch(ctx context.Context, term catalog.Term) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	if m.World > 1 {
		wg.Go(func() {
			follower, polls := catalog.Follower{Store: m.Store}, wait.Crowd(m.World)
			polls.Min = polls.Max
			cancel(wait.Until(ctx, polls, wait.Forever, func() (bool, error) {
				cat, err := follower.Load(ctx)
				if err != nil {
					return false, err
				}
				return false, cat.Check(term)
			}))
		})
	}
	return ctx, func() { cancel(nil); wg.Wait() }
}

func (m *Member) follow(ctx context.Context) (Joined, error) {
	deadline := time.Now().Add(m.Timeout)
	arrival, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	if err := wait.Stagger(arrival, m.Rank, m.World); err != nil {
		return Joined{}, err
	}
	cat, err := catalog.Load(arrival, m.Store)
	if err != nil {
		return Joined{}, errors.Join(err, context.Cause(arrival))
	}
	if err := cat.CheckWritable(); err != nil {
		return Joined{}, err
	}
	follower := catalog.Follower{Store: m.Store}
	for tried := (catalog.Term{}); ; tried = cat.Term() {
		invited := func() bool {
			return cat.Term() != tried && cat.Phase == catalog.Forming && cat.Launch.World == m.World && cat.Launch.ID == m.LaunchID
		}
		err := wait.Until(arrival, wait.Crowd(m.World), wait.Briefly, func() (bool, error) {
			if invited() {
				return true, nil
			}
			now, err := follower.Load(arrival)
			if err == nil {
				cat = now
			}
			return invited(), err
		})
		if err != nil {
			return Joined{}, fmt.Errorf("waiting for rank 0 of %d, as %s: %w", m.World, m.describe(cat, tried), err)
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
func (m *Member) sit(ctx context.Context, cat *catalog.Catalog, deadline time.Time) (Joined, error) {
	g := m.group(cat)
	ctx, unwatch := m.watch(ctx, g.Term)
	defer unwatch()
	arrival, cancel := wait.Limit(ctx, time.Until(deadline).Round(time.Millisecond))
	defer cancel()

	var r roster
	var taken Seat
	seat := m.seat(arrival, cat)
	err := claim(arrival, g, seat)
	if err == nil {
		taken, err = group.Await[Seat](arrival, g, g.Vote(SeatRound))
	}
	if err == nil && taken.Token == seat.Token {
		r, err = group.Await[roster](arrival, g, rosterName)
	}
	switch {
	case errors.Is(err, fault.ErrFenced) || err == nil && (len(r.Tokens) != m.World || r.Tokens[m.Rank] != seat.Token):
		return Joined{}, errNotSeated
	case errors.Is(err, fault.ErrTimeout):
		return Joined{}, fmt.Errorf("waiting for %s: %w", g.Absent(ctx, SeatRound), err)
	case err != nil:
		return Joined{}, err
	case r.Failure != nil:
		return Joined{}, unsalvaged(ctx, g, fmt.Errorf("%w: %w", fault.ErrPeer, r.Failure))
	}
	return m.start(ctx, m.salvager(cat), r.Salvage)
}
