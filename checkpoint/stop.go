package checkpoint

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/job/pace"
	"github.com/cairnckpt/cairn/internal/job/spot"
)

// watchForStop listens for the Schedule's requests to stop until the job ends, and
// delivers them. A request that comes while the ranks are joining waits in
// the channel. If they have not joined by its deadline, endJoining is called.
func (j *Job) watchForStop(joining context.Context, endJoining context.CancelCauseFunc) (requests <-chan pace.Request, unlisten func()) {
	s, log := &j.cfg.Schedule, j.node.log
	notices := make(chan pace.Request, 2) // Each of the two watchers sends at most one.
	stop := func(reason pace.Reason, why string, deadline time.Time) {
		log.Warn("stopping the job", "because", why, "deadline", deadline)
		notices <- pace.Request{Deadline: deadline, Why: reason}
		// The last tenth of the time is left for the caller to report the error and exit.
		if wait.Sleep(joining, max(time.Until(deadline)/10*9, pace.LeastTime(j.cfg.World))) == nil {
			endJoining(fmt.Errorf("%w: the job was stopped (%s), and its time is up", ErrTimeout, why))
		}
	}
	signals, fake := make(chan os.Signal, 1), j.node.fake
	unlisten = func() {}
	switch {
	case len(s.Signals) == 0:
	case fake != nil:
		fake.Notify(signals, s.Signals...)
	default:
		signal.Notify(signals, s.Signals...)
		unlisten = func() { signal.Stop(signals) }
	}
	j.background.Go(func() {
		reason, why := pace.Asked, "it was asked to"
		select {
		case <-j.life.Done():
			return
		case <-s.Stop:
		case sig := <-signals:
			reason, why = pace.Signalled, sig.String()
		}
		stop(reason, why, time.Now().Add(s.grace()))
	})
	if s.SpotURL != "" && fake == nil {
		j.background.Go(func() {
			if notice, found := j.awaitEviction(); found {
				stop(pace.Evicted, "of "+notice.String(), notice.Deadline)
			}
		})
	}
	return notices, unlisten
}

// awaitEviction returns when this machine is about to be taken away, or when the job ends.
func (j *Job) awaitEviction() (notice spot.Notice, found bool) {
	failed := func(err error) { j.node.log.Warn("failed to ask for eviction notices", "error", err) }
	notice, err := spot.Watch(j.life, spot.Config{
		URL: j.cfg.Schedule.SpotURL, Rank: j.cfg.Rank, World: j.cfg.World, Grace: j.cfg.Schedule.Grace, OnError: failed,
		OnDistant: func(n spot.Notice) {
			j.node.warn(fmt.Sprintf("%s will take this machine away at %s or later, and the job will stop shortly before that",
				n, n.Deadline.UTC().Format(time.RFC3339)))
		},
	})
	if err != nil && j.life.Err() == nil {
		failed(err)
	}
	return notice, err == nil
}
