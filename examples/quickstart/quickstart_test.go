package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/testkit/azurite"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/tier"
	"github.com/cairnckpt/cairn/tier/open"
)

func TestQuickstart(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "quickstart.exe")
	if output, err := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	quickstart := func(t *testing.T, args ...string) {
		t.Helper()
		dir := t.TempDir()
		cmd := exec.CommandContext(t.Context(), binary, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR="+dir)
		output, err := cmd.CombinedOutput()
		if text := string(output); err != nil || !strings.Contains(text, "OK: ") || strings.Contains(text, "sig=") {
			t.Fatalf("want success and no signature, got %v:\n%s", err, text)
		}
		for _, source := range []string{
			`rank 2 read 0 bytes from its spool, [1-9]\d* from peers and 0 from the store; not committed yet`,
			`and [1-9]\d* from the store; already committed`,
		} {
			if !regexp.MustCompile(source).Match(output) {
				t.Errorf("no restore matches %q:\n%s", source, output)
			}
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v, %v", left, err)
		}
	}

	t.Run("no set-up", func(t *testing.T) {
		t.Parallel()
		quickstart(t)
	})
	t.Run("twice beside a live job on Azurite", func(t *testing.T) {
		t.Parallel()
		url := azurite.Start(t).URL(t)
		store, err := open.URL(t.Context(), url)
		must(t, err)
		job, err := checkpoint.Join(t.Context(), checkpoint.Config{Store: store, World: 1})
		must(t, err)
		save := func(step int64) {
			id, err := job.Save(t.Context(), step, shard.State{"step": shard.Scalar(&step)})
			must(t, err)
			must(t, job.Wait(t.Context(), id))
		}
		save(1)
		before := names(t, store)
		quickstart(t, "-store", url)
		quickstart(t, "-store", url)
		if after := names(t, store); !slices.Equal(before, after) {
			t.Errorf("the store had %v, and now has %v", before, after)
		}
		save(2)
		must(t, job.Close())
	})
}

// names lists the top of a store, apart from the job's own passing messages.
func names(t *testing.T, store tier.Store) (names []string) {
	for info, err := range store.List(t.Context(), "") {
		must(t, err)
		if info.Name != "group" {
			names = append(names, info.Name)
		}
	}
	slices.Sort(names)
	return names
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
