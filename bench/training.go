package main

import (
	"slices"
	"time"
)

// A plan says when a job saves. Its intervals are in seconds of training.
type plan struct {
	// local gives the interval of local-only saves. If it is nil, there are none.
	local func(*training) float64
	// upload is the least interval of saves to the store. None begins before the last has arrived.
	upload float64
	copy   bool // Saves are in ModeCopy.
}

// training keeps a site's ranks in step, as a collective operation would. A step is a sleep,
// since a real one would use a GPU and leave the cores alone.
type training struct {
	site *site
	plan
	stepTime float64

	step            int64
	saved, uploaded int64 // the steps at which the last save and the last upload began
	uploading       bool
	stalls          []float64 // of each save
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func (t *training) resumeAt(step int64) {
	t.step, t.saved, t.uploaded, t.uploading = step, step, step, true // The first step finds out.
}

// elapsed reports whether an interval has passed since a step, to the nearest step.
func (t *training) elapsed(interval float64, since int64) bool {
	return (float64(t.step-since)+0.5)*t.stepTime >= interval
}

// takeStep trains for a step, and saves if the plan says so.
func (t *training) takeStep() error {
	start := time.Now()
	t.step++
	o := order{Do: doReport, Step: t.step, Copy: t.copy}
	localDue := t.local != nil && t.elapsed(t.local(t), t.saved)
	switch {
	case !t.uploading && t.elapsed(t.upload, t.uploaded):
		o.Do, t.saved, t.uploaded = doSave, t.step, t.step
	case localDue:
		o.Do, o.LocalOnly, t.saved = doSave, true, t.step
	}
	// Changing the state, which the ranks do before they save, is part of the step. Half of
	// the step is left for it.
	time.Sleep(duration(t.stepTime / 2))
	all, err := t.site.ask(o)
	if err != nil {
		return err
	}
	if o.Do == doSave {
		t.stalls = append(t.stalls, all.seconds())
	}
	t.uploading = slices.ContainsFunc(all[:], func(a outcome) bool { return a.Uploading })
	time.Sleep(duration(t.stepTime+all.seconds()) - time.Since(start))
	return nil
}
