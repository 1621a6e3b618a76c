package cli

import (
	"context"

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

func (a *app) du() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "du STORE",
		Short: "Show the space that checkpoints take",
		Long: `Show the space that the checkpoints take. STORED is what each added to the store.
FREES is what removing it alone would free, which leaves out what others borrow.`,
		Example: "  cairn du az://ckpt/llama",
	}, func(ctx context.Context, args []string) error {
		r, err := a.openRun(ctx, args[0], checkpoint.RunOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		usage, err := r.Usage(ctx)
		if err != nil {
			return err
		}
		if len(usage.Checkpoints) == 0 {
			a.explainEmpty(ctx, r.store)
		}
		doc := usageJSON{usage.Total, convertAll(usage.Checkpoints, func(u checkpoint.UsageEntry) freesJSON {
			return freesJSON{newCheckpointJSON(u.Checkpoint), u.Frees}
		})}
		return report(a, doc, func(p *page) {
			t := newTable("ID", ">STEP", ">SIZE", ">STORED", ">FREES", "TIER")
			for _, u := range usage.Checkpoints {
				c := u.Checkpoint
				t.add(c.ID.String(), decimal(c.Step), units.FormatBytes(c.Bytes), units.FormatBytes(c.StoredBytes), units.FormatBytes(u.Frees), coldTier(c))
			}
			p.table(t)
			p.gap()
			p.line("%s in %s.", units.FormatBytes(usage.Total), count(len(usage.Checkpoints), "checkpoint"))
		})
	})
}
