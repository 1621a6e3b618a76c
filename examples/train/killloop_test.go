//go:build unix

package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/examples/internal/procs"
)

var rounds = flag.Int("rounds", 6, "how many launches TestKillLoop kills on each store, with peers and without")

// TestKillLoop launches a job again and again, and kills it at a random moment.
// For a long run:
//
//	go test ./examples/train -run TestKillLoop -rounds 1000 -timeout 1h -v
func TestKillLoop(t *testing.T) {
	for peers, name := range []string{"alone", "peers"} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(c cluster) {
				loop := killLoop{cluster: c, peers: peers, tally: map[string]int{}}
				for round := range *rounds {
					loop.round(round)
				}
				loop.finalRound()
			})
		})
	}
}

type killLoop struct {
	cluster
	peers    int
	world    int           // of the last launch
	startUp  time.Duration // from launch to training, when last seen
	promised promises
	reached  int    // no launch has gone further
	previous string // the last round's output
	tally    map[string]int
}

// promises are the highest steps that were reported to survive each kind of failure.
type promises struct{ crash, oneNode, allNodes int }

// lose keeps the promises that outlast the loss of so many nodes. A save that has survived
// one loss need not survive another, until it is reported as protected again.
func (p *promises) lose(nodes int) {
	for range nodes {
		p.crash, p.oneNode = p.oneNode, p.allNodes
	}
}

// loseNodes deletes some spools before a launch on so many ranks. A node that the launch
// leaves out is lost too.
func (l *killLoop) loseNodes(world int) {
	var wiped []int
	switch draw := rand.N(6); {
	case l.world == 0 || draw < 2:
	case l.peers > 0 && draw < 5:
		wiped = []int{rand.N(l.world)}
	case draw%2 == 0:
		wiped = rand.Perm(5)
	default:
		wiped = rand.Perm(5)[:1+rand.N(4)]
	}
	for _, node := range wiped {
		l.must(os.RemoveAll(l.spool(node)))
	}
	var lost int
	for node := range l.world {
		if node >= world || slices.Contains(wiped, node) {
			lost++
		}
	}
	if lost == 1 && l.promised.oneNode > l.promised.allNodes {
		l.tally["lost a node with a step that only peers protected"]++
	}
	l.promised.lose(lost)
	l.world = world
}

func (l *killLoop) finalRound() {
	l.loseNodes(4)
	last := max(l.reached, l.promised.crash) + 20
	output := l.finish(4, fmt.Sprint("-steps=", last), fmt.Sprint("-peers=", l.peers))
	l.agreed(began, 4, output)
	l.check(*rounds, output)
	l.checkDigests(output, 4, last)
	_, err := l.openRun().Verify(l.Context())
	l.must(err)
	l.Logf("%d rounds, to step %d: %v", *rounds, last, l.tally)
}

func (l *killLoop) round(round int) {
	world := 4
	if rand.N(8) == 0 {
		world = 1 + rand.N(5)
	}
	l.loseNodes(world)
	every, localEvery, safe := 1+rand.N(6), rand.N(3), committed
	if l.peers > 0 && world > 1 && rand.N(4) > 0 { // Only the peers stand between these saves and a loss.
		every, localEvery, safe = 0, 1+rand.N(10), protected
	}
	const stepTime = 2 * time.Millisecond
	launched := time.Now()
	job := l.launch(world, "-steps=1000000000", "-keep=2", fmt.Sprint("-step-time=", stepTime),
		fmt.Sprint("-every=", every), fmt.Sprint("-local-every=", localEvery), fmt.Sprint("-peers=", l.peers))

	// Rounds take turns to be killed in their first saves, once a save is safe, and
	// while starting. The time that starting takes sets the scale, so that this
	// holds on a fast store and on a slow one.
	window := l.startUp
	if round%3 != 2 {
		l.await(began, job[0])
		l.startUp = time.Since(launched)
		window = l.startUp / 2
	}
	if round%3 == 1 {
		l.await(safe, job[0])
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
		if step < l.promised.crash || step != from[0] {
			l.Fatalf("round %d: ranks resumed from steps %v, and step %d was promised:\n%s\nthe round before:\n%s", round, from, l.promised.crash, output, l.previous)
		}
	}
	if strings.Contains(output, "damaged") {
		l.Fatalf("round %d: a kill damaged a checkpoint:\n%s\nthe round before:\n%s", round, output, l.previous)
	}
	p := &l.promised
	if strings.Contains(output, "already committed") {
		p.allNodes = max(p.allNodes, highest(from))
	}
	p.allNodes = max(p.allNodes, highest(steps(committed, output)))
	p.oneNode = max(p.oneNode, p.allNodes, highest(steps(protected, output)))
	p.crash = max(p.crash, p.oneNode, highest(from))
	l.previous = output
}
