package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/cairnckpt/cairn/internal/job/pace"
)

// Schedule says when [Job.Due] asks for a save or a stop. A save is due when any
// of the first five fields says so, and at each multiple of the EverySteps of [Config.Keep].
type Schedule struct {
	// LastStep asks for a save to the store and a stop, at that step or the first after it. A run
	// that has reached it is finished, so make it the bound of the loop too.
	LastStep int64
	// EverySteps asks for a save at each step that is a multiple of it.
	EverySteps int64
	// LocalEverySteps does the same with [SaveOptions.LocalOnly].
	LocalEverySteps int64
	// Every asks for a save about this often. Several ranks turn it into a number
	// of steps, and agree on a new number when that one is off by a fifth.
	Every time.Duration
	// MTBF is the mean time between failures. Saves then come at the interval
	// that wastes least: the square root of 2 x MTBF x the measured stall.
	MTBF time.Duration

	// Signals, typically syscall.SIGTERM, stop the whole job when any one rank
	// gets one. They are caught from Join to Close.
	Signals []os.Signal
	// Stop does the same when it is closed.
	Stop <-chan struct{}
	// Grace is how long the job has after a signal or Stop. The default is 30
	// seconds. The ranks upload the newest save that can commit in that time,
	// even if the training loop is stuck. If one rank's whole process is stuck,
	// the others upload all that they hold. Once the time is up, a call that is still
	// waiting for other ranks to join or to agree gives [ErrTimeout].
	//
	// A rank that gets no signal itself hears of the stop from the store. It looks every 10 ms
	// for each rank in the job, or every third of Grace if that is sooner, but no more often than
	// every half second, or every millisecond for each rank.
	Grace time.Duration
	// SpotURL, if set, stops the job when the metadata service at that address
	// gives notice that this machine is to be evicted or rebooted within 15 minutes, or
	// within Grace if that is longer. A more distant notice goes to [Stats.Warnings].
	// Use [AzureMetadataURL].
	SpotURL string
}

// AzureMetadataURL is the [Schedule.SpotURL] of an Azure virtual machine.
const AzureMetadataURL = "http://169.254.169.254"

// Due is what to do after a step.
type Due struct {
	Save      bool
	LocalOnly bool // pass it to [SaveOptions]
	Stop      bool // save if Save is set, then Close and exit; [Job.WhyStopped] says why
}

// Due says whether to save and whether to stop. Call it after every step, on
// every rank: all get the same answer for the same step.
//
// It does not use the store. It waits only while the ranks are agreeing on a
// stop, or if the store fails in the seconds that they take to agree on a new
// number of steps between saves. After an error, call it again with the same step.
func (j *Job) Due(ctx context.Context, step int64) (Due, error) {
	answer, err := j.session().Due(ctx, step)
	return Due(answer), err
}

// StopReason is why [Job.Due] has said to stop.
type StopReason string

// The reasons. After any but the first, the job is to be started again.
const (
	StopLastStep  = StopReason(pace.AtLastStep) // training has reached [Schedule.LastStep]
	StopSignal    = StopReason(pace.Signalled)  // some rank got one of [Schedule.Signals]
	StopRequested = StopReason(pace.Asked)      // some rank's [Schedule.Stop] was closed
	StopEviction  = StopReason(pace.Evicted)    // some rank's machine is to be evicted
)

// WhyStopped returns the reason for the last answer of [Job.Due], or "" if that was not to stop.
// It is the same on every rank, and works after Close.
func (j *Job) WhyStopped() StopReason { return StopReason(j.session().WhyStopped()) }

func (s *Schedule) validate(hasSpool bool) error {
	if s.LastStep < 0 || s.EverySteps < 0 || s.LocalEverySteps < 0 || s.Every < 0 || s.MTBF < 0 || s.Grace < 0 {
		return errors.New("the Schedule has a negative number")
	}
	if s.LocalEverySteps > 0 && !hasSpool {
		return errors.New("LocalEverySteps needs a Spool")
	}
	if u, err := url.Parse(s.SpotURL); s.SpotURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("the SpotURL %q is not an http address", s.SpotURL)
	}
	return nil
}

func (c *Config) rules() pace.Rules {
	s := &c.Schedule
	return pace.Rules{
		LastStep: s.LastStep, Milestones: c.Keep.EverySteps,
		EverySteps: s.EverySteps, LocalEverySteps: s.LocalEverySteps, Every: s.Every, MTBF: s.MTBF,
		Notice: s.notice(),
	}
}

func (s *Schedule) grace() time.Duration { return cmp.Or(s.Grace, 30*time.Second) }

// notice is as in [pace.Rules].
func (s *Schedule) notice() time.Duration {
	const spotNotice = 30 * time.Second
	switch {
	case s.SpotURL != "":
		return min(s.grace(), spotNotice)
	case len(s.Signals) > 0 || s.Stop != nil:
		return s.grace()
	}
	return 0
}
