package retention

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// A Decision is the fate of one checkpoint.
//
// It is about the checkpoint, and not about its extents, which other checkpoints
// may share. The caller deletes an extent only when no kept checkpoint names it,
// and otherwise keeps it in the warmest tier that any of those checkpoints is in.
type Decision struct {
	// Keep is false if the checkpoint is to be removed.
	Keep bool
	// MoveTo is the tier that a kept checkpoint moves to, or empty if it stays.
	MoveTo Class
	// Reasons explains the decision to a person, and is never empty. The wording
	// may change.
	Reasons []string
}

// Apply returns one decision for each checkpoint, in the same order. The
// checkpoints must be in commit order, oldest first; they are not modified.
// A policy that fails [Policy.Validate] keeps everything where it is.
func (p Policy) Apply(now time.Time, checkpoints []Checkpoint) []Decision {
	decisions := make([]Decision, len(checkpoints))
	if err := p.Validate(); err != nil {
		for i := range decisions {
			decisions[i] = Decision{Keep: true, Reasons: []string{err.Error()}}
		}
		return decisions
	}

	pl := newPlan(p, now, checkpoints, decisions)
	pl.protect()
	pl.protectUndiverged()
	pl.applyKeepRules()
	for _, r := range pl.all {
		if !r.Keep {
			r.note(r.whyUnwanted())
		}
	}
	pl.applyCap()
	for _, r := range pl.all {
		if r.Keep {
			pl.move(r)
		} else if left := r.Class.minimum() - r.stay(now); left > 0 {
			r.note(fmt.Sprintf("early removal from %s is billed for %s more", r.Class, days(left)))
		}
	}
	return decisions
}

// A plan is the state of one call of Apply.
type plan struct {
	Policy
	now  time.Time
	all  []*row        // newest first
	good []*row        // newest first
	pace time.Duration // expected time between commits; forever if the run has stopped
}

// A row is a checkpoint and what has been decided about it so far.
type row struct {
	*Checkpoint
	*Decision
	worth    worth         // of the strongest rule that keeps it
	bestRank int           // its best place under any Best rule, from 1; else 0
	life     time.Duration // how much longer the rules are expected to keep it

	// standIn is how much longer Last is expected to keep it in place of a newer one
	// that is archived. It is apart from life because archiving this one would end it.
	standIn time.Duration
}

// worth ranks the reasons to keep a checkpoint. MaxBytes gives up the lowest first.
type worth int

const (
	worthUnusable worth = iota
	worthRecent
	worthPeriod
	worthStep
	worthLast
	worthBest
	worthProtected
)

const forever = time.Duration(math.MaxInt64)

func newPlan(p Policy, now time.Time, checkpoints []Checkpoint, decisions []Decision) *plan {
	pl := &plan{Policy: p, now: now, pace: forever}
	for i := range slices.Backward(checkpoints) {
		r := &row{Checkpoint: &checkpoints[i], Decision: &decisions[i]}
		pl.all = append(pl.all, r)
		if r.good() {
			pl.good = append(pl.good, r)
		}
	}
	if len(pl.good) >= 2 {
		gap := since(pl.good[0].Modified, pl.good[1].Modified)
		if silence := pl.good[0].age(now); silence <= day || silence/2 <= gap {
			pl.pace = gap
		}
	}
	return pl
}

// protect keeps what no policy may remove.
func (pl *plan) protect() {
	var seenGood, seenRestorable bool
	for _, r := range pl.all {
		if len(r.Pins) > 0 {
			r.keep(worthProtected, forever, "pinned by "+strings.Join(r.Pins, ", "))
		}
		switch {
		case len(pl.good) == 0:
			r.keep(worthProtected, forever, r.Unusable+", but no checkpoint is good")
		case !seenGood && r.good():
			r.keep(worthProtected, pl.pace, "newest good checkpoint")
		case !seenGood && r.Unusable != "rejected":
			r.keep(worthProtected, pl.pace, r.Unusable+", kept until a newer good checkpoint exists")
		case !seenRestorable && r.restorable():
			r.keep(worthProtected, pl.pace, "newest good checkpoint outside the archive")
		}
		seenGood = seenGood || r.good()
		seenRestorable = seenRestorable || r.restorable()
	}
}

// protectUndiverged keeps a way back from divergence: the newest good checkpoint without NaN,
// and one outside the archive.
func (pl *plan) protectUndiverged() {
	for _, want := range []struct {
		is     func(*row) bool
		reason string
	}{
		{func(r *row) bool { return !r.Diverged }, "newest checkpoint without NaN"},
		{func(r *row) bool { return !r.Diverged && r.restorable() }, "newest checkpoint without NaN outside the archive"},
	} {
		if i := slices.IndexFunc(pl.good, want.is); i >= 0 && pl.good[i].worth < worthProtected {
			pl.good[i].keep(worthProtected, forever, want.reason)
		}
	}
}

func (r *row) keep(w worth, life time.Duration, reason string) {
	r.Keep = true
	r.worth = max(r.worth, w)
	r.life = max(r.life, life)
	r.note(reason)
}

func (r *row) note(reason string) { r.Reasons = append(r.Reasons, reason) }

func (r *row) whyUnwanted() string {
	if r.good() {
		return "no rule keeps it"
	}
	return r.Unusable + ", so no rule keeps it"
}
