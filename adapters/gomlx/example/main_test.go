package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier/open"
)

func TestKilledAndResumedEqualsUninterrupted(t *testing.T) {
	// Without -race, whose pointer checks the backend's matrix product fails.
	binary := filepath.Join(t.TempDir(), "example.exe")
	if output, err := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	command := func(store, steps string) *exec.Cmd {
		// Each process gets an empty spool, as on a new machine.
		cmd := exec.CommandContext(t.Context(), binary, "-store", store, "-spool", t.TempDir(), "-every=50", "-steps", steps)
		cmd.Stderr = os.Stderr
		return cmd
	}
	finish := func(store string, steps int) []string {
		output, err := command(store, fmt.Sprint(steps)).Output()
		if err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
		t.Logf("\n%s", output)
		return strings.Split(strings.TrimSpace(string(output)), "\n")
	}

	store := t.TempDir()
	victim := command(store, "1000000000")
	must(t, victim.Start())
	reached := awaitCommit(t, store)
	must(t, victim.Process.Kill())
	if victim.Wait() == nil {
		t.Fatal("the process was not killed")
	}

	last := latestStep(t, store) + 250
	resumed, uninterrupted := finish(store, last), finish(t.TempDir(), last)
	var from int
	if _, err := fmt.Sscanf(resumed[0], "resumed from step %d", &from); err != nil || from < reached {
		t.Errorf("step %d had committed, and the next process printed %q", reached, resumed[0])
	}
	got, want := resumed[len(resumed)-1], uninterrupted[len(uninterrupted)-1]
	if got != want || !strings.Contains(got, "digest") {
		t.Errorf("the resumed run ended with %q, and the uninterrupted one with %q", got, want)
	}
}

func awaitCommit(t *testing.T, store string) int {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if step := latestStep(t, store); step > 0 {
			return step
		}
	}
	t.Fatal("nothing committed")
	return 0
}

func latestStep(t *testing.T, location string) int {
	store, err := open.URL(t.Context(), location)
	must(t, err)
	run, err := checkpoint.OpenRun(t.Context(), store, checkpoint.RunOptions{ReadOnly: true})
	must(t, err)
	latest, err := run.Find(t.Context(), checkpoint.Latest())
	if !errors.Is(err, checkpoint.ErrNotFound) {
		must(t, err)
	}
	return int(latest.Step)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
