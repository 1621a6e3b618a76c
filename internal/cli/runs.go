package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
)

type runJSON struct {
	foundJSON
	Name        string              `json:"name"`
	Alive       bool                `json:"alive"`
	Liveness    checkpoint.Liveness `json:"liveness"`
	LastStep    *int64              `json:"last_step"`
	Checkpoints int                 `json:"checkpoints"`
	StoredBytes int64               `json:"stored_bytes"`
	Latest      *checkpointJSON     `json:"latest"`
	Best        *checkpointJSON     `json:"best"`
}

// ranking orders runs by the best value of a metric, unless it is the zero ranking.
type ranking struct {
	metric string
	best   checkpoint.Selector
	sign   float64 // makes the best value the lowest
}

func rankingFlag(into *ranking, best func(string) checkpoint.Selector, sign float64) *value {
	return once(into, "METRIC", func(text string) (ranking, error) {
		metric, err := parseName(text)
		return ranking{metric, best(metric), sign}, err
	})
}

func (a *app) runs() *cobra.Command {
	var opts checkpoint.FindOptions
	var by ranking
	cmd := a.command(&cobra.Command{
		Use:   "runs PATH",
		Short: "Find the runs under a directory or a prefix",
		Long: `Find the runs at and below PATH, and show whether each one's job is alive, the
step that it would restore, and the space that it takes. This reads each run's
catalog, lists none of its saves, and writes nothing.

A job counts as live until it has left no sign of life for 75 seconds. A run
that cannot be read is listed too, and the exit code is then not 0.`,
		Example: `  cairn runs az://ckpt
  cairn runs /lustre/sweep --lowest loss
  cairn runs az://ckpt --json | jq -r '.[] | select(.alive) | .store'`,
	}, func(ctx context.Context, args []string) error {
		a.progress("searching")
		root, found, err := a.findRuns(ctx, args[0], opts)
		if len(found) == 0 && err != nil {
			return err
		}
		if len(found) == 0 {
			a.stderr.say("%v", noRunsBelow(root))
		}
		doc := convertAll(found, func(f checkpoint.FoundRun) runJSON { return newRunJSON(f, by) })
		err = errors.Join(err, failedRuns(found))
		if sortErr := by.sort(doc); sortErr != nil {
			return errors.Join(sortErr, err)
		}
		return errors.Join(err, report(a, doc, func(p *page) { printRuns(p, doc, by.metric) }))
	})
	cmd.Flags().Var(rankingFlag(&by, checkpoint.Lowest, 1), "lowest", "rank the runs by their lowest value of this metric")
	cmd.Flags().Var(rankingFlag(&by, checkpoint.Highest, -1), "highest", "rank the runs by their highest value of this metric")
	cmd.MarkFlagsMutuallyExclusive("lowest", "highest")
	cmd.Flags().Var(countFlag(&opts.Depth), "depth", "search only this many levels of directories")
	return cmd
}

func newRunJSON(f checkpoint.FoundRun, by ranking) runJSON {
	doc := runJSON{
		foundJSON: newFoundJSON(f), Name: f.Name, Checkpoints: f.Checkpoints, StoredBytes: f.StoredBytes,
		Alive: f.Liveness == checkpoint.LivenessLive, Liveness: cmp.Or(f.Liveness, checkpoint.LivenessUnknown),
	}
	if c, err := f.Find(checkpoint.Latest()); err == nil {
		doc.LastStep, doc.Latest = &c.Step, new(newCheckpointJSON(c))
	}
	if c, err := f.Find(by.best); err == nil && by.metric != "" {
		doc.Best = new(newCheckpointJSON(c))
	}
	return doc
}

// sort puts the best run first, and those that lack the metric last. It fails if all lack it,
// since a script would take the first for the best.
func (by ranking) sort(runs []runJSON) error {
	slices.SortStableFunc(runs, func(a, b runJSON) int {
		switch {
		case a.Best != nil && b.Best != nil:
			return cmp.Compare(by.sign*float64(a.Best.Metrics[by.metric]), by.sign*float64(b.Best.Metrics[by.metric]))
		case a.Best != nil:
			return -1
		case b.Best != nil:
			return 1
		}
		return 0
	})
	if by.metric != "" && len(runs) > 0 && runs[0].Best == nil {
		return fmt.Errorf("%w: no run has a number for the metric %q; `cairn ls STORE` shows a run's metrics", checkpoint.ErrNotFound, by.metric)
	}
	return nil
}

func printRuns(p *page, runs []runJSON, metric string) {
	t := newTable("RUN", ">BEST", "JOB", ">STEP", ">COMMITTED", ">CHECKPOINTS", ">STORED", "NAME")
	var live int
	var stored int64
	for _, r := range runs {
		if r.Error != "" {
			t.add(r.Path, "", "unreadable", "", "", "", "", "")
			continue
		}
		var best, step, committed string
		if r.Best != nil {
			best = fmt.Sprintf("%.5g at %d", r.Best.Metrics[metric], r.Best.Step)
		}
		if r.Latest != nil {
			step, committed = decimal(r.Latest.Step), age(r.Latest.Committed)
		}
		t.add(r.Path, best, string(r.Liveness), step, committed, decimal(r.Checkpoints), units.FormatBytes(r.StoredBytes), r.Name)
		stored += r.StoredBytes
		if r.Alive {
			live++
		}
	}
	if len(runs) > 0 {
		p.table(t)
		p.gap()
		p.line("%s in %s, %d live.", units.FormatBytes(stored), count(len(runs), "run"), live)
	}
}
