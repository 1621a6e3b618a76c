package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// The contenders in the series of failures.
const (
	bothOn  = "Cairn, FastResume and Peers"
	bothOff = "Cairn, both off"
)

// series is how several jobs fared under the same failures.
type series struct {
	Bytes     int        `json:"bytes"`
	StoreRate int64      `json:"storeRate"`
	NodeRate  int64      `json:"nodeRate"`
	Failures  []failure  `json:"failures"`
	Histories []*history `json:"histories"`
}

// A failure kills every rank. It comes at a time on the job's clock, which runs only while
// the job's processes are up: starting them is no part of checkpointing.
type failure struct {
	At   float64 `json:"at"`
	Lost []int   `json:"lost"` // the hosts that lose their disks too
}

// history is how one job fared. All times are in seconds.
type history struct {
	Contender string  `json:"contender"`
	Plan      string  `json:"plan"`
	Saves     int     `json:"saves"`
	Stalls    float64 `json:"stalls"`
	Repeated  float64 `json:"repeated"`
	Recovery  float64 `json:"recovery"`
	// Progress has the job's clock and the training that it had done by then, at each
	// failure and each resumption.
	Progress [][2]float64 `json:"progress"`
}

func (h *history) wasted() float64 { return h.Stalls + h.Repeated + h.Recovery }

// best returns the history in which a contender wasted least, or nil.
func (s *series) best(contender string) (best *history) {
	for _, h := range s.Histories {
		if h.Contender == contender && (best == nil || h.wasted() < best.wasted()) {
			best = h
		}
	}
	return best
}

// drawFailures returns five failures, of which two lose a node. Each falls anywhere in the
// later half of its own fifth of the series, so that so few still spread over all of it.
func drawFailures(seed uint64, mtbf float64) []failure {
	rng := rand.New(rand.NewPCG(seed, 0))
	failures := make([]failure, 5)
	for i, kind := range rng.Perm(len(failures)) {
		failures[i].At = mtbf * (float64(i+1) - rng.Float64()/2)
		if kind < 2 {
			failures[i].Lost = []int{rng.IntN(hosts)}
		}
	}
	return failures
}

// young returns a multiple of Young's interval, which wastes least for the median of the
// stalls that the job has measured so far.
func young(multiple, mtbf float64) func(*training) float64 {
	return func(t *training) float64 {
		if len(t.stalls) < 5 { // The first save is slow, and must not decide alone.
			return mtbf / 50
		}
		return multiple * math.Sqrt(2*mtbf*medianOf(t.stalls))
	}
}

// An entrant is a contender with one of its plans.
type entrant struct {
	history
	setup
	plan
}

// entrants gives each baseline three plans. Uploads are best made back to back, in theory,
// because Young's interval is far shorter than an upload. The other plans test that.
func entrants(size int, upload, mtbf float64) []entrant {
	on, off := setup{Size: size, FastResume: true, Copies: 1}, setup{Size: size}
	named := func(contender, plan string) history { return history{Contender: contender, Plan: plan} }
	return []entrant{
		{named(bothOn, "local at Young's interval, uploads back to back"), on, plan{local: young(1, mtbf), copy: true}},
		{named(bothOff, "local at Young's interval, uploads back to back"), off, plan{local: young(1, mtbf), copy: true}},
		{named(bothOff, "local at twice Young's, uploads 1.5 apart"), off, plan{local: young(2, mtbf), upload: 1.5 * upload, copy: true}},
		{named(bothOff, "uploads back to back"), off, plan{copy: true}},
		{named(dcpAsync, "uploads back to back"), off, plan{}},
		{named(dcpAsync, "uploads 1.25 apart"), off, plan{upload: 1.25 * upload}},
		{named(dcpAsync, "uploads 1.5 apart"), off, plan{upload: 1.5 * upload}},
	}
}

// failureSeries runs all entrants side by side, each on a site of its own. They spend most
// of their time asleep or waiting for a link.
func (b *bench) failureSeries(ctx context.Context) (err error) {
	size := int(b.size) / 16
	upload := float64(size) / float64(b.storeRate())
	mtbf := max(4*upload, 0.2) // With less, a job that depends on the store hardly gets on at all.
	all := entrants(size, upload, mtbf)
	dcp, err := b.startDCP(ctx)
	if err != nil {
		return err
	}
	if dcp == nil {
		all = slices.DeleteFunc(all, func(e entrant) bool { return e.Contender == dcpAsync })
	} else {
		defer closing(&err, dcp)
	}
	s := &series{Bytes: size, StoreRate: b.storeRate(), NodeRate: b.nodeRate(), Failures: drawFailures(b.seed, mtbf)}
	_, err = slowest(len(all), func(i int) (err error) {
		time.Sleep(duration(float64(i) * mtbf / 20)) // Otherwise all would restart at the same moments.
		e := &all[i]
		at, err := b.newSite(ctx, e.setup, b.storeRate())
		if err != nil {
			return err
		}
		defer closing(&err, at)
		if e.Contender == dcpAsync {
			at.dcp = dcp
		}
		if err := e.endure(ctx, &training{site: at, plan: e.plan, stepTime: max(mtbf/500, 0.01)}, s.Failures); err != nil {
			return fmt.Errorf("%s, %s: %w", e.Contender, e.Plan, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i := range all {
		s.Histories = append(s.Histories, &all[i].history)
	}
	b.judgeSeries(s)
	return nil
}

func (b *bench) judgeSeries(s *series) {
	b.Series = s
	for _, h := range s.Histories {
		b.record("wasted: "+h.Contender+"; "+h.Plan, "s", h.wasted())
	}
	for _, contender := range []string{bothOn, bothOff, dcpAsync} {
		if h := s.best(contender); h != nil {
			b.record("wasted at best: "+contender, "s", h.wasted())
			b.record("wasted at best: "+contender+", in stalls", "s", h.Stalls)
			b.record("wasted at best: "+contender+", in repeated steps", "s", h.Repeated)
			b.record("wasted at best: "+contender+", in recovery", "s", h.Recovery)
			// Sleeps overrun, and so does the harness on busy cores. This shows by how much.
			end := h.Progress[len(h.Progress)-1]
			b.record("neither trained nor wasted: "+contender, "s", end[0]-end[1]-h.wasted())
		}
	}
	wasted := func(contender string) float64 { return b.median("wasted at best: " + contender) }
	b.atMost("wasted time, both options on / both off", wasted(bothOn)/wasted(bothOff), 0.2)
	b.atMost("wasted time, both options on / DCP async_save's", wasted(bothOn)/wasted(dcpAsync), 0.2)
}

// endure takes a fresh job through the failures, until it has recovered from the last.
func (h *history) endure(ctx context.Context, t *training, failures []failure) error {
	if _, err := t.site.launch(ctx); err != nil {
		return err
	}
	h.Progress = [][2]float64{{0, 0}}
	var clock float64
	for i, f := range failures {
		if err := h.live(t, clock, f.At, i > 0); err != nil {
			return err
		}
		clock = f.At
		if err := errors.Join(ctx.Err(), t.site.crash(f.Lost...)); err != nil {
			return err
		}
		if err := errors.Join(evict(t.site.dir), t.site.start(ctx)); err != nil {
			return err
		}
	}
	if err := h.resume(t, clock); err != nil {
		return t.site.explain(err)
	}
	h.Saves = len(t.stalls)
	for _, stall := range t.stalls {
		h.Stalls += stall
	}
	return nil
}

// live runs one launch, and kills it at the end of its time, whatever it is doing.
func (h *history) live(t *training, from, until float64, resume bool) (err error) {
	killed := make(chan struct{})
	timer := time.AfterFunc(duration(until-from), func() {
		t.site.kill()
		close(killed)
	})
	recovery := h.Recovery
	if resume {
		err = h.resume(t, from)
	}
	if err != nil {
		h.Recovery = recovery + until - from // It never got to train.
	}
	for err == nil {
		err = t.takeStep()
	}
	if timer.Stop() {
		return t.site.explain(err)
	}
	<-killed
	h.Progress = append(h.Progress, [2]float64{until, float64(t.step) * t.stepTime})
	return nil
}

// resume restores and checks the state, and counts the steps that must be taken again.
func (h *history) resume(t *training, clock float64) error {
	all, err := t.site.ask(order{Do: doResume})
	if err != nil {
		return err
	}
	step := all[0].Step
	h.Recovery += all.seconds()
	h.Repeated += float64(t.step-step) * t.stepTime
	done := float64(step) * t.stepTime
	h.Progress = append(h.Progress, [2]float64{clock, done}, [2]float64{clock + all.seconds(), done})
	t.resumeAt(step)
	_, err = t.site.ask(order{Do: doCheck})
	return err
}
