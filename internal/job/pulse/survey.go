package pulse

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/group"
	"github.com/cairnckpt/cairn/tier"
)

// Liveness is what a command can tell of a job, or of one of its ranks.
type Liveness string

// The values. Package checkpoint exports and documents them.
const (
	Unknown Liveness = "unknown"
	Live    Liveness = "live"
	Dead    Liveness = "dead"
	Closed  Liveness = "closed"
)

// Survey is what a launch's beats show from outside the job.
type Survey struct {
	world int
	beats map[int]group.Beat
	now   time.Time // by the store's clock, or somewhat before it; zero if that cannot be told
}

// Rank says whether a rank is alive, and for how long it has been silent.
func (s Survey) Rank(rank int) (Liveness, time.Duration) {
	beat, found := s.beats[rank]
	silence := max(s.now.Sub(beat.Time), 0)
	switch {
	case beat.State == group.Left:
		return Closed, 0
	case !found || s.now.IsZero() || beat.Time.IsZero():
		return Unknown, 0
	case silence >= deadAfter:
		return Dead, silence
	}
	return Live, silence
}

// Job is Live if any rank is, and Dead if each rank that was ever heard from has died or closed.
func (s Survey) Job() Liveness {
	job := Unknown
	for rank := range s.beats {
		switch liveness, _ := s.Rank(rank); liveness {
		case Live, Unknown:
			return liveness
		case Dead, Closed:
			job = Dead
		}
	}
	return job
}

// AllLeft reports whether every rank has said that it is gone.
func (s Survey) AllLeft() bool {
	for rank := range s.world {
		if s.beats[rank].State != group.Left {
			return false
		}
	}
	return true
}

// Glance surveys a launch in three requests. If the store cannot tell the time, the only ranks
// that it knows about are those that have closed.
func Glance(ctx context.Context, g group.Group) (s Survey, err error) {
	s.world = g.World
	if !g.Term.Signed() { // The first release leaves no beats.
		return s, nil
	}
	// The time is read first, so a slow listing makes no beat look older than it is.
	if clock, ok := g.Store.(tier.Clock); ok {
		s.now, err = clock.Now(ctx)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return s, err
		}
	}
	s.beats, err = listBeats(ctx, g)
	return s, err
}

func listBeats(ctx context.Context, g group.Group) (map[int]group.Beat, error) {
	beats, err := g.FollowerBeats(ctx)
	if err != nil {
		return nil, err
	}
	leader, err := g.LeaderBeat(ctx)
	if leader.N > 0 {
		beats[0] = leader
	}
	return beats, err
}

// Inspect is like Glance, but makes up for a store that cannot tell the time by watching the
// launch, as [Confirm] does. It does not watch if ctx has too little time left for that.
func Inspect(ctx context.Context, g group.Group, log *slog.Logger) (Survey, error) {
	s, err := Glance(ctx, g)
	deadline, limited := ctx.Deadline()
	hurried := limited && time.Until(deadline) < deadAfter+renewEvery
	if err != nil || hurried || !s.now.IsZero() || len(s.beats) == 0 || s.AllLeft() {
		return s, err
	}
	alive, err := watch(ctx, g, s.beats, deadAfter, log)
	if err != nil {
		return s, err
	}
	s.beats, err = listBeats(ctx, g)
	for _, beat := range s.beats {
		if beat.Time.After(s.now) {
			s.now = beat.Time
		}
	}
	if !alive {
		s.now = s.now.Add(deadAfter)
	}
	return s, err
}

// Confirm is for a command that would disturb a live job. It watches a launch until it sees a new
// sign of life, or is sure that none will come. It gives Unknown only for a launch of the first
// release.
//
// Neither answer rests on times alone. Beats look new in a fresh copy of a store, and old just
// after an outage.
func Confirm(ctx context.Context, g group.Group, log *slog.Logger) (Liveness, error) {
	s, err := Glance(ctx, g)
	switch {
	case err != nil || !g.Term.Signed():
		return Unknown, err
	case s.AllLeft():
		return Dead, nil
	}
	alive, err := watch(ctx, g, s.beats, max(s.untilDead(), comeback/2), log)
	switch {
	case err != nil:
		return Unknown, err
	case alive:
		return Live, nil
	}
	return Dead, nil
}

// untilDead returns how much more silence would show that the whole job is dead.
func (s Survey) untilDead() (longest time.Duration) {
	if len(s.beats) == 0 {
		return deadAfter
	}
	for rank := range s.beats {
		if liveness, silence := s.Rank(rank); liveness != Closed {
			longest = max(longest, deadAfter-silence)
		}
	}
	return longest
}

// watch reports whether there is a new bulletin within limit, or a new beat of a rank that has
// not closed.
func watch(ctx context.Context, g group.Group, before map[int]group.Beat, limit time.Duration, log *slog.Logger) (alive bool, err error) {
	if limit > renewEvery {
		log.Warn("the last job has not closed; waiting to see whether it is alive", "at_most", limit.Round(time.Second))
	}
	_, version, err := g.LoadBulletin(ctx, "")
	for end := time.Now().Add(limit); err == nil && !alive && time.Now().Before(end); {
		err = wait.Sleep(ctx, min(retryEvery/2, time.Until(end)))
		if err == nil {
			alive, err = hasChanged(ctx, g, before, version)
		}
	}
	return alive, err
}

func hasChanged(ctx context.Context, g group.Group, before map[int]group.Beat, version tier.Version) (bool, error) {
	bulletin, _, err := g.LoadBulletin(ctx, version)
	if err != nil || bulletin != nil {
		return bulletin != nil, err
	}
	beats, err := listBeats(ctx, g)
	maps.DeleteFunc(beats, func(rank int, b group.Beat) bool { return b.N <= before[rank].N || b.State == group.Left })
	return len(beats) > 0, err
}
