package main

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/testkit/s3server"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// It asserts nothing about speed.
func TestEveryGroupRuns(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("cold reads need Linux")
	}
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each child lingers for a second
	dir := t.TempDir()
	var out bytes.Buffer
	args := []string{"-size", "1MiB", "-rounds", "1", "-ranks", "2", "-world", "16", "-json", "-dir", dir, "-tmpfs", dir, "-peers", dir, "-chart", filepath.Join(dir, "chart.svg")}
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	var r report
	if err := json.Unmarshal(out.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	judged := map[string]bool{}
	for _, target := range r.Targets {
		judged[target.Group] = true
		needsPeer := false
		for _, word := range []string{"fastest peer", "DCP", "Orbax", "rclone"} {
			needsPeer = needsPeer || strings.Contains(target.Name, word)
		}
		needsPeer = needsPeer || target.Group == "s3" && s3server.Program() == ""
		if needsPeer != (target.Verdict == notMeasured) {
			t.Errorf("with no peers, %q is %s", target.Name, target.Verdict)
		}
	}
	if len(judged) != len(groups()) {
		t.Errorf("only these groups have targets: %v", judged)
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("more than the chart is left: %v", left)
	}
}

func TestVerdicts(t *testing.T) {
	var r report
	for _, sample := range []float64{9, 1, 2} {
		r.record("ours", "s", sample)
	}
	r.atMost("median", r.median("ours"), 2)
	r.atLeast("median", r.median("ours"), 2.1)
	r.atMost("one figure is missing", r.least("", "ours", "theirs"), math.MaxFloat64)
	for i, want := range []verdict{met, missed, notMeasured} {
		if got := r.Targets[i].Verdict; got != want {
			t.Errorf("target %d is %s, want %s", i, got, want)
		}
	}
}

func TestCheckFailsOnAMiss(t *testing.T) {
	// In so small a state, the index outweighs what borrowing saves.
	args := []string{"-only", "finetune", "-size", "1MiB", "-check", "-dir", t.TempDir(), "-tmpfs", t.TempDir()}
	if err := run(t.Context(), args, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "missed") {
		t.Errorf("got %v, want missed targets", err)
	}
}

func TestARankNoticesTheStateOfAnotherStep(t *testing.T) {
	var r cairnRank
	r.start(placement{setup: setup{Size: 1 << 20}})
	r.step, r.cursor = 7, 7
	r.flip()
	if err := r.check(); err != nil {
		t.Fatal(err)
	}
	r.step, r.cursor = 8, 8
	if r.check() == nil {
		t.Error("the tensors of step 7 passed for those of step 8")
	}
}
