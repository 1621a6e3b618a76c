package drain

import (
	"errors"
	"fmt"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// task is something that can be in trouble on its own.
type task int

const (
	saving task = iota
	uploading
	committing
	following
	exchanging
	peers
	tasks
)

func (t task) String() string {
	return [...]string{"save", "upload", "commit", "read the catalog", "exchange notes with the other ranks", "commit with every rank"}[t]
}

type trouble struct {
	err   error
	since time.Time
}

func (l *Ledger) setTrouble(t task, err error) {
	was := l.troubles[t]
	if err == nil {
		l.troubles[t] = trouble{}
		return
	}
	if was.err == nil {
		was.since = time.Now()
		l.log.Warn("failed to "+t.String(), "error", err)
	}
	l.troubles[t] = trouble{fmt.Errorf("%s: %w", t, err), was.since}
}

func (l *Ledger) trouble() error {
	var errs []error
	for _, t := range l.troubles {
		errs = append(errs, t.err)
	}
	return errors.Join(errs...)
}

// obstacles is trouble without what is about one save alone. That holds up no other
// save, and must not be taken for another's fate.
func (l *Ledger) obstacles() error {
	var errs []error
	for _, t := range l.troubles {
		if fault.Classify(t.err) != fault.BadSave {
			errs = append(errs, t.err)
		}
	}
	return errors.Join(errs...)
}

// stalled fails when a save has waited longer than patience for any commit.
// Trouble that only a person can mend is reported much sooner.
func (l *Ledger) stalled(patience time.Duration) error {
	if patience < 0 || l.waiting.IsZero() {
		return nil
	}
	late := time.Since(l.waiting) > patience
	for _, t := range l.troubles[uploading:] {
		late = late || fault.Persistent(t.err) && fault.Classify(t.err) != fault.BadSave && time.Since(t.since) > time.Minute
	}
	if !late {
		return nil
	}
	return fmt.Errorf("%w: no commit for %s; `cairn status STORE` shows which ranks are behind",
		fault.ErrStalled, time.Since(l.waiting).Round(time.Second))
}

// News returns what has gone wrong in the background that a trainer should hear
// of: a refusal, once, or a stall.
func (l *Ledger) News(patience time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.cat.Refusal; r != l.refusal && l.fatal == nil {
		l.refusal = r
		return refusalError(r)
	}
	if err := l.stalled(patience); err != nil {
		l.toldOfStall = true
		return errors.Join(err, l.obstacles())
	}
	return nil
}

func refusalError(r catalog.Refusal) error {
	cause := fault.ToRemote(errors.Join(fault.ErrRefused, fault.ErrAbandoned))
	cause.Text = r.Reason
	return fmt.Errorf("save %s: %w", r.ID, cause)
}

// Stats is how a rank's saves have fared.
type Stats struct {
	Saves, Commits, Skipped  int64
	LocalStep, CommittedStep int64
	Bytes                    int64
	Backlog                  int
	BacklogBytes             int64
	Lag                      time.Duration
	LastLoss                 string
	DifferingReplicas        string
	Trouble                  error
}

// Stats returns the figures as they are now.
func (l *Ledger) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.stats
	for _, e := range l.open {
		if e.state == held && !e.LocalOnly {
			s.Backlog, s.BacklogBytes = s.Backlog+1, s.BacklogBytes+e.size
		}
	}
	if !l.waiting.IsZero() {
		s.Lag = time.Since(l.waiting)
	}
	s.Trouble = errors.Join(l.fatal, l.trouble())
	return s
}
