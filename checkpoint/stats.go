package checkpoint

import (
	"strings"
	"sync"
	"time"

	"github.com/cairnckpt/cairn/internal/base/wait"
	"github.com/cairnckpt/cairn/tier"
)

// Stats is how one rank's saves have fared since Join.
type Stats struct {
	Saves   int64 // that this rank has written
	Commits int64
	Skipped int64 // saves that were not local-only, and will never commit
	// Unsalvaged counts the last job's saves that Join found parts of and could not
	// commit, because they were incomplete or bad. It counts only those that were newer
	// than the latest checkpoint, pinned or milestones. A crash during a save leaves one.
	Unsalvaged int64
	// LastLoss says why the last skipped or unsalvaged save was lost. It also says so if
	// the last job did not close and no rank of this one has that job's spool.
	LastLoss string
	// DifferingReplicas lists the [Checkpoint.DifferingReplicas] of the last commit.
	DifferingReplicas string
	// Warnings has a line for each likely mistake in how the job is used, such as a field that
	// JSON does not keep, a value that was not restored, a misspelt metric, a SAS that expires soon,
	// or an account that bills for pruned checkpoints. Each is logged once.
	Warnings string

	LocalStep     int64 // of the last save written; meaningful once Saves > 0
	CommittedStep int64 // of the last save committed; meaningful once Commits > 0
	// ProtectedStep is that of the newest save that would survive the loss of any one node,
	// because it has committed or has its copies on peers. Protected says that there is one.
	ProtectedStep int64
	Protected     bool
	// Unprotected says why saves are not being copied, in a job that has asked for [Peers].
	// It is empty while they are.
	Unprotected string

	LastStall  time.Duration // the time spent in the last Save, and in WaitLocal after it
	TotalStall time.Duration
	// Lag is how long saves have been waiting without any commit, or zero.
	Lag          time.Duration
	Backlog      int // saves waiting to commit
	BacklogBytes int64

	SavedBytes      int64 // of state
	UploadedBytes   int64 // after compression, and without the chunks that the store had
	DownloadedBytes int64
	CopiedBytes     int64 // of other nodes' shards, into this rank's spool
	Retries         int64 // requests that the store repeated, for all its users

	// Err is what is failing now, if anything, such as a rank that seems dead. The job keeps trying.
	Err error
}

// Stats returns the current figures. It is cheap, and works after Close.
func (j *Job) Stats() Stats {
	current := j.session()
	l, salvaged := current.Stats(), current.Salvaged()
	s := Stats{
		Saves: l.Saves, Commits: l.Commits, Skipped: l.Skipped, LocalStep: l.LocalStep, CommittedStep: l.CommittedStep,
		Lag: l.Lag, Backlog: l.Backlog, BacklogBytes: l.BacklogBytes, Err: l.Err,
		SavedBytes: l.Bytes, UploadedBytes: j.node.up.Total(), DownloadedBytes: j.node.down.Total(), CopiedBytes: j.copied.Total(),
		ProtectedStep: l.ProtectedStep, Protected: l.Protected, Unprotected: l.Unprotected, Warnings: j.node.warnings.String(),
	}
	s.Unsalvaged, s.LastLoss, s.DifferingReplicas = int64(len(salvaged.Left)), l.LastLoss, l.DifferingReplicas
	if s.LastLoss == "" {
		s.LastLoss = strings.Join(salvaged.Losses(), "\n")
	}
	s.LastStall, s.TotalStall = j.stalls.read()
	if r, ok := j.cfg.Store.(tier.Retrier); ok {
		s.Retries = r.Retries()
	}
	return s
}

// reportProgress calls OnProgress whenever the figures have changed. Byte counts change all
// the time, so it looks at intervals.
func (j *Job) reportProgress() {
	var last Stats
	for lastFailing := false; wait.Sleep(j.life, 100*time.Millisecond) == nil; {
		now := j.Stats()
		figures, failing := now, now.Err != nil
		figures.Lag, figures.Err = now.Lag.Truncate(time.Second), nil
		if figures != last || failing != lastFailing {
			last, lastFailing = figures, failing
			j.cfg.OnProgress(now)
		}
	}
}

// stalls is the time that training has spent waiting for saves.
type stalls struct {
	mu          sync.Mutex
	last, total time.Duration
}

// add records the stall of a call to Save.
func (s *stalls) add(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last, s.total = d, s.total+d
}

// extend adds the time spent in WaitLocal to the last save's stall.
func (s *stalls) extend(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last, s.total = s.last+d, s.total+d
}

func (s *stalls) read() (last, total time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, s.total
}
