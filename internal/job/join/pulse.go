package join

import (
	"context"
	"errors"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/job/pulse"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// startPulse is for a process that knows the seat to be its own.
func (m *Member) startPulse(ctx context.Context, g group.Group) *pulse.Pulse {
	host := func(ctx context.Context, rank int) string {
		g := g
		g.Rank = rank
		seat, _, _ := group.Read[Seat](ctx, g, g.VoteName(SeatRound)) // An error can do without the name.
		return seat.Host
	}
	p := pulse.Start(ctx, pulse.Config{
		Group: g, Activity: m.Activity, Shortest: g.Timeout, Host: host, Protection: m.Protection, Logger: m.Logger,
	})
	if m.rejoining {
		p.AllSeated()
	}
	return p
}

// handOver gives the pulse to a member that has joined. If the salvage failed, it says that the
// rank has gone, so that `cairn discard` need not wait to be sure of that.
func handOver(ctx context.Context, p *pulse.Pulse, joined *Joined, err *error) {
	switch {
	case *err == nil:
		joined.Pulse = p
	case errors.Is(*err, fault.ErrSalvage):
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second/2)
		defer cancel()
		p.Leave(ctx)
	default:
		p.Stop()
	}
}
