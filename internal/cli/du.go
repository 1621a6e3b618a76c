package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
)

type usageJSON struct {
	TotalBytes  int64       `json:"total_bytes"`
	Checkpoints []freesJSON `json:"checkpoints"`
}

type freesJSON struct {
	checkpointJSON
	FreesBytes int64 `json:"frees_bytes"`
}

type runUsageJSON struct {
	foundJSON
	usageJSON
}

func (a *app) du() *cobra.Command {
	var recursive bool
	cmd := a.command(&cobra.Command{
		Use:   "du STORE",
		Short: "Show the space that checkpoints take",
		Long: `Show the space that the checkpoints take. STORED is what each added to the
store. FREES is what removing it alone would free, which leaves out what others
borrow.`,
		Example: `  cairn du az://ckpt/llama
  cairn du az://ckpt --recursive`,
	}, func(ctx context.Context, args []string) error {
		if recursive {
			return a.duAll(ctx, args[0])
		}
		return a.duOne(ctx, args[0])
	})
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "show every run at and below STORE")
	return cmd
}

func (a *app) duOne(ctx context.Context, location string) error {
	r, err := a.openRun(ctx, location, checkpoint.RunOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	usage, err := r.Usage(ctx)
	if err != nil {
		return err
	}
	if len(usage.Checkpoints) == 0 {
		a.explainEmpty(ctx, r.place)
	}
	return report(a, newUsageJSON(usage), func(p *page) {
		t := newTable("ID", ">STEP", ">SIZE", ">STORED", ">FREES", "TIER")
		for _, u := range usage.Checkpoints {
			c := u.Checkpoint
			t.add(c.ID.String(), decimal(c.Step), units.FormatBytes(c.Bytes), units.FormatBytes(c.StoredBytes), units.FormatBytes(u.Frees), coldTier(c))
		}
		p.table(t)
		p.gap()
		p.line("%s in %s.", units.FormatBytes(usage.Total), count(len(usage.Checkpoints), "checkpoint"))
	})
}

func (a *app) duAll(ctx context.Context, location string) error {
	a.progress("searching")
	root, found, err := a.findRuns(ctx, location, checkpoint.FindOptions{})
	if len(found) == 0 && err != nil {
		return err
	}
	if len(found) == 0 {
		a.stderr.say("%v", noRunsBelow(root))
	}
	usages := eachRun(ctx, a, found, checkpoint.RunOptions{ReadOnly: true}, func(r *checkpoint.Run) (checkpoint.Usage, error) { return r.Usage(ctx) })
	doc := make([]runUsageJSON, len(found))
	for i, f := range found {
		doc[i] = runUsageJSON{newFoundJSON(f), newUsageJSON(usages[i])}
	}
	return errors.Join(err, failedRuns(found), report(a, doc, func(p *page) {
		t, total := newTable("RUN", ">CHECKPOINTS", ">STORED"), int64(0)
		for _, r := range doc {
			if r.Error != "" {
				t.add(r.Path, "", "unreadable")
				continue
			}
			t.add(r.Path, decimal(len(r.Checkpoints)), units.FormatBytes(r.TotalBytes))
			total += r.TotalBytes
		}
		p.table(t)
		p.gap()
		p.line("%s in %s.", units.FormatBytes(total), count(len(doc), "run"))
	}))
}

func newUsageJSON(usage checkpoint.Usage) usageJSON {
	return usageJSON{usage.Total, convertAll(usage.Checkpoints, func(u checkpoint.UsageEntry) freesJSON {
		return freesJSON{newCheckpointJSON(u.Checkpoint), u.Frees}
	})}
}
