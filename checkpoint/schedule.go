package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/cairnckpt/cairn/internal/job/pace"
)

// Schedule says when [Job.Due] asks for a save or a stop. Any trigger suffices.
type Schedule struct {
	// EverySteps saves at each multiple of it.
	EverySteps int64
	// LocalEverySteps makes a local-only save at each multiple of it.
	LocalEverySteps int64
	// Every saves about this often. On several ranks it is turned into a number
	// of steps, which they agree on anew when it is off by a fifth.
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
	// even if the training loop is stuck. If a whole rank is, the others upload
	// all that they hold. Once the time is up, a call that is still waiting for
	// other ranks to join or to agree gives [ErrTimeout].
	Grace time.Duration
	// SpotURL, if set, stops the job when the metadata service at that address
	// gives notice that this machine is to be evicted. Use [AzureMetadataURL].
	SpotURL string
}

// AzureMetadataURL is the [Schedule.SpotURL] of an Azure virtual machine.
const AzureMetadataURL = "http://169.254.169.254"

// Due is what to do after a step.
type Due struct {
	Save      bool
	LocalOnly bool // pass it to [SaveOptions]
	Stop      bool // save if Save is set, then Close and exit
}

// Due says whether to save and whether to stop. Call it after every step, on
// every rank: all get the same answer for the same step.
//
// It does not use the store. It waits only while the ranks are agreeing on a
// stop, or if the store fails in the seconds that they take to agree on a new
// cadence. After an error, call it again with the same step.
func (j *Job) Due(ctx context.Context, step int64) (Due, error) {
	if j.life.Err() != nil {
		return Due{}, ErrClosed
	}
	if err := j.ledger.Err(); errors.Is(err, ErrFenced) {
		return Due{}, err
	}
	if answer, ok := j.pacer.TryDue(step); ok {
		return Due(answer), nil
	}
	ctx, done := j.collective(ctx)
	defer done()
	answer, err := j.pacer.Due(ctx, step, j.cfg.Timeout)
	return Due(answer), err
}

func (s *Schedule) validate(hasSpool bool) error {
	if s.EverySteps < 0 || s.LocalEverySteps < 0 || s.Every < 0 || s.MTBF < 0 || s.Grace < 0 {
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

func (s *Schedule) rules() pace.Rules {
	return pace.Rules{
		EverySteps: s.EverySteps, LocalEverySteps: s.LocalEverySteps, Every: s.Every, MTBF: s.MTBF,
		Stoppable: len(s.Signals) > 0 || s.Stop != nil || s.SpotURL != "",
	}
}
