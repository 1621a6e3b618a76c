//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/examples/internal/procs"
	"github.com/cairnckpt/cairn/internal/testkit/installed"
)

var workerPID = regexp.MustCompile(`(?m)^pid (\d+)$`)

// under starts four ranks through a launcher. Each prints its process id first.
func (c cluster) under(launcher []string, flags ...string) *procs.Process {
	c.Helper()
	script := filepath.Join(c.TempDir(), "worker.sh") // in an argument, torchrun would expand $$
	c.must(os.WriteFile(script, []byte(`echo pid $$; exec "$@"`), 0o600))
	args := slices.Concat(launcher[1:], []string{"sh", script, binary}, c.args(0, flags...))
	cmd := exec.CommandContext(c.Context(), launcher[0], args...)
	cmd.Env = append(cmd.Environ(), "OMP_NUM_THREADS=1")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it ends its workers
	cmd.WaitDelay = 45 * time.Second
	p, err := procs.Start(cmd)
	c.must(err)
	c.Cleanup(func() { _ = p.Wait() })
	return p
}

// workers waits for a commit, and returns the launcher's four processes.
func (c cluster) workers(launcher *procs.Process) (pids []int) {
	c.Helper()
	c.await(regexp.MustCompile(`(?s)(committed.*){4}`), launcher)
	for _, match := range workerPID.FindAllStringSubmatch(launcher.Output(), -1) {
		pid, err := strconv.Atoi(match[1])
		c.must(err)
		pids = append(pids, pid)
	}
	if len(pids) != 4 {
		c.Fatalf("want four workers:\n%s", launcher.Output())
	}
	return pids
}

func TestUnderMpirun(t *testing.T) {
	installed.Program(t, "mpirun", "Open MPI")
	mpirun := []string{
		"mpirun", "-n", "4", "--host", "localhost:4", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
		"--mca", "oob_tcp_if_include", "127.0.0.0/8",
	}
	onEachStore(t, func(c cluster) {
		first := c.under(mpirun, "-steps=2000", "-every=10", "-step-time=10ms")
		for _, pid := range c.workers(first) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // mpirun may have ended it already
		}
		if first.Wait() == nil {
			c.Fatalf("the job was not killed:\n%s", first.Output())
		}
		c.loseSpools()

		second := c.under(mpirun, "-steps=2000", "-every=500")
		c.must(second.Wait())
		if from, reported := c.agreed(began, 4, second.Output()), highest(steps(committed, first.Output())); from < reported {
			c.Errorf("resumed from step %d, but step %d had committed", from, reported)
		}
		c.checkDigests(second.Output(), 4, 2000)
	})
}

func TestTorchrunRestartsTheJob(t *testing.T) {
	installed.Program(t, "torchrun", "PyTorch")
	for name, signal := range map[string]syscall.Signal{"after a crash": syscall.SIGKILL, "after a stop": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			c := onDirectory(t)
			torchrun := c.under([]string{
				"torchrun", "--no-python", "--nnodes=1", "--nproc-per-node=4", "--max-restarts=1",
				"--rdzv-backend=static", "--master-addr=127.0.0.1", "--local-addr=127.0.0.1", fmt.Sprint("--master-port=", closedPort(c)),
			}, "-steps=300", "-every=10", "-step-time=10ms", "-timeout=3s", "-stop-status=75")
			victim := c.workers(torchrun)[2]
			reported := highest(steps(committed, torchrun.Output()))
			c.must(syscall.Kill(victim, signal))
			c.must(torchrun.Wait())

			output := torchrun.Output()
			workers := workerPID.FindAllStringIndex(output, -1)
			if len(workers) != 8 {
				t.Fatalf("want four workers started twice:\n%s", output)
			}
			restarted := output[workers[4][0]:]
			if from := c.agreed(began, 4, restarted); from < reported {
				t.Errorf("resumed from step %d, but step %d had committed", from, reported)
			}
			c.checkDigests(restarted, 4, 300)
		})
	}
}
