//go:build unix

package main

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/testkit/imdsfake"
)

// These tests submit jobs, so they do not run just because Slurm is installed.
var onSlurm = flag.Bool("slurm", false, "run the tests that need the cluster of scripts/rigs/slurm.sh")

func slurmCluster(t *testing.T) cluster {
	if !*onSlurm {
		t.Skip("scripts/rigs/slurm.sh runs this")
	}
	t.Parallel()
	return onDirectory(t)
}

// slurm runs one of Slurm's commands beside the trainer's binary.
func (c cluster) slurm(command ...string) (string, error) {
	cmd := exec.CommandContext(c.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = filepath.Dir(binary), append(os.Environ(), "STORE="+c.store, "CAIRN_PEER_ADDR=127.0.0.1")
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s", command, err, output)
	}
	return string(output), err
}

func (c cluster) mustSlurm(command ...string) string {
	c.Helper()
	output, err := c.slurm(command...)
	c.must(err)
	return output
}

func TestSlurmStepsOfOtherSizesResume(t *testing.T) {
	c := slurmCluster(t)
	for i, launch := range []struct {
		world int
		mpi   string
	}{{4, "none"}, {3, "pmi2"}, {7, "none"}} {
		srun := []string{"srun", "--nodes=2", fmt.Sprint("--ntasks=", launch.world), "--mpi=" + launch.mpi, binary}
		output := c.mustSlurm(append(srun, "-store", c.store, "-spool=/mnt/nvme/steps", fmt.Sprint("-steps=", 50*(i+1)))...)
		if from := c.agreed(began, launch.world, output); from != 50*i {
			t.Errorf("%+v resumed from step %d", launch, from)
		}
		c.checkDigests(output, launch.world, 50*(i+1))
	}
}

func TestSlurmTasksRefuseAnInheritedRank(t *testing.T) {
	c := slurmCluster(t)
	output, err := c.slurm("env", "RANK=0", "WORLD_SIZE=1", "srun", "--ntasks=3", binary, "-store", c.store)
	if err == nil || strings.Count(output, "CAIRN_RANK") != 3 || len(c.checkpoints()) > 0 {
		t.Errorf("got %v and:\n%s", err, output)
	}
}

// batch is a job of examples/launch/slurm.sh.
type batch struct {
	cluster
	id, log string
}

const batchWorld = 8

func (c cluster) submit(options []string, flags ...string) batch {
	c.Helper()
	script, err := filepath.Abs("../launch/slurm.sh")
	c.must(err)
	b := batch{cluster: c, log: filepath.Join(c.TempDir(), "log")}
	flags = append(flags, "-step-time=20ms", "-every=50", "-local-every=10")
	b.id = strings.TrimSpace(c.mustSlurm(slices.Concat([]string{"sbatch", "--parsable", "--output", b.log}, options, []string{script}, flags)...))
	c.Cleanup(b.end)
	return b
}

// end returns when no rank is left to write to the store.
func (b batch) end() {
	_ = exec.Command("scancel", b.id).Run() // It may have ended already.
	b.until("the job to end", func() bool {
		queued, err := exec.Command("squeue", "--noheader", "--jobs", b.id).Output()
		return err != nil || len(queued) == 0
	})
}

func (b batch) output() string {
	text, _ := os.ReadFile(b.log) // It does not exist until the job starts.
	return string(text)
}

func (b batch) until(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("waiting for %s:\n%s\n%s", what, b.mustSlurm("scontrol", "show", "job", b.id), b.output())
		}
	}
}

func (b batch) awaitState(state string, restarts int) {
	b.Helper()
	want := regexp.MustCompile(fmt.Sprintf(`(?s)JobState=%s .*Restarts=%d `, state, restarts))
	b.until(want.String(), func() bool { return want.MatchString(b.mustSlurm("scontrol", "show", "job", b.id)) })
}

// awaitTraining waits until the nth launch has made a save, and returns the step that it began at.
func (b batch) awaitTraining(n int) int {
	b.Helper()
	var output string
	b.until(fmt.Sprint("launch ", n), func() bool {
		output = b.output()
		starts := began.FindAllStringIndex(output, -1)
		return len(starts) == n*batchWorld && protected.MatchString(output[starts[len(starts)-1][0]:])
	})
	return steps(began, output)[n*batchWorld-1]
}

// restart waits until the job is back in the queue, and spares it the two minutes that Slurm keeps it there.
func (b batch) restart(restarts int) {
	b.Helper()
	b.awaitState("PENDING", restarts)
	time.Sleep(2 * time.Second) // The nodes refuse a job in the second in which they ended it.
	b.mustSlurm("scontrol", "update", "job="+b.id, "StartTime=now")
}

func TestSlurmRestartsAStoppedJobUntilItHasFinished(t *testing.T) {
	c, service := slurmCluster(t), new(imdsfake.Service)
	metadata := httptest.NewServer(service)
	defer metadata.Close()
	const last = 1000
	b := c.submit(nil, fmt.Sprint("-steps=", last), "-spot-url", metadata.URL)
	b.awaitTraining(1)
	for i, stop := range []func(){
		func() { c.mustSlurm("scancel", "--signal=TERM", b.id) },
		func() { service.Schedule(imdsfake.Event{Type: "Preempt", NotBefore: time.Now().Add(30 * time.Second)}) },
		func() { c.mustSlurm("scontrol", "requeue", b.id) }, // as preemption does
	} {
		stop()
		b.awaitState("PENDING", i+1)
		service.Schedule()
		stoppedAt := highest(steps(ended, b.output()))
		b.restart(i + 1)
		if from := b.awaitTraining(i + 2); from != stoppedAt {
			t.Fatalf("stop %d was at step %d, and the job resumed from %d:\n%s", i, stoppedAt, from, b.output())
		}
	}
	b.awaitState("COMPLETED", 3)
	output := b.output()
	c.checkDigests(output[strings.LastIndex(output, "resumed from"):], batchWorld, last)
}

func TestSlurmRequeuesAJobAtItsTimeLimitButNotACancelledOne(t *testing.T) {
	b := slurmCluster(t).submit([]string{"--time=2", "--signal=TERM@110"})
	b.awaitState("PENDING", 1)
	stoppedAt := highest(steps(ended, b.output()))
	b.mustSlurm("scontrol", "update", "job="+b.id, "TimeLimit=60")
	b.restart(1)
	if from := b.awaitTraining(2); from != stoppedAt || from == 0 {
		t.Errorf("it stopped at step %d, and resumed from %d", stoppedAt, from)
	}
	b.mustSlurm("scancel", b.id)
	b.awaitState("CANCELLED", 1)
}

func TestSlurmRequeuesACrashUnlessItCameAtTheStart(t *testing.T) {
	c := slurmCluster(t)
	c.submit(nil, "-mistyped").awaitState("FAILED", 0)

	b := c.submit([]string{"--export=ALL,REQUEUE_AFTER=0"})
	b.awaitTraining(1)
	saved := highest(steps(protected, b.output()))
	b.mustSlurm("scancel", "--signal=KILL", b.id+".0")
	b.restart(1)
	if from := b.awaitTraining(2); from < saved {
		t.Errorf("it resumed from step %d, but had saved step %d", from, saved)
	}
}
