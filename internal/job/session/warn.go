package session

import (
	"fmt"

	"github.com/cairnckpt/cairn/internal/run/upkeep"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// warnOfCommits tells of what is wrong with the checkpoints that have committed so far.
func (s *Session) warnOfCommits() {
	s.warnOfMetrics()
	if latest := s.drainer.Catalog().Latest(); latest != nil && latest.History == s.currentHistory() {
		s.warnOfNaN(latest)
	}
}

// warnOfNaN tells of the first checkpoint with NaN that the session meets. The next will have some too.
func (s *Session) warnOfNaN(row *catalog.Row) {
	if row.NaNCount == 0 {
		return
	}
	told := s.toldOfNaN.Swap(true)
	if !told {
		s.cfg.Warn(fmt.Sprintf("checkpoint %s (step %d) has NaN in %q; if training has diverged, see `cairn rollback STORE --no-nan`",
			row.ID, row.Step, row.NaN[:min(len(row.NaN), 3)]))
	}
}

// warnOfMetrics has rank 0 tell of a Best rule whose metric no checkpoint has. It waits for a few commits,
// since an evaluator may be about to score them. By default the rule keeps as many unscored.
func (s *Session) warnOfMetrics() {
	const patience = 3
	if len(s.cfg.Policy.Best) == 0 || s.cfg.Rank != 0 {
		return
	}
	if rows := s.drainer.Catalog().Rows; len(rows) >= patience || s.Stats().Commits >= patience {
		for _, warning := range upkeep.UnknownMetrics(s.cfg.Policy, rows) {
			s.cfg.Warn(warning)
		}
	}
}

// warnOfUnstoredWork tells of training that a clean Close leaves out of the store.
func (s *Session) warnOfUnstoredWork() {
	const advice = "if training has ended, set Schedule.LastStep, or save the last step without LocalOnly"
	last, stats := s.latestWrite(), s.Stats()
	if last != nil && last.localOnly && (stats.Commits == 0 || stats.CommittedStep != last.header.Step) {
		s.cfg.Warn(fmt.Sprintf("the save of step %d is only in the spool, and is lost with the disks unless `cairn drain` or the next job uploads it; %s",
			last.header.Step, advice))
	}
	if step, trained := s.pacer.Trained(); trained && s.pacer.WhyStopped() == "" && (last == nil || step > last.header.Step) {
		s.cfg.Warn(fmt.Sprintf("the job closed after step %d, which was not saved; %s", step, advice))
	}
}
