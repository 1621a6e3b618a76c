package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/cairnckpt/cairn/internal/base/fault"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// reporting is the part of the ledger that keeps what the caller should hear of.
type reporting struct {
	errors       [tasks]taskError
	waitingSince time.Time       // since when saves have waited without any commit
	toldOfStall  bool            // The caller has had ErrStalled since the last commit.
	refusal      catalog.Refusal // the last that the caller has been told of
	stats        Stats
	records      []slog.Record
}

// Task is a part of a rank's work that can fail while the rest goes on.
type Task int

// The tasks. The ledger records the errors of the unexported ones by itself.
const (
	saving Task = iota
	uploading
	salvaging
	Committing
	Following
	Exchanging
	awaitingRanks
	tasks
)

func (t Task) String() string {
	return [...]string{"save", "upload", "commit the last job's save", "commit", "read the catalog", "exchange notes with the other ranks", "commit with every rank"}[t]
}

type taskError struct {
	err   error
	since time.Time // when the task began to fail
}

// SetError records how the last try at a task ended. Only the first failure in a row is logged.
func (l *Ledger) SetError(t Task, err error) {
	if err == nil {
		l.errors[t] = taskError{}
		return
	}
	if l.errors[t].err == nil {
		l.errors[t].since = l.now
		l.log(slog.LevelWarn, "failed to "+t.String(), "error", err)
	}
	l.errors[t].err = fmt.Errorf("%s: %w", t, err)
}

// Failing reports whether the last try at a task failed.
func (l *Ledger) Failing(t Task) bool { return l.errors[t].err != nil }

// Obstacles returns what is keeping saves from committing. It leaves out errors that are
// about one save alone, which must not be taken for the fate of another.
func (l *Ledger) Obstacles() error {
	var errs []error
	for _, t := range l.errors {
		if fault.Classify(t.err) != fault.BadSave {
			errs = append(errs, t.err)
		}
	}
	return errors.Join(errs...)
}

// lateAt is when the waiting saves will have had no commit for the whole CommitTimeout.
func (l *Ledger) lateAt() time.Time {
	if l.cfg.CommitTimeout < 0 || l.waitingSince.IsZero() {
		return time.Time{}
	}
	return l.waitingSince.Add(l.cfg.CommitTimeout)
}

// blockedAt is when an error that will not pass by itself has held up saves for too long.
func (l *Ledger) blockedAt() time.Time {
	var at time.Time
	if l.lateAt().IsZero() {
		return at
	}
	for _, t := range l.errors[uploading:] {
		limit := t.since.Add(blockedLimit)
		if fault.Persistent(t.err) && fault.Classify(t.err) != fault.BadSave && (at.IsZero() || limit.Before(at)) {
			at = limit
		}
	}
	return at
}

// checkStall fails when saves have waited too long for any commit.
func (l *Ledger) checkStall() error {
	if !l.reached(l.lateAt()) && !l.reached(l.blockedAt()) {
		return nil
	}
	return fmt.Errorf("%w: no commit for %s; `cairn status STORE` shows which ranks are behind",
		fault.ErrStalled, l.now.Sub(l.waitingSince).Round(time.Second))
}

// TakeError returns what has gone wrong in the background, for Save to report: a refusal,
// which it returns only once, or a stall.
func (l *Ledger) TakeError() error {
	if l.cat.Refusal != l.refusal && l.fatal == nil {
		l.refusal = l.cat.Refusal
		return refusalError(l.refusal)
	}
	if err := l.checkStall(); err != nil {
		l.toldOfStall = true
		return errors.Join(err, l.Obstacles())
	}
	return nil
}

// NoteTold records that the caller has been told an outcome, so that the next Save does
// not report the same refusal again.
func (l *Ledger) NoteTold(o Outcome) {
	if errors.Is(o.Err, fault.ErrStalled) {
		l.toldOfStall = true
	}
	if l.cat.Refusal.ID == o.ID && errors.Is(o.Err, fault.ErrRefused) {
		l.refusal = l.cat.Refusal
	}
}

func refusalError(r catalog.Refusal) error {
	cause := fault.ToRemote(errors.Join(fault.ErrRefused, fault.ErrAbandoned))
	cause.Text = r.Reason
	return fmt.Errorf("save %s: %w", r.ID, cause)
}

func (l *Ledger) log(level slog.Level, message string, args ...any) {
	var caller [1]uintptr
	runtime.Callers(2, caller[:])
	record := slog.NewRecord(l.now, level, message, caller[0])
	record.Add(args...)
	l.records = append(l.records, record)
}

// TakeLog returns what is to be logged since it was last called.
func (l *Ledger) TakeLog() []slog.Record {
	records := l.records
	l.records = nil
	return records
}

// Stats is how a rank's saves have fared. checkpoint.Stats describes the fields.
type Stats struct {
	Saves, Commits, Skipped  int64
	LocalStep, CommittedStep int64
	Protected                bool
	ProtectedStep            int64
	Unprotected              string
	Bytes                    int64
	Backlog                  int
	BacklogBytes             int64
	Lag                      time.Duration
	LastLoss                 string
	DifferingReplicas        string
	Err                      error
}

// Stats returns the figures as they are now.
func (l *Ledger) Stats() Stats {
	s := l.stats
	_, s.ProtectedStep, s.Protected = l.protected()
	s.Unprotected = l.protection.Trouble
	for _, e := range l.open {
		if e.state == held && !e.LocalOnly {
			s.Backlog++
			s.BacklogBytes += e.size
		}
	}
	if !l.waitingSince.IsZero() {
		s.Lag = l.now.Sub(l.waitingSince)
	}
	errs := []error{l.fatal}
	for _, t := range l.errors {
		errs = append(errs, t.err)
	}
	s.Err = errors.Join(errs...)
	return s
}

// After adds the figures of the same job from before a rollback.
func (s Stats) After(earlier Stats) Stats {
	if s.Saves == 0 {
		s.LocalStep = earlier.LocalStep
	}
	if s.Commits == 0 {
		s.CommittedStep = earlier.CommittedStep
	}
	s.Saves += earlier.Saves
	s.Commits += earlier.Commits
	s.Skipped += earlier.Skipped + int64(earlier.Backlog)
	s.Bytes += earlier.Bytes
	s.LastLoss = cmp.Or(s.LastLoss, earlier.LastLoss)
	return s
}
