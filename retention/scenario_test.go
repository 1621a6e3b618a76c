package retention_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/retention"
)

var now = time.Date(2026, 3, 11, 12, 30, 0, 0, time.UTC) // a Wednesday

// TestScenarios runs the tables in testdata. Blank lines separate scenarios:
//
//	# What it shows.
//	policy last=1 best=loss:2 cool=30d
//	100 age=3d loss=0.5 | keep: best 2 by lowest loss (#1: 0.5)
//
// A row is a checkpoint's step and facts, then its decision. Rows are in commit order.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		for scenario := range strings.SplitSeq(string(must(os.ReadFile(file))), "\n\n") {
			title, _, _ := strings.Cut(scenario, "\n")
			t.Run(filepath.Base(file)+"/"+strings.Trim(title, "# ."), func(t *testing.T) { runScenario(t, scenario) })
		}
	}
}

func runScenario(t *testing.T, scenario string) {
	var (
		policy      retention.Policy
		checkpoints []retention.Checkpoint
		rows        []string
	)
	for line := range strings.Lines(scenario) {
		facts, _, _ := strings.Cut(line, "|")
		switch fields := strings.Fields(facts); fields[0] {
		case "#":
		case "policy":
			policy = parsePolicy(fields[1:])
		default:
			checkpoints = append(checkpoints, parseCheckpoint(fields))
			rows = append(rows, strings.TrimSpace(line))
		}
	}
	decisions := policy.Apply(now, checkpoints)
	if len(rows) == 0 || len(decisions) != len(rows) {
		t.Fatalf("%d decisions for %d rows", len(decisions), len(rows))
	}
	for i, d := range decisions {
		verdict := "remove"
		if d.Keep {
			verdict = "keep"
		}
		if d.MoveTo != "" {
			verdict += " in " + string(d.MoveTo)
		}
		if got := "| " + verdict + ": " + strings.Join(d.Reasons, "; "); !strings.HasSuffix(rows[i], got) {
			t.Errorf("\nwant %s\n got %s", rows[i], got)
		}
	}
}

func parsePolicy(fields []string) (p retention.Policy) {
	counts := map[string]*int{"last": &p.Last, "hourly": &p.Hourly, "daily": &p.Daily, "weekly": &p.Weekly}
	for _, field := range fields {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "last", "hourly", "daily", "weekly":
			*counts[key] = must(strconv.Atoi(value))
		case "every":
			p.EverySteps = must(strconv.ParseInt(value, 10, 64))
		case "best", "best-max":
			metric, n, _ := strings.Cut(value, ":")
			p.Best = append(p.Best, retention.Best{Metric: metric, N: must(strconv.Atoi(n)), Max: key == "best-max"})
		case "unscored":
			p.Best[len(p.Best)-1].Unscored = must(strconv.Atoi(value))
		case "modified":
			p.ModifiedWithin = must(units.ParseDuration(value))
		case "accessed":
			p.AccessedWithin = must(units.ParseDuration(value))
		case "max":
			p.MaxBytes = must(units.ParseBytes(value))
		default: // cool=30d, or cool-idle=30d
			class, idle := strings.CutSuffix(key, "-idle")
			m := retention.Move{To: retention.Class(class), After: must(units.ParseDuration(value))}
			if idle {
				m.After, m.Idle = 0, m.After
			}
			p.Moves = append(p.Moves, m)
		}
	}
	return p
}

func parseCheckpoint(fields []string) retention.Checkpoint {
	c := retention.Checkpoint{Step: must(strconv.ParseInt(fields[0], 10, 64)), Modified: now, Metrics: map[string]float64{}}
	for _, field := range fields[1:] {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "age":
			c.Modified = ago(value)
		case "read":
			c.Accessed = ago(value)
		case "moved":
			c.Moved = ago(value)
		case "pin":
			c.Pins = append(c.Pins, value)
		case "damaged", "rejected":
			c.Unusable = key
		case "diverged":
			c.Diverged = true
		case "history":
			c.History = must(strconv.ParseInt(value, 10, 64))
		case "hot", "cool", "cold", "archive":
			c.Class = retention.Class(key)
		case "needs":
			for extent := range strings.SplitSeq(value, ",") {
				name, size, _ := strings.Cut(extent, ":")
				c.Extents = append(c.Extents, retention.Extent{Key: name, Bytes: must(units.ParseBytes(size))})
			}
		default:
			c.Metrics[key] = must(strconv.ParseFloat(value, 64))
		}
	}
	return c
}

// ago reads "3d" as three days before now, and "-3d" as three days after.
func ago(s string) time.Time {
	if s, future := strings.CutPrefix(s, "-"); future {
		return now.Add(must(units.ParseDuration(s)))
	}
	return now.Add(-must(units.ParseDuration(s)))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
