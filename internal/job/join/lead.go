package join

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/run/salvage"
	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// lead takes the four steps that the package comment lists.
func (m *Member) lead(ctx context.Context) (Joined, error) {
	arrival, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	last, err := m.reach(arrival, func() (*catalog.Catalog, error) { return catalog.LoadForWrite(arrival, m.Store) })
	if err == nil {
		err = last.CheckName(m.RunName)
	}
	if err == nil {
		err = m.checkNotLive(arrival, last)
	}
	var cat *catalog.Catalog
	if err == nil {
		cat, err = m.begin(arrival, last.Term())
	}
	if err != nil {
		return Joined{}, errors.Join(err, context.Cause(arrival))
	}
	deadline, _ := arrival.Deadline()
	return m.form(ctx, cat, deadline)
}

// begin takes the next generation. With RefuseLive, it takes it only from the term that is known to have ended.
func (m *Member) begin(ctx context.Context, ended catalog.Term) (*catalog.Catalog, error) {
	launch := m.NewLaunch(m.LaunchID)
	change := func(c *catalog.Catalog) error {
		if m.RefuseLive && c.Busy() && c.Term() != ended && c.Launch.Token != launch.Token {
			return liveError(c)
		}
		if err := c.SetName(m.RunName); err != nil {
			return err
		}
		c.Begin(launch)
		c.OfferPolicy(m.Policy)
		return nil
	}
	return m.reach(ctx, func() (*catalog.Catalog, error) { return upkeep.UpdateMakingRoom(ctx, m.Store, change) })
}

// form takes the other three steps. The ranks must have their seats by the deadline.
func (m *Member) form(ctx context.Context, cat *catalog.Catalog, deadline time.Time) (joined Joined, err error) {
	g := m.patientGroup(cat)
	ctx, unwatch := m.watch(ctx, g.Term, nil)
	defer unwatch()
	arrival, cancel := wait.Limit(ctx, time.Until(deadline).Round(time.Millisecond))
	defer cancel()
	seat := m.seat(arrival, cat)
	if err := claim(arrival, g, seat); err != nil {
		return Joined{}, err
	}
	p := m.startPulse(ctx, g)
	defer handOver(ctx, p, &joined, &err)
	arrival, cancel = p.WhileAlive(arrival)
	defer cancel()
	seats, err := group.Gather(arrival, g, SeatRound, seat)
	if err != nil {
		return Joined{}, fmt.Errorf("%w; check that every rank started, with the same store, world size and launch id", err)
	}
	p.AllSeated()

	salvager := m.salvager(cat)
	r, planErr := m.plan(arrival, salvager, seats)
	var directory *peer.Directory
	if r.WhyNoPeers == "" {
		directory, err = postDirectory(arrival, g, cat, seats, salvager.Kept())
	}
	if m.World > 1 && err == nil {
		err = group.Post(arrival, g, rosterName, r)
	}
	if planErr != nil {
		return Joined{}, unsalvaged(ctx, g, planErr)
	}
	if err != nil {
		return Joined{}, err
	}
	joined, err = m.salvage(ctx, p, salvager, r)
	if err == nil {
		joined.Peers = directory
		joined.Catalog, err = m.start(ctx, g, joined.Resumption)
	}
	return joined, err
}

// plan returns the roster, which is to be posted even if there is an error.
func (m *Member) plan(ctx context.Context, salvager *salvage.Salvager, seats []Seat) (r roster, err error) {
	holdings := make([][]salvage.Holding, len(seats))
	for rank, s := range seats {
		r.Processes, holdings[rank] = append(r.Processes, s.Process), s.Holdings
		salvager.SpoolKnown = salvager.SpoolKnown || s.SpoolKnown
		if s.Failure != nil && err == nil {
			err = fmt.Errorf("rank %d: %w", rank, s.Failure)
		}
	}
	if err == nil {
		r.Salvage, err = salvager.Plan(ctx, holdings)
	}
	if err == nil && m.FastResume {
		r.Draft = salvager.PlanDraft()
	}
	r.WhyNoPeers, r.Failure = whyNoPeers(seats), fault.ToRemote(err)
	return r, err
}

// start swaps the catalog to the phase "running".
func (m *Member) start(ctx context.Context, g group.Group, resumption *Resumption) (cat *catalog.Catalog, err error) {
	ctx, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	err = wait.Retry(ctx, wait.Briefly, func() (err error) {
		cat, err = catalog.Update(ctx, m.Store, func(c *catalog.Catalog) error {
			if resumption != nil {
				return c.Resume(g.Term, resumption.Draft.Kept)
			}
			return c.Start(g.Term)
		})
		return err
	})
	if err != nil && m.World > 1 {
		ctx, cancel := wait.Detach(ctx)
		defer cancel()
		_ = group.Post(ctx, g, startFailure, fault.ToRemote(err)) // If this fails too, the others time out.
	}
	return cat, err
}
