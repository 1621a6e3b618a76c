package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/testkit/memstore"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

var errSimFault = errors.New("simulated fault")

const (
	simSpool = "/spool"
	simChunk = 128
	simBlock = 4096

	// simLongDenial outlasts the timeouts of most launches.
	simLongDenial = 5 * time.Second
)

// simClient is one process: a rank, or one command of an operator's.
type simClient struct {
	*sim
	name  string
	store *simStore // whose run it works on
	born  time.Time
	salt  uint64
	life  context.Context // once it has ended, nothing new reaches a store or a disk
	kill  context.CancelFunc

	flakiness, diskFlakiness                 float64       // the share of operations that fail
	doubt                                    float64       // the share of its uploads that land, and seem to fail
	uploadTime                               time.Duration // of a shard
	flips                                    float64       // the share of replies in which a bit flips
	flipped                                  sync.Map      // the names of the objects in whose replies one has
	outage, denial, fullStore, noDescriptors simSpell
	crashAt                                  int64 // the request at which crash is called
	crash                                    func()
	requests                                 atomic.Int64
	mustSucceed                              bool

	// What the model lets it do to a catalog.
	launch    *simLaunch
	policy    retention.Policy
	removes   simID
	rollsBack simID
	forces    bool     // an import, over whatever a job has left
	drains    *simNode // whose spool an operator has opened
}

// simSpell is a time in which a fault lasts. The zero value is never.
type simSpell struct{ from, to time.Time }

func (s simSpell) isOn() bool { return time.Now().After(s.from) && time.Now().Before(s.to) }

func (s *sim) newClient(rng *simRand, name string, store *simStore) *simClient {
	c := &simClient{sim: s, name: name, store: store, born: time.Now(), salt: rng.Uint64()}
	c.life, c.kill = context.WithCancel(context.Background())
	c.crash = c.kill
	return c
}

// dice returns chances that do not depend on the order in which goroutines run,
// nor on the UUIDs in a name.
func (c *simClient) dice(kind, name string) *simRand {
	base := filepath.Base(name)
	if len(base) >= 36 {
		base = ""
	}
	return newSimRand(c.salt+uint64(crc32.ChecksumIEEE([]byte(kind+base))), uint64(time.Since(c.began)))
}

// connect returns the client's view of a store, over its own unreliable link.
func (c *simClient) connect(store *simStore) tier.Store {
	return memstore.Tamper(store.objects, func(ctx context.Context, op memstore.Op, do func(context.Context) error) error {
		err := c.request(ctx, op, func() error { return store.apply(c, op, do) })
		if err == nil && c.launch != nil && strings.HasSuffix(op.Name, ".shard") {
			c.launch.moved.Store(new(time.Now()))
		}
		c.tracef("    %s: %s %s: %v", c.name, op.Kind, op.Name, err)
		return err
	}, c.garble)
}

// garble may flip a bit of a reply. It does so once for an object at most, so
// that reading it again gives the truth.
func (c *simClient) garble(op memstore.Op, reply []byte) {
	if c.flips == 0 {
		return
	}
	dice := c.dice("flip", op.Name)
	if !dice.chance(c.flips) {
		return
	}
	_, again := c.flipped.LoadOrStore(op.Name, true)
	if again {
		return
	}
	reply[dice.IntN(len(reply))] ^= 1 << dice.IntN(8)
	c.tracef("    %s: a bit flips in the reply from %s", c.name, op.Name)
	switch {
	case op.Name == format.CatalogName:
		c.count("flip: catalog")
	case strings.HasSuffix(op.Name, format.ManifestFile):
		c.count("flip: manifest")
	case strings.HasSuffix(op.Name, ".shard"):
		c.count("flip: shard")
	default:
		c.count("flip: message")
	}
}

func (c *simClient) request(ctx context.Context, op memstore.Op, land func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.life.Err() != nil {
		return errSimFault
	}
	if c.requests.Add(1) == c.crashAt {
		c.crash()
	}
	dice := c.dice(op.Kind, op.Name)
	there, back := dice.between(1, c.latency), dice.between(1, c.latency)
	isUpload := op.Kind == memstore.OpCreate && strings.HasSuffix(op.Name, ".shard")
	if isUpload {
		there += c.uploadTime
	}
	// A write that its sender has given up on may land at any later time.
	giveUp := func() error {
		if op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap || op.Kind == memstore.OpRemove {
			if delay := dice.between(0, simPick(dice, c.latency, 2*time.Second)); dice.chance(0.5) {
				c.count("fault: late write")
				c.running.Go(func() {
					time.Sleep(delay)
					c.tracef("    %s: late %s %s: %v", c.name, op.Kind, op.Name, land())
				})
			}
		}
		return errors.Join(errSimFault, ctx.Err())
	}

	flakiness := c.flakiness
	isWrite := op.Kind == memstore.OpCreate || op.Kind == memstore.OpSwap
	if isWrite {
		flakiness *= 4 // that is where a doubt matters
	}
	refuse := func(event string, why error) error {
		c.count(event)
		simSleep(ctx, 2*back)
		return errors.Join(fmt.Errorf("%w: %w", errSimFault, why), ctx.Err())
	}
	switch {
	case c.denial.isOn() && c.denial.to.Sub(c.denial.from) < simLongDenial:
		return refuse("fault: brief denial", tier.ErrDenied)
	case c.denial.isOn():
		return refuse("fault: long denial", tier.ErrDenied)
	case c.fullStore.isOn() && isWrite:
		return refuse("fault: full store", tier.ErrNoSpace)
	case c.outage.isOn():
		c.count("fault: outage")
		simSleep(ctx, 10*back)
		return errors.Join(errSimFault, ctx.Err())
	case !simSleep(ctx, there) || c.life.Err() != nil:
		return giveUp()
	case dice.chance(flakiness / 2):
		c.count("fault: lost request")
		return giveUp()
	}
	err := land()
	if isUpload && dice.chance(c.doubt) {
		c.count("fault: lost reply")
		err = errSimFault
	} else if dice.chance(flakiness / 2) {
		c.count("fault: lost reply")
		if err = errSimFault; dice.chance(0.5) && op.Kind != memstore.OpRead {
			err = land() // the driver has sent it again
		}
	}
	if !simSleep(ctx, back) || c.life.Err() != nil {
		return errors.Join(errSimFault, ctx.Err())
	}
	return err
}

func (c *simClient) logger() *slog.Logger {
	if *simSeed == 0 {
		return nil
	}
	return slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("process", c.name)
}

// addFaults decides what goes wrong in a launch.
func (l *simLaunch) addFaults() {
	rng := l.rng
	if l.world > 1 && rng.chance(0.15) {
		l.count("fault: twin rank")
		l.addRank(1 + rng.IntN(l.world-1))
	}
	flakiness, diskFlakiness := simPick(rng, 0, 0, 0.01, 0.04), simPick(rng, 0, 0, 0, 0.02)
	doubt, flips := simPick(rng, 0, 0, 0.4), simPick(rng, 0, 0, 0, 0, 0, 0, 0, 0.04)
	l.flaky = flakiness > 0 || flips > 0
	for _, r := range l.ranks {
		r.flakiness, r.diskFlakiness, r.flips = flakiness, diskFlakiness, flips
		if r.rank > 0 || l.world == 1 { // rank 0's doubts would settle most saves before the others' could matter
			r.doubt = doubt
		}
		r.uploadTime += rng.between(0, simPick(rng, l.latency, 10*l.latency))
	}
	l.addSpells()
	l.addPeerFaults()
	if rng.chance(0.25) {
		l.failSave(rng.IntN(len(l.steps)))
	}
	if rng.chance(0.6) {
		l.addCrash()
	}
}

// addSpells adds the faults that pass with time.
func (l *simLaunch) addSpells() {
	rng := l.rng
	cast := func(chance float64, least, most time.Duration, field func(*simRank) *simSpell) {
		if !rng.chance(chance) {
			return
		}
		from := time.Now().Add(rng.between(0, simPick(rng, 30*l.latency, 3*time.Second)))
		spell, share := simSpell{from, from.Add(rng.between(least, most))}, simPick(rng, 0.4, 1)
		for _, r := range l.ranks {
			if rng.chance(share) {
				*field(r) = spell
			}
		}
		if spell.to.After(l.healthy) {
			l.healthy = spell.to
		}
	}
	cast(0.3, 0, 3*time.Second, func(r *simRank) *simSpell { return &r.outage })
	cast(0.15, l.latency, 20*l.latency, func(r *simRank) *simSpell { return &r.denial })
	cast(0.04, simLongDenial, 2*simLongDenial, func(r *simRank) *simSpell { return &r.denial })
	cast(0.06, 0, 6*time.Second, func(r *simRank) *simSpell { return &r.fullStore })
	cast(0.1, 0, 4*time.Second, func(r *simRank) *simSpell { return &r.noDescriptors })
}

// denyWhilePacing has no fault but a brief denial, at about the time that the
// ranks agree on a cadence. Other launches seldom last until then.
func (l *simLaunch) denyWhilePacing() {
	const step = 400 * time.Millisecond
	l.stepTime, l.steps, l.cfg.Schedule = step, make([]simStep, 8), checkpoint.Schedule{Every: 2 * step}
	from := time.Now().Add(l.rng.between(3*step, 6*step))
	l.healthy = from.Add(l.rng.between(step, 3*step))
	simPick(l.rng, l.ranks...).denial = simSpell{from, l.healthy}
}

// hinderSalvage has no fault but one that meets a rank as it joins: a denial, a
// full store, no descriptors, or uploads that outlast DrainTimeout.
func (l *simLaunch) hinderSalvage() {
	l.count("fault: hindered salvage")
	rng := l.rng
	l.cfg.Spool = simSpool
	for i, r := range l.ranks {
		r.node = l.nodes[i%len(l.nodes)]
	}
	from := time.Now().Add(rng.between(8*l.latency, 20*l.latency))
	l.healthy = from.Add(rng.between(l.latency, simPick(rng, 5*l.latency, 2*l.cfg.DrainTimeout)))
	victim, spell := simPick(rng, l.ranks...), simSpell{from, l.healthy}
	switch rng.IntN(5) {
	case 0:
		victim.uploadTime = l.cfg.DrainTimeout
	case 1:
		victim.fullStore = spell
	case 2:
		victim.noDescriptors = spell
	default:
		victim.denial = spell
	}
}

// failSave makes the first save of a step fail on one rank.
func (l *simLaunch) failSave(index int) {
	step := &l.steps[index]
	step.victim, step.mishap = l.rng.IntN(l.world), simCancelled
	if l.values.device && l.rng.chance(0.7) {
		step.mishap = simDeviceFails
	} else if step.opts.Mode == checkpoint.ModeBorrow { // it would return before it looked at its context
		step.opts.Mode = checkpoint.ModeSync
	}
	if l.rng.chance(0.7) {
		step.retry = simPick(l.rng, simSameState, simNewState, simNewObjects, simWithPin)
	}
}

func (l *simLaunch) addCrash() {
	victim, rng := simPick(l.rng, l.ranks...), l.rng.fork()
	victim.crashAt = 1 + rng.Int64N(simPick[int64](rng, 30, 80, 80))
	victim.crash = func() {
		l.tracef("%s: crashes", victim.name)
		victim.kill()
		if rng.chance(0.5) {
			l.count("fault: crash of one rank")
		} else {
			l.count("fault: crash of all ranks")
			for _, r := range l.ranks {
				r.kill()
			}
		}
		if rng.chance(0.5) {
			victim.node.fail(rng, rng.chance(0.4))
		}
	}
}
