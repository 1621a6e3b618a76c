package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/data/peer"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/store/catalog"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// follow waits for a forming generation of this process's launch, and takes a seat in it. If
// another process gets the seat, or the generation is replaced, it waits for the next one.
func (m *Member) follow(ctx context.Context) (Joined, error) {
	deadline := time.Now().Add(m.Timeout)
	arrival, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	if err := wait.Stagger(arrival, m.Rank, m.World); err != nil {
		return Joined{}, err
	}
	cat, err := m.reach(arrival, func() (*catalog.Catalog, error) { return catalog.Load(arrival, m.Store) })
	if err != nil {
		return Joined{}, errors.Join(err, context.Cause(arrival))
	}
	if err := cat.CheckWritable(); err != nil {
		return Joined{}, err
	}
	follower, live := catalog.Follower{Store: m.Store}, lookout{member: m}
	for tried := (catalog.Term{}); ; tried = cat.Term() {
		invited := func() bool {
			return cat.Term() != tried && cat.Phase == catalog.Forming && cat.Launch.World == m.World && cat.Launch.ID == m.LaunchID
		}
		var refusal error
		err := wait.Until(arrival, wait.PollBackoff(m.World), wait.Briefly, func() (bool, error) {
			if invited() {
				return true, nil
			}
			now, err := follower.Load(arrival)
			if err == nil {
				cat = now
			}
			if !invited() {
				refusal = cmp.Or(cat.CheckName(m.RunName), live.check(arrival, cat))
			}
			return invited() || refusal != nil, err
		})
		if err := cmp.Or(refusal, cat.CheckName(m.RunName)); err != nil {
			return Joined{}, err
		}
		if err != nil {
			return Joined{}, fmt.Errorf("waiting for rank 0 of %d, as %s: %w", m.World, m.whyUninvited(cat, tried), err)
		}
		joined, err := m.sit(ctx, cat, deadline)
		if !errors.Is(err, errNotSeated) {
			return joined, err
		}
	}
}

// whyUninvited says why a catalog has no seat for this process.
func (m *Member) whyUninvited(cat *catalog.Catalog, tried catalog.Term) string {
	switch {
	case cat.Term() == tried && cat.Generation > 0:
		return fmt.Sprintf("another process took rank %d of generation %d", m.Rank, cat.Generation)
	case cat.Phase == catalog.Forming:
		return fmt.Sprintf("the launch that is forming has %d ranks and the id %q, and this one has the id %q", cat.Launch.World, cat.Launch.ID, m.LaunchID)
	}
	return fmt.Sprintf("no launch is forming on %s (a rank cannot join a job that is already running)", m.Store)
}

var errNotSeated = errors.New("not seated")

// sit claims this rank's seat in a forming generation, takes part in the salvage, and waits
// for the generation to run.
func (m *Member) sit(ctx context.Context, cat *catalog.Catalog, deadline time.Time) (joined Joined, err error) {
	g := m.patientGroup(cat)
	started := make(chan *catalog.Catalog, 1)
	ctx, unwatch := m.watch(ctx, g.Term, started)
	defer unwatch()
	arrival, cancel := wait.Limit(ctx, time.Until(deadline).Round(time.Millisecond))
	defer cancel()

	var r roster
	var taken Seat
	var p *pulse.Pulse
	seat := m.seat(arrival, cat)
	err = claim(arrival, g, seat)
	if err == nil {
		taken, err = group.Await[Seat](arrival, g, g.VoteName(SeatRound))
	}
	if err == nil && taken.Process == seat.Process {
		p = m.startPulse(ctx, g)
		defer handOver(ctx, p, &joined, &err)
		arrival, cancel := p.WhileAlive(arrival)
		defer cancel()
		r, err = group.Await[roster](arrival, g, rosterName)
	}
	var directory *peer.Directory
	if err == nil && r.Processes != nil && r.WhyNoPeers == "" {
		directory, err = group.Await[*peer.Directory](arrival, g, directoryName)
	}
	switch {
	case errors.Is(err, fault.ErrFenced) || err == nil && (len(r.Processes) != m.World || r.Processes[m.Rank] != seat.Process):
		return Joined{}, errNotSeated
	case errors.Is(err, fault.ErrTimeout):
		return Joined{}, fmt.Errorf("waiting for %s: %w", g.Absent(ctx, SeatRound), err)
	case err != nil:
		return Joined{}, err
	case r.Failure != nil:
		return Joined{}, unsalvaged(ctx, g, fmt.Errorf("%w: %w", fault.ErrPeer, r.Failure))
	}
	p.AllSeated()
	joined, err = m.salvage(ctx, p, m.salvager(cat), r)
	if err == nil {
		joined.Peers = directory
		joined.Catalog, err = m.awaitStart(ctx, p, g, started)
	}
	return joined, err
}

// awaitStart returns the catalog in which rank 0 has started the generation.
func (m *Member) awaitStart(ctx context.Context, p *pulse.Pulse, g group.Group, started <-chan *catalog.Catalog) (*catalog.Catalog, error) {
	ctx, cancel := wait.Limit(ctx, m.Timeout)
	defer cancel()
	ctx, unwatch := p.WhileAlive(ctx)
	defer unwatch()
	for {
		select {
		case cat := <-started:
			return cat, nil
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for rank 0 of %d to start the job: %w", m.World, context.Cause(ctx))
		case <-time.After(wait.Jitter(4 * wait.PollBackoff(m.World).Max)):
		}
		if failure, found, _ := group.Read[*fault.Remote](ctx, g, startFailure); found { // An outage only delays it.
			return nil, fmt.Errorf("%w: rank 0 could not start the job: %w", fault.ErrPeer, failure)
		}
	}
}
