package pulse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/group"
)

// Death is the error that names the ranks that seem dead. It matches [fault.ErrPeer], and also
// [fault.ErrTimeout], which is what a wait for them would otherwise end with.
type Death struct {
	Ranks format.Ranks
	hosts string
}

func (d *Death) Error() string {
	return fmt.Sprintf("no sign of life from %s%s for over a minute: dead, frozen or cut off from the store; unless that passes, restart the job",
		d.Ranks.Named(), d.hosts)
}

func (*Death) Unwrap() []error { return []error{fault.ErrPeer, fault.ErrTimeout} }

// Death returns the ranks that seem dead now, or nil. A rank that comes back is forgiven.
func (p *Pulse) Death() *Death { return view(p, func() *Death { return p.death }) }

// Err is like Death, for callers that want an error.
func (p *Pulse) Err() error {
	if death := p.Death(); death != nil {
		return death
	}
	return nil
}

// hear takes in a bulletin, which on rank 0 is its own.
func (p *Pulse) hear(ctx context.Context, b group.Bulletin) {
	g, death := p.cfg.Group, p.Death()
	var before, dead format.Ranks
	if death != nil {
		before = death.Ranks
	}
	if b.Dead != nil { // A rank that has just thawed may read of its own death.
		dead = format.Missing(g.World, func(rank int) bool { return rank == g.Rank || !b.Dead.Contains(rank) })
	}
	switch {
	case slices.Equal(dead, before):
	case dead == nil:
		death = nil
		p.cfg.Logger.Info("ranks that seemed dead are back", "ranks", before.String())
	default:
		death = &Death{dead, p.describeHosts(ctx, dead)}
		p.cfg.Logger.Error("ranks seem dead", "ranks", dead.String(), "error", death)
	}
	p.update(func() { p.death, p.awaited, p.jobMoves = death, b.Waiting, b.Moves })
}

// describeHosts returns a clause that names some of the ranks' hosts. Each takes a request, so it
// asks only about the ends of the first few ranges.
func (p *Pulse) describeHosts(ctx context.Context, ranks format.Ranks) string {
	const mostRanges = 3
	var hosts []string
	for _, ends := range ranks[:min(len(ranks), mostRanges)] {
		for _, rank := range slices.Compact(ends[:]) {
			if host := p.cfg.Host(ctx, rank); host != "" && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	if hosts == nil {
		return ""
	}
	return " (on " + strings.Join(hosts, ", ") + ")"
}
