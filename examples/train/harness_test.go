//go:build unix

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/model"
	"github.com/cairnckpt/cairn/examples/internal/procs"
	"github.com/cairnckpt/cairn/internal/testkit/azurite"
	"github.com/cairnckpt/cairn/internal/testkit/s3server"
	"github.com/cairnckpt/cairn/tier/open"
)

// binary is this program, built once and without the race detector, which would
// make each of hundreds of launches slow.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "cairn-train-")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "train")
	output, err := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-o", binary, ".").CombinedOutput()
	if err == nil {
		m.Run()
	}
	_ = os.RemoveAll(dir)
	if err != nil {
		log.Fatalf("go build: %v\n%s", err, output)
	}
}

// The lines that a rank prints. Each captures a step.
var (
	began     = regexp.MustCompile(`(?m)^(?:fresh run|resumed from step (\d+))$`)
	committed = regexp.MustCompile(`(?m)^rank \d+ step (\d+) committed$`)
	protected = regexp.MustCompile(`(?m)^rank \d+ step (\d+) protected$`)
	ended     = regexp.MustCompile(`(?m)^rank \d+ step (\d+) digest [0-9a-f]+$`)
)

// steps returns the step in each matching line. A fresh run's is 0.
func steps(line *regexp.Regexp, output string) []int {
	var all []int
	for _, match := range line.FindAllStringSubmatch(output, -1) {
		step, _ := strconv.Atoi(match[1])
		all = append(all, step)
	}
	return all
}

func highest(steps []int) int { return slices.Max(append(steps, 0)) }

// cluster is a store, and a spool for each rank.
type cluster struct {
	*testing.T
	store, disks string
}

func onDirectory(t *testing.T) cluster { return cluster{t, t.TempDir(), t.TempDir()} }

func onEachStore(t *testing.T, test func(cluster)) {
	t.Run("directory", func(t *testing.T) { test(onDirectory(t)) })
	t.Run("azurite", func(t *testing.T) { test(cluster{t, azurite.Start(t).URL(t), t.TempDir()}) })
	t.Run("s3", func(t *testing.T) {
		server := s3server.Start(t)
		server.Isolate(t)
		test(cluster{t, "s3://" + server.Bucket(t) + "/run", t.TempDir()})
	})
}

func (c cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c cluster) spool(rank int) string { return filepath.Join(c.disks, fmt.Sprint("node-", rank)) }

func (c cluster) loseSpools() { c.must(os.RemoveAll(c.disks)) }

// args is a rank's command line. Later flags override earlier ones.
func (c cluster) args(rank int, flags ...string) []string {
	return append([]string{"-store", c.store, "-spool", c.spool(rank), "-peer-addr=127.0.0.1", "-timeout=30s"}, flags...)
}

func (c cluster) launch(world int, flags ...string) procs.Job {
	c.Helper()
	job, err := procs.Launch(world, func(rank int) *exec.Cmd {
		cmd := exec.Command(binary, c.args(rank, flags...)...)
		cmd.Env = append(os.Environ(), fmt.Sprint("CAIRN_NODE=node-", rank))
		return cmd
	})
	c.must(err)
	c.Cleanup(job.Kill)
	return job
}

// finish runs a job to its end, and returns what it printed.
func (c cluster) finish(world int, flags ...string) string {
	c.Helper()
	job := c.launch(world, flags...)
	c.must(job.Wait())
	return job.Output()
}

// await waits until each process has printed a line.
func (c cluster) await(line *regexp.Regexp, processes ...*procs.Process) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 2*time.Minute)
	defer cancel()
	for _, p := range processes {
		c.must(p.Await(ctx, line))
	}
}

// agreed returns the step in a line that every rank must have printed alike.
func (c cluster) agreed(line *regexp.Regexp, world int, output string) int {
	c.Helper()
	all := steps(line, output)
	if len(all) != world || slices.Min(all) != slices.Max(all) {
		c.Fatalf("want %d ranks to print one step in %q, got %v:\n%s", world, line, all, output)
	}
	return all[0]
}

// checkDigests compares a job's last lines with training that never saved or stopped.
func (c cluster) checkDigests(output string, world, step int) {
	c.Helper()
	var want []string
	for rank := range world {
		m := model.New(rank, world)
		for s := range int64(step) {
			m.Train(s + 1)
		}
		want = append(want, fmt.Sprintf("rank %d step %d digest %s", rank, step, m.Digest()))
	}
	got := ended.FindAllString(output, -1)
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		c.Fatalf("digests (-want +got):\n%s\n%s", diff, output)
	}
}

func (c cluster) openRun() *checkpoint.Run {
	c.Helper()
	store, err := open.URL(c.Context(), c.store)
	c.must(err)
	c.Cleanup(func() { c.must(store.Close()) })
	run, err := checkpoint.OpenRun(c.Context(), store, checkpoint.RunOptions{ReadOnly: true})
	c.must(err)
	return run
}

// checkpoints returns the steps that the store lists.
func (c cluster) checkpoints() (steps []int) {
	c.Helper()
	list, err := c.openRun().List(c.Context())
	c.must(err)
	for _, ckpt := range list {
		steps = append(steps, int(ckpt.Step))
	}
	return steps
}
