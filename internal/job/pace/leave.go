package pace

import (
	"context"

	"github.com/cairnckpt/cairn/internal/store/group"
)

const farewellName = "pace-farewell"

// farewell is the last word of a rank that has finished training. A round that
// is called after that can never end, and need not: the rank gave all its
// answers without it, so the others can give as many.
type farewell struct {
	Rounds  int   `json:"rounds"` // whose outcomes it knew
	Answers int64 `json:"answers"`
}

func (f farewell) covers(rounds int, answers int64) bool {
	return rounds >= f.Rounds && answers < f.Answers
}

// Leave tells the other ranks that this one will be asked nothing more.
func (p *Pacer) Leave(ctx context.Context) {
	p.mu.Lock()
	own, stopped := farewell{Rounds: p.rounds, Answers: p.answers}, p.stopped
	p.mu.Unlock()
	if p.group.World == 1 || !p.rules.needAgreement() || stopped || own.Answers == 0 {
		return
	}
	_ = group.Post(ctx, p.group, farewellName, own) // or else a rank that waits for this one times out
}

// hearFarewell reports whether it has learned, just now, that a rank has left.
func (p *Pacer) hearFarewell(ctx context.Context) bool {
	if p.group.World == 1 {
		return false
	}
	f, found, _ := group.Read[farewell](ctx, p.group, farewellName) // an outage only delays it
	p.mu.Lock()
	defer p.mu.Unlock()
	if !found || f == p.farewell {
		return false
	}
	p.farewell = f
	return true
}
