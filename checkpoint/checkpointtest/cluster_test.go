package checkpointtest_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/checkpoint/checkpointtest"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/tiertest"
)

func TestTheStoreConforms(t *testing.T) {
	tiertest.Run(t, func(*testing.T) tier.Store { return checkpointtest.NewStore() })
}

// launch trains for a second a step up to step 100, and returns the step from which rank 0 resumed.
// The trainer takes only the store and the spool from the cluster.
func launch(t *testing.T, c *checkpointtest.Cluster, copies int) (resumed int64, err error) {
	err = c.Run(t.Context(), 3, func(ctx context.Context, given checkpoint.Config) error {
		cfg := checkpoint.Config{Store: given.Store, Spool: given.Spool, FastResume: true, Peers: checkpoint.Peers{Copies: copies}}
		cfg.Schedule = checkpoint.Schedule{EverySteps: 10, LastStep: 100, Signals: []os.Signal{syscall.SIGTERM}, SpotURL: "http://127.0.0.1:1"}
		var own struct {
			Sum int64 `cairn:",per-rank"`
		}
		first := true
		return checkpoint.Train(ctx, cfg, func() shard.State { return shard.Of(&own) }, func(_ context.Context, step int64) error {
			if first && given.Rank == 0 {
				resumed = step - 1
			}
			if own.Sum != (step-1)*int64(given.Rank+1) {
				t.Errorf("before step %d, rank %d has %d", step, given.Rank, own.Sum)
			}
			first, own.Sum = false, own.Sum+int64(given.Rank+1)
			time.Sleep(time.Second)
			return nil
		})
	})
	return resumed, err
}

func TestWhatEachFailureCosts(t *testing.T) {
	for name, c := range map[string]struct {
		copies int
		fail   func(*checkpointtest.Cluster)
		want   int64
	}{
		"a crash keeps the disks":        {0, (*checkpointtest.Cluster).Crash, 30},
		"a lost node loses its disk":     {0, func(c *checkpointtest.Cluster) { c.LoseNode(1) }, 10},
		"a peer has the lost node's":     {1, func(c *checkpointtest.Cluster) { c.LoseNode(1) }, 30},
		"an uncaught signal is a crash":  {0, func(c *checkpointtest.Cluster) { c.Signal(2, syscall.SIGINT) }, 30},
		"a peer's copy goes with a node": {1, func(c *checkpointtest.Cluster) { c.LoseNode(0); c.LoseNode(1); c.LoseNode(2) }, 10},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var cluster checkpointtest.Cluster
				go func() {
					time.Sleep(15 * time.Second)
					release := cluster.HoldUploads()
					time.Sleep(20 * time.Second)
					c.fail(&cluster)
					release()
				}()
				if _, err := launch(t, &cluster, c.copies); !errors.Is(err, checkpointtest.ErrCrashed) {
					t.Fatal(err)
				}
				time.Sleep(time.Minute)
				if got, err := launch(t, &cluster, c.copies); err != nil || got != c.want {
					t.Errorf("resumed from step %d with %v, want step %d", got, err, c.want)
				}
			})
		})
	}
}

func TestACaughtSignalStopsEveryRank(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cluster checkpointtest.Cluster
		time.AfterFunc(13*time.Second, func() { cluster.Signal(1, syscall.SIGTERM) })
		if _, err := launch(t, &cluster, 0); !errors.Is(err, checkpoint.ErrStopped) || strings.Count(err.Error(), "(signal)") != 3 {
			t.Fatal(err)
		}
		if got, err := launch(t, &cluster, 0); err != nil || got < 13 || got > 15 {
			t.Errorf("resumed from step %d with %v", got, err)
		}
	})
}

func TestACrashEndsACloseThatIsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cluster checkpointtest.Cluster
		time.AfterFunc(95*time.Second, func() {
			release := cluster.HoldUploads()
			defer release()
			time.Sleep(time.Minute)
			cluster.Crash()
		})
		if _, err := launch(t, &cluster, 1); !errors.Is(err, checkpointtest.ErrCrashed) {
			t.Error(err)
		}
		time.Sleep(time.Minute)
	})
}

func TestAStoreThatIsWrappedStaysOnTheCluster(t *testing.T) {
	var cluster checkpointtest.Cluster
	spool := filepath.Join(t.TempDir(), "spool")
	err := cluster.Run(t.Context(), 1, func(ctx context.Context, cfg checkpoint.Config) error {
		_, err := checkpoint.Join(ctx, checkpoint.Config{Store: struct{ tier.Store }{cfg.Store}, Spool: spool})
		return err
	})
	if _, statErr := os.Stat(spool); err != nil || statErr == nil {
		t.Errorf("got %v, or the spool is on the real disk", err)
	}
}

func TestARankThatFailsEndsTheLaunchAndLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cluster checkpointtest.Cluster
		bug := errors.New("a bug")
		err := cluster.Run(t.Context(), 2, func(ctx context.Context, cfg checkpoint.Config) error {
			if _, err := checkpoint.Join(ctx, cfg); err != nil || cfg.Rank == 1 {
				return errors.Join(err, bug)
			}
			<-ctx.Done()
			return nil
		})
		if !errors.Is(err, bug) || !strings.HasPrefix(err.Error(), "rank 1: ") {
			t.Error(err)
		}
	})
}
