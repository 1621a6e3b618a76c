//go:build unix

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/examples/internal/procs"
	"github.com/cairnckpt/cairn/tier/open"
)

// forever keeps a job from finishing before the test has interrupted it.
const forever = "-steps=1000000000"

func TestWithRealProcesses(t *testing.T) {
	// The race detector would make the arithmetic many times slower.
	binary := filepath.Join(t.TempDir(), "lm")
	if output, err := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	for name, test := range map[string]func(site){
		"a killed job resumes bit for bit":         resumesBitForBit,
		"SIGTERM to one rank stops all":            stopsOnSIGTERM,
		"the launcher passes SIGTERM on":           launcherPassesSIGTERMOn,
		"an epoch survives changes of world size":  readsEachSampleOnce,
		"the best checkpoint survives the pruning": keepsTheBest,
	} {
		t.Run(name, func(t *testing.T) { test(newSite(t, binary)) })
	}
}

func resumesBitForBit(s site) {
	const world = 3
	job := s.launch(world, forever, "-every=10")
	s.await(job[0], "saved step 70,")
	job.Kill()
	// The resumed job trains for more than an epoch, so a wrong cursor cannot go unnoticed.
	last := fmt.Sprint("-steps=", int(slices.Max(s.numbers(`saved step (\d+)`, job.Output())))+100)
	resumed := s.finish(world, last)
	if from := s.numbers(`resumed from step (\d+)`, resumed)[0]; from < 60 {
		s.Errorf("resumed from step %v, though every rank had saved step 60", from)
	}

	unbroken := newSite(s.T, s.binary)
	unbroken.finish(world, last)
	if !reflect.DeepEqual(s.states(), unbroken.states()) {
		s.Error("the weights, moments or cursors differ from those of a job that was never killed")
	}
}

func stopsOnSIGTERM(s site) {
	job := s.launch(3, forever, "-every=0", "-trace")
	s.await(job[2], "samples")
	must(s.T, job[2].Signal(syscall.SIGTERM))
	for _, rank := range job {
		s.wantStopped(rank)
	}
	s.checkStopped(3, job.Output())
}

func launcherPassesSIGTERMOn(s site) {
	launcher := s.start(forever, "-ranks=2")
	s.await(launcher, "saved step")
	must(s.T, launcher.Signal(syscall.SIGTERM))
	s.wantStopped(launcher)
	s.checkStopped(2, launcher.Output())
}

func (s site) wantStopped(p *procs.Process) {
	s.Helper()
	if status := p.Status(); status != exitStopped {
		s.Fatalf("exit status %d:\n%s", status, p.Output())
	}
}

func readsEachSampleOnce(s site) {
	seen, draws := map[string]int{}, map[uint64]bool{}
	// The first two epochs end on four ranks and on seven, which do not share them out evenly.
	for _, leg := range []struct{ world, last int }{{2, 15}, {3, 30}, {1, 45}, {4, 100}, {3, 105}, {7, 150}} {
		output := s.finish(leg.world, fmt.Sprint("-steps=", leg.last), "-trace")
		for _, batch := range regexp.MustCompile(`epoch (\d+) samples \[(.*)\]`).FindAllStringSubmatch(output, -1) {
			for n := range strings.FieldsSeq(batch[2]) {
				seen[batch[1]+"/"+n]++
			}
		}
		// Ranks that were given equal generators have since drawn equally often, so they would still be equal.
		for rank, state := range s.states() {
			draw := state.Data.Cursor.RNG.Uint64()
			if draws[draw] {
				s.Errorf("rank %d of %d has the generator of another", rank, leg.world)
			}
			draws[draw] = true
		}
	}
	for _, epoch := range []int{1, 2} {
		for n := range epochSize {
			if times := seen[fmt.Sprint(epoch, "/", n)]; times != 1 {
				s.Fatalf("epoch %d had sample %d %d times", epoch, n, times)
			}
		}
	}
}

func keepsTheBest(s site) {
	evaluator := s.start("-evaluate", "-steps=200")
	s.finish(2, "-steps=100", "-every=50")
	s.await(evaluator, "scored step 100,")
	// This learning rate ruins the model, so the best checkpoint is far from the newest.
	s.finish(2, "-steps=200", "-every=10", "-rate=1")
	must(s.T, evaluator.Wait())

	best, err := s.run().Find(s.Context(), checkpoint.Lowest(heldOutLoss))
	must(s.T, err)
	lowest := slices.Min(s.numbers(`scored step \d+, held-out loss (\S+)`, evaluator.Output()))
	if best.Step != 100 || fmt.Sprintf("%.4f", best.Metrics[heldOutLoss]) != fmt.Sprintf("%.4f", lowest) {
		s.Errorf("the best is step %d with %v, want step 100 with %v", best.Step, best.Metrics, lowest)
	}
	kept, err := s.run().List(s.Context())
	must(s.T, err)
	if kept[0].ID != best.ID {
		s.Errorf("step %d is older and worse than the best, and was not pruned", kept[0].Step)
	}
}

// site is a store and a spool, and the program that uses them.
type site struct {
	*testing.T
	binary, store, spool string
}

func newSite(t *testing.T, binary string) site { return site{t, binary, t.TempDir(), t.TempDir()} }

func (s site) command(args ...string) *exec.Cmd {
	return exec.Command(s.binary, append([]string{"-store", s.store, "-spool", s.spool}, args...)...)
}

// start runs one process, in a group of its own so that none of its children outlives the test.
func (s site) start(args ...string) *procs.Process {
	cmd := s.command(args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p, err := procs.Start(cmd)
	must(s.T, err)
	s.Cleanup(func() {
		if s.Failed() {
			_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
		}
		_ = p.Wait()
	})
	return p
}

func (s site) launch(world int, args ...string) procs.Job {
	addr, err := freeAddr()
	must(s.T, err)
	job, err := procs.Launch(world, func(int) *exec.Cmd { return s.command(append(args, "-addr", addr)...) })
	must(s.T, err)
	s.Cleanup(job.Kill)
	return job
}

// finish runs a job to its end, and returns what it printed.
func (s site) finish(world int, args ...string) string {
	s.Helper()
	job := s.launch(world, args...)
	must(s.T, job.Wait())
	return job.Output()
}

func (s site) await(p *procs.Process, pattern string) {
	s.Helper()
	must(s.T, p.Await(s.Context(), regexp.MustCompile(pattern)))
}

// numbers returns what the pattern captures, and fails if that is nothing.
func (s site) numbers(pattern, output string) (all []float64) {
	s.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(output, -1) {
		n, err := strconv.ParseFloat(match[1], 64)
		must(s.T, err)
		all = append(all, n)
	}
	if len(all) == 0 {
		s.Fatalf("nothing matches %q in:\n%s", pattern, output)
	}
	return all
}

func (s site) run() *checkpoint.Run {
	store, err := open.URL(s.Context(), s.store)
	must(s.T, err)
	run, err := checkpoint.OpenRun(s.Context(), store, checkpoint.RunOptions{ReadOnly: true})
	must(s.T, err)
	return run
}

// states returns what each rank saved in the latest checkpoint.
func (s site) states() (all []*state) {
	snapshot, err := s.run().Open(s.Context(), checkpoint.Latest())
	must(s.T, err)
	cursors, err := loadCursors(s.Context(), snapshot)
	must(s.T, err)
	for rank, c := range cursors {
		saved := newState(rank, len(cursors))
		must(s.T, snapshot.Load(s.Context(), saved.shared()))
		saved.Data.Cursor = c
		all = append(all, saved)
	}
	must(s.T, snapshot.Close())
	return all
}

// checkStopped checks that every rank blamed a signal, at the step of the latest checkpoint.
func (s site) checkStopped(world int, output string) {
	s.Helper()
	latest, err := s.run().Find(s.Context(), checkpoint.Latest())
	must(s.T, err)
	for rank := range world {
		if want := fmt.Sprintf("rank %d stopped at step %d: %s\n", rank, latest.Step, checkpoint.StopSignal); !strings.Contains(output, want) {
			s.Errorf("want %q in:\n%s", want, output)
		}
	}
}
