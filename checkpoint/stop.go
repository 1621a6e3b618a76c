package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/job/pace"
	"github.com/cairnckpt/cairn/internal/job/spot"
)

// watchForStop listens for the Schedule's stops until the job ends, and returns
// their deadlines. One that comes while the ranks gather is held for the first
// Due. If they have not gathered by the time that it is up, joining ends.
func (j *Job) watchForStop(joining context.Context, endJoining context.CancelCauseFunc) (deadlines <-chan time.Time, unlisten func()) {
	s, log := &j.cfg.Schedule, j.node.log
	notices := make(chan time.Time, 2) // one from each watcher
	stop := func(why string, deadline time.Time) {
		log.Warn("stopping the job", "because", why, "deadline", deadline)
		notices <- deadline
		// The last tenth of the time is for saying so and exiting.
		if wait.Sleep(joining, max(time.Until(deadline)/10*9, pace.LeastTime(j.cfg.World))) == nil {
			endJoining(fmt.Errorf("%w: the job was stopped (%s), and its time is up", ErrTimeout, why))
		}
	}
	signals := make(chan os.Signal, 1)
	unlisten = func() {}
	if len(s.Signals) > 0 {
		signal.Notify(signals, s.Signals...)
		unlisten = func() { signal.Stop(signals) }
	}
	j.background.Go(func() {
		why := "it was asked to"
		select {
		case <-j.life.Done():
			return
		case <-s.Stop:
		case sig := <-signals:
			why = sig.String()
		}
		stop(why, time.Now().Add(cmp.Or(s.Grace, 30*time.Second)))
	})
	if s.SpotURL != "" {
		j.background.Go(func() {
			warn := func(err error) { log.Warn("failed to ask for eviction notices", "error", err) }
			if deadline, err := spot.Watch(j.life, spot.Config{URL: s.SpotURL}, warn); err == nil {
				stop("of an eviction notice", deadline)
			} else if j.life.Err() == nil {
				warn(err)
			}
		})
	}
	return notices, unlisten
}

func (j *Job) relayStops(deadlines <-chan time.Time) {
	for {
		select {
		case deadline := <-deadlines:
			j.pacer.Stop(deadline)
		case <-j.life.Done():
			return
		}
	}
}
