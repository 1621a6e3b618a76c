//go:build unix

package main

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/imdsfake"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

func TestLearnsAndSavesTheLastStepOnce(t *testing.T) {
	for last, want := range map[int][]int{200: {200}, 210: {200, 210}} {
		c, flags := onDirectory(t), []string{fmt.Sprint("-steps=", last), "-every=200", "-local-every=5"}
		output := c.finish(1, flags...)
		c.checkDigests(output, 1, last)
		if got := c.checkpoints(); !slices.Equal(got, want) {
			t.Errorf("checkpoints at %v, want %v", got, want)
		}
		var losses []float64
		for _, match := range regexp.MustCompile(`loss (\S+)`).FindAllStringSubmatch(output, -1) {
			loss, err := strconv.ParseFloat(match[1], 64)
			c.must(err)
			losses = append(losses, loss)
		}
		if len(losses) != last/5 || losses[len(losses)-1] > losses[0]/3 {
			t.Errorf("want a falling loss at every fifth step, got %v", losses)
		}

		again := c.finish(1, flags...)
		const sources = "rank 0 read 7680 bytes from its spool, 0 from peers and 0 from the store; already committed"
		if want := fmt.Sprintf("resumed from step %d\n%s\n%s\n", last, sources, ended.FindString(output)); again != want {
			t.Errorf("resuming a finished run printed:\n%swant:\n%s", again, want)
		}
		if got := c.checkpoints(); !slices.Equal(got, want) {
			t.Errorf("after resuming a finished run, checkpoints at %v, want %v", got, want)
		}
	}
}

func TestResumeAfterLosingEverySpool(t *testing.T) {
	onEachStore(t, func(c cluster) {
		job := c.launch(4, "-steps=2000", "-every=10", "-step-time=10ms")
		c.await(committed, job...)
		job.Kill()
		c.loseSpools()

		output := c.finish(4, "-steps=2000", "-every=500")
		if from, reported := c.agreed(began, 4, output), highest(steps(committed, job.Output())); from < reported {
			c.Errorf("resumed from step %d, but step %d had committed", from, reported)
		}
		c.checkDigests(output, 4, 2000)
	})
}

func TestSalvageWithSpoolsIntact(t *testing.T) {
	onEachStore(t, func(c cluster) {
		job := c.launch(4, "-steps=2000", "-every=0", "-local-every=20", "-step-time=10ms")
		c.await(regexp.MustCompile(`step 40 local`), job...)
		job.Kill()
		if got := c.checkpoints(); len(got) > 0 {
			c.Fatalf("local-only saves committed at %v, so there is nothing to salvage", got)
		}

		output := c.finish(4, "-steps=2000", "-every=0")
		if from := c.agreed(began, 4, output); from < 40 {
			c.Errorf("resumed from step %d, but every spool had step 40", from)
		}
		c.checkDigests(output, 4, 2000)
	})
}

func TestOneNodeWithPeersTrainsOnAndSaysItIsUnprotected(t *testing.T) {
	c := onDirectory(t)
	output := c.finish(1, "-peers=1", "-steps=40", "-every=0", "-local-every=10", "-step-time=5ms")
	if !strings.Contains(output, "rank 0 is unprotected: ") || slices.Contains(steps(protected, output), 10) {
		t.Errorf("want a warning, and no local-only save protected:\n%s", output)
	}
	c.checkDigests(output, 1, 40)
}

func TestSecondLaunchFencesTheFirst(t *testing.T) {
	c := onDirectory(t)
	first := c.launch(4, "-steps=2000", "-every=10", "-step-time=10ms")
	c.await(committed, first...)

	c.checkDigests(c.finish(4, "-steps=2000", "-every=500"), 4, 2000)
	for rank, p := range first {
		if p.Wait() == nil || !strings.Contains(p.Output(), checkpoint.ErrFenced.Error()) || ended.MatchString(p.Output()) {
			t.Errorf("rank %d of the first launch did not fail as fenced:\n%s", rank, p.Output())
		}
	}
}

func TestSIGTERMToOneRankStopsAll(t *testing.T) {
	for _, rank := range []int{0, 2} {
		c := onDirectory(t)
		job := c.launch(4, "-steps=3000", "-every=0", "-step-time=10ms")
		c.await(began, job...)
		c.must(job[rank].Signal(syscall.SIGTERM))
		c.must(job.Wait())

		stop := c.agreed(ended, 4, job.Output())
		if got := c.checkpoints(); stop == 3000 || !slices.Equal(got, []int{stop}) {
			t.Errorf("stopped at step %d of 3000, with checkpoints at %v", stop, got)
		}
		c.loseSpools()
		output := c.finish(4, fmt.Sprint("-steps=", stop+10))
		if from := c.agreed(began, 4, output); from != stop {
			t.Errorf("stopped at step %d, and resumed from %d", stop, from)
		}
		c.checkDigests(output, 4, stop+10)
	}
}

func TestAnEvictedJobExitsWithTheStopStatusAndAFinishedOneWithZero(t *testing.T) {
	service := new(imdsfake.Service)
	metadata := httptest.NewServer(service)
	defer metadata.Close()
	c, flags := onDirectory(t), []string{"-steps=3000", "-every=0", "-stop-status=75", "-spot-url", metadata.URL}
	job := c.launch(8, append(flags, "-step-time=10ms")...)
	c.await(began, job...)
	service.Schedule(imdsfake.Event{Type: "Preempt", NotBefore: time.Now().Add(30 * time.Second)})
	for rank, p := range job {
		if status := p.Status(); status != 75 {
			t.Fatalf("rank %d exited with %d:\n%s", rank, status, p.Output())
		}
	}
	service.Schedule()
	c.loseSpools()
	output := c.finish(2, flags...)
	if stop, from := c.agreed(ended, 8, job.Output()), c.agreed(began, 2, output); from != stop {
		t.Errorf("stopped at step %d, and resumed from %d", stop, from)
	}
	c.checkDigests(output, 2, 3000)
}

func TestAnotherSIGTERMDoesNotChangeTheStopStatus(t *testing.T) {
	c := onDirectory(t)
	job := c.launch(2, "-steps=3000", "-every=0", "-step-time=10ms", "-stop-status=75")
	c.await(began, job...)
	for job[1].Signal(syscall.SIGTERM) == nil {
		runtime.Gosched()
	}
	if status := job[1].Status(); status != 75 {
		t.Errorf("it exited with %d:\n%s", status, job.Output())
	}
}

func TestWorldSizeDoesNotChangeTheTensors(t *testing.T) {
	export := func(c cluster) []byte {
		snapshot, err := c.openRun().Open(t.Context(), checkpoint.Latest())
		c.must(err)
		defer func() { c.must(snapshot.Close()) }()
		path := filepath.Join(t.TempDir(), "model.safetensors")
		written, err := safetensors.Write(t.Context(), path, snapshot, safetensors.WriteOptions{})
		c.must(err)
		if written.Tensors != 3 {
			t.Fatalf("exported %d tensors, want the weights and two moments", written.Tensors)
		}
		data, err := os.ReadFile(path)
		c.must(err)
		return data
	}
	resized := onDirectory(t)
	for i, world := range []int{4, 3, 7, 12, 2} { // 12 is more ranks than rows
		last := fmt.Sprint("-steps=", 30*(i+1))
		if from := resized.agreed(began, world, resized.finish(world, last)); from != 30*i {
			t.Fatalf("%d ranks resumed from step %d, want %d", world, from, 30*i)
		}
		alone := onDirectory(t)
		alone.finish(1, last, "-spool=")
		if !bytes.Equal(export(resized), export(alone)) {
			t.Fatalf("on %d ranks, the tensors differ from those of one uninterrupted rank", world)
		}
	}
	if got := resized.checkpoints(); len(got) != 3 {
		t.Errorf("checkpoints at %v, want the default of 3 kept", got)
	}
}
