//go:build unix

package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/examples/internal/procs"
)

var rounds = flag.Int("rounds", 6, "how many launches TestKillLoop kills on each store")

// TestKillLoop launches a job again and again, and kills it at a random moment.
// For a long run:
//
//	go test ./examples/train -run TestKillLoop -rounds 1000 -timeout 1h -v
func TestKillLoop(t *testing.T) {
	onBothStores(t, func(c cluster) {
		loop := killLoop{cluster: c, tally: map[string]int{}}
		for round := range *rounds {
			loop.round(round)
		}
		last := highest([]int{loop.reached, loop.safe}) + 20
		output := c.finish(4, fmt.Sprint("-steps=", last))
		c.agreed(began, 4, output)
		loop.check(*rounds, output)
		c.checkDigests(output, 4, last)
		_, err := c.openRun().Verify(c.Context())
		c.must(err)
		c.Logf("%d rounds, to step %d: %v", *rounds, last, loop.tally)
	})
}

type killLoop struct {
	cluster
	startUp  time.Duration // from launch to training, when last seen
	safe     int           // the highest step reported as committed or restored
	reached  int           // no launch has gone further
	previous string        // the last round's output
	tally    map[string]int
}

func (l *killLoop) round(round int) {
	world := 4
	if rand.N(8) == 0 {
		world = 1 + rand.N(5)
	}
	const stepTime = 2 * time.Millisecond
	launched := time.Now()
	job := l.launch(world, "-steps=1000000000", "-keep=2", fmt.Sprint("-step-time=", stepTime),
		fmt.Sprint("-every=", 1+rand.N(6)), fmt.Sprint("-local-every=", rand.N(3)))

	// Rounds take turns to be killed in their first saves, after a commit, and
	// while starting. The time that starting takes sets the scale, so that this
	// holds on a fast store and on a slow one.
	window := l.startUp
	if round%3 != 2 {
		l.await(began, job[0])
		l.startUp = time.Since(launched)
		window = l.startUp / 2
	}
	if round%3 == 1 {
		l.await(committed, job[0])
	}
	time.Sleep(rand.N(window))
	l.kill(job)
	lifetime := time.Since(launched)

	output := job.Output()
	l.check(round, output)
	l.reached = max(l.reached, highest(steps(began, output))+int(lifetime/stepTime)+1)
	switch {
	case committed.MatchString(output):
		l.tally["killed after a commit"]++
	case began.MatchString(output):
		l.tally["killed before a commit"]++
	default:
		l.tally["killed while starting"]++
	}

	loss := rand.N(3) // no spool, some, or all
	for rank := range 5 {
		if rand.N(2) < loss {
			l.must(os.RemoveAll(l.spool(rank)))
		}
	}
}

// kill ends the ranks in any order. Some outlive the others for a moment.
func (l *killLoop) kill(job procs.Job) {
	for _, rank := range rand.Perm(len(job)) {
		_ = job[rank].Kill() // one that has ended is caught below
		if rand.N(4) == 0 {
			time.Sleep(rand.N(l.startUp / 8))
		}
	}
	for rank, p := range job {
		if err := p.Wait(); exitStatus(err) != -1 {
			l.Fatalf("rank %d ended before it was killed: %v\nthe round before:\n%s", rank, err, l.previous)
		}
	}
}

// check holds a launch to what all earlier ones reported.
func (l *killLoop) check(round int, output string) {
	from := steps(began, output)
	for _, step := range from {
		if step < l.safe || step != from[0] {
			l.Fatalf("round %d: ranks resumed from steps %v, and step %d had committed:\n%s\nthe round before:\n%s", round, from, l.safe, output, l.previous)
		}
	}
	if strings.Contains(output, "damaged") {
		l.Fatalf("round %d: a kill damaged a checkpoint:\n%s\nthe round before:\n%s", round, output, l.previous)
	}
	l.safe = max(l.safe, highest(from), highest(steps(committed, output)))
	l.previous = output
}
