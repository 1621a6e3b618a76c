// Package pulse tells whether the ranks of a job are alive, and whether they are getting
// anywhere. What it says is advice: it ends or prolongs waits, and no safety rule rests on it.
//
// Each rank leaves a [group.Beat] in the store now and then (beat.go). Rank 0 lists the beats
// and renews a [group.Bulletin] with what it makes of them (lead.go), and the other ranks read
// only that (follow.go). So no rank makes more requests in a larger world.
//
// Ranks judge by whether the beats and the bulletin change (silence.go), and commands by the
// store's own clock (survey.go). Nobody compares the clocks of two hosts. limit.go has the
// waits that a job builds on this.
package pulse

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/internal/store/group"
)

const (
	// beatEvery is how often a rank beats while nobody waits for its progress.
	beatEvery = 30 * time.Second
	// renewEvery is how often rank 0 renews a bulletin that has no news.
	renewEvery = 10 * time.Second
	// deadAfter is how long a rank may be silent. It allows for one beat to be missed.
	deadAfter = 75 * time.Second
	// retryEvery is how often a rank tries again after a failure, and looks for news of a rank
	// that seems dead.
	retryEvery = 2 * time.Second
	// comeback is how long it may take for everybody to hear of a rank that is back.
	comeback = 5 * retryEvery
	// requestLimit ends a request that will never be answered.
	requestLimit = time.Minute
)

// Config is what a Pulse needs.
type Config struct {
	Group group.Group
	// Activity counts the bytes that this rank moves.
	Activity *wait.Activity
	// Shortest is the shortest time that any rank gives to [Pulse.Limit]. It sets how fast
	// news of progress must travel.
	Shortest time.Duration
	// Host returns the name of a rank's host, or nothing if it cannot tell.
	Host func(ctx context.Context, rank int) string
	// Protection, if it is set, is called on rank 0 for each bulletin. It must not block.
	Protection func() group.Protection
	Logger     *slog.Logger
}

// Pulse is one rank's part in one generation. It is safe for concurrent use.
type Pulse struct {
	cfg     Config
	tick    time.Duration // how often the rank looks for news
	leader  *leader       // nil except on rank 0
	stop    context.CancelFunc
	loops   sync.WaitGroup
	changed wait.Signal // announces a change to what mu guards

	mu       sync.Mutex
	beat     group.Beat // this rank's last that is known to be stored
	beatAt   time.Time  // when that was sent
	waits    int        // how many calls to Limit are in force on this rank
	watches  int        // the same for Until, on which Limit is built
	seated   bool       // Every rank is known to have taken its seat.
	awaited  bool       // Some rank is in a call to Limit.
	jobMoves int64      // changes whenever any rank is heard to have moved bytes
	death    *Death
}

// Start has a rank that has its seat beat and listen, until Stop or Leave is called.
func Start(ctx context.Context, cfg Config) *Pulse {
	// News of progress takes up to five ticks: two to ask for it, two to relay it, and one to be
	// read. In a large world, all ranks together make at most a thousand reads a second.
	least := max(100*time.Millisecond, wait.PollBackoff(cfg.Group.World).Min)
	p := &Pulse{cfg: cfg, tick: min(max(cfg.Shortest/8, least), renewEvery)}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.loops.Go(func() { p.keepBeating(ctx) })
	if cfg.Group.Rank == 0 {
		p.leader = newLeader(p)
		p.loops.Go(func() { p.repeat(ctx, p.leader.look) })
	} else {
		p.loops.Go(func() { p.repeat(ctx, newFollower(p).look) })
	}
	return p
}

// AllSeated records that every rank has taken its seat. Until then, a rank that has never been
// heard from may only be late.
func (p *Pulse) AllSeated() { p.update(func() { p.seated = true }) }

// Stop ends this rank's beats, as a crash would. It then knows of no death.
func (p *Pulse) Stop() {
	p.stop()
	p.loops.Wait()
	p.update(func() { p.death = nil })
}

// repeat calls look once a tick, and more often while that fails or some rank seems dead.
func (p *Pulse) repeat(ctx context.Context, look func(context.Context) error) {
	for delay := p.tick; wait.Sleep(ctx, delay) == nil; {
		limited, cancel := context.WithTimeout(ctx, requestLimit)
		err := look(limited)
		cancel()
		delay = p.tick
		if err != nil || p.Death() != nil {
			delay = min(delay, retryEvery)
		}
	}
}

func (p *Pulse) update(change func()) {
	defer p.changed.Notify()
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// view returns the answer to a question about what p.mu guards.
func view[T any](p *Pulse, look func() T) T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return look()
}
