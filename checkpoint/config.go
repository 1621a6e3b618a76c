package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/base/limit"
	"github.com/cairnckpt/cairn/internal/job/launch"
	"github.com/cairnckpt/cairn/retention"
	"github.com/cairnckpt/cairn/tier"
)

// Config sets up one rank of a job. Only Store is required. All ranks give the
// same Store, RunName, RefuseLive, Keep, Schedule, SpoolSaves and StrictRestore.
type Config struct {
	// Store is where checkpoints live. It holds one run.
	Store tier.Store
	// RunName, if it is set, names the run. Join then gives [ErrOtherRun] for a store whose run
	// has another name, and disturbs nothing. A run without a name takes the first that it is given.
	RunName string
	// RefuseLive makes Join give [ErrBusy] if the run's last job is still alive, and disturb
	// nothing. If that job has crashed, it takes Join up to 75 seconds from the crash to be sure,
	// which count towards Timeout. So set it for launches by hand, and not for restarts.
	RefuseLive bool

	// Spool is a directory on a fast local disk, which any number of ranks and
	// runs may share. Without one, Save writes straight to the store.
	Spool string
	// SpoolSaves is how many of its saves a rank may have in the spool: at
	// least 3, and by default 4. With Peers, both numbers are higher
	// by 2. When the store falls further behind, waiting saves are skipped, the
	// same ones on every rank.
	SpoolSaves int
	// BlockWhenFull makes Save wait, for up to DrainTimeout, when the spool is full
	// of saves that may not be skipped. By default Save then gives [ErrSpoolFull].
	BlockWhenFull bool
	// SharedSpool leaves the permissions of spool files to the umask. By
	// default they are private to the user.
	SharedSpool bool

	// FastResume lets the job train on from the last job's newest whole save before that has
	// been uploaded. Join returns at once, Restore loads the save from where it lies, and it
	// commits in the background. Most jobs should set it. It is off by default only because a
	// program may rely on that save having committed when Join returns. Rank 0's setting counts.
	FastResume bool
	// Peers keeps copies of each save on other nodes, so that it survives a lost node before it commits.
	Peers Peers

	// Keep says which checkpoints to keep. The zero policy keeps them all. It
	// is applied after each commit, and stored for `cairn prune`. [Job.Due] asks
	// for a save at each multiple of its EverySteps, which gives way to a full spool
	// unless the Schedule asks for it too.
	Keep retention.Policy
	// KeepUnloaded is how long a checkpoint stays, pinned as "unloaded", after a restore that
	// left some of its values out. The default is 7 days, and a negative time pins nothing.
	KeepUnloaded time.Duration
	// StrictRestore makes such a restore fail with [shard.ErrMismatch].
	StrictRestore bool
	// Schedule says when [Job.Due] asks for a save or a stop.
	Schedule Schedule
	// CheckReplicas makes every rank checksum its copy of each replicated
	// value. A save in which copies differ is then refused. Without it, copies of
	// tensors are only sampled, and a save in which they differ commits with
	// their names in [Checkpoint.DifferingReplicas].
	CheckReplicas bool
	// CheckBorrowed makes a [ModeBorrow] save fail, naming the tensor, if that changes before it
	// has been written. The call then stalls for as long as it takes to checksum the state.
	CheckBorrowed bool

	// Rank and World place this process in the job. If World is zero they come
	// from the launcher: torchrun, Open MPI, PMI, Slurm, a Kubernetes Indexed Job, JobSet,
	// Kubeflow, Volcano, or CAIRN_RANK and CAIRN_WORLD_SIZE. With none, it is the only rank.
	Rank, World int
	// LaunchID is equal on all ranks of one launch, and differs between
	// launches. If World is zero it comes from the launcher too, or from
	// CAIRN_LAUNCH_ID. Without one, two launches of one size that start at the
	// same moment cannot be told apart, and may swap ranks.
	LaunchID string

	// Timeout is how long a rank waits for the others in Join, Restore and Due.
	// In Restore it counts only time in which no rank moves any bytes. The default
	// is 5 minutes. However long it is, a wait for a rank that has died ends within
	// two minutes.
	Timeout time.Duration
	// DrainTimeout is how long Close waits for the last save to commit, and how
	// long a salvage, or Restore's wait for the job's own saves, may go without any
	// rank moving any bytes.
	// The default is 15 minutes.
	DrainTimeout time.Duration
	// CommitTimeout is how long saves may go without any commit before Save and
	// Wait give [ErrStalled]. The default is 30 minutes; a negative one is for
	// ever. A cause that will not pass, such as an expired credential, is
	// reported after a minute, and Close then no longer waits for it to be mended.
	CommitTimeout time.Duration

	// Transfer tunes uploads and downloads.
	Transfer Transfer
	// Logger is told of commits, skipped saves, retries and damage. By default
	// nothing is logged.
	Logger *slog.Logger
	// OnProgress is called from one background goroutine when the [Stats] have
	// changed, at most ten times a second, and once more as the job closes.
	OnProgress func(Stats)

	seams seams
}

func (c Config) withDefaults() (Config, error) {
	getenv := os.Getenv
	if c.seams.fake != nil {
		getenv = c.seams.fake.Getenv
	}
	if c.World == 0 && c.Rank == 0 {
		id, err := launch.Detect(getenv)
		if err != nil {
			return c, err
		}
		c.Rank, c.World, c.LaunchID = id.Rank, id.World, cmp.Or(c.LaunchID, id.ID)
	}
	var err error
	c.Peers, err = c.Peers.withDefaults(c.Spool != "", getenv)
	if err != nil {
		return c, err
	}
	if c.Peers.Copies > 0 {
		c.SpoolSaves = cmp.Or(c.SpoolSaves, 6)
	}
	c.SpoolSaves = cmp.Or(c.SpoolSaves, 4)
	c.Timeout = cmp.Or(c.Timeout, 5*time.Minute)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 15*time.Minute)
	c.CommitTimeout = cmp.Or(c.CommitTimeout, 30*time.Minute)
	c.KeepUnloaded = cmp.Or(c.KeepUnloaded, 7*24*time.Hour)
	// These are compared after a trip through JSON, which would change invalid UTF-8.
	c.LaunchID, c.RunName = strings.ToValidUTF8(c.LaunchID, "?"), strings.ToValidUTF8(c.RunName, "?")
	switch {
	case c.Rank < 0 || c.Rank >= c.World || c.World > limit.Ranks:
		return c, fmt.Errorf("rank %d of %d is out of range: a job has 1 to %d ranks, counted from 0", c.Rank, c.World, limit.Ranks)
	case c.SpoolSaves < 5 && c.Peers.Copies > 0:
		return c, errors.New("SpoolSaves must be at least 5 with Peers: one in flight, one protected, one being copied, the newest, and one being written")
	case c.SpoolSaves < 3:
		return c, errors.New("SpoolSaves must be at least 3: one in flight, the newest, and one being written")
	case c.Timeout < 0 || c.DrainTimeout < 0:
		return c, errors.New("the Timeout and the DrainTimeout cannot be negative")
	}
	return c, errors.Join(c.Keep.Validate(), c.Schedule.validate(c.Spool != ""))
}
