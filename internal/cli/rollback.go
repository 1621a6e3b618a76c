package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

type rollbackJSON struct {
	checkpointJSON
	Rejected []checkpoint.ID `json:"rejected"`
}

func (a *app) rollback() *cobra.Command {
	var which selection
	cmd := a.command(&cobra.Command{
		Use:   "rollback STORE",
		Short: "Make an earlier checkpoint the latest",
		Long: `Make a checkpoint the one that the next job restores. Later ones are rejected:
no restart brings them back, and they can be read until they are pruned. A job
that is running is stopped at its next call.`,
		Example: `  cairn rollback az://ckpt/llama --step 41000
  cairn rollback az://ckpt/llama --no-nan`,
	}, func(ctx context.Context, args []string) error {
		if err := which.require(); err != nil {
			return err
		}
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		c, err := r.Rollback(ctx, which.Selector)
		if err != nil {
			return err
		}
		all, err := r.List(ctx)
		if err != nil {
			a.stderr.say("rolled back, but failed to list what is now rejected: %v", err)
		}
		doc := rollbackJSON{newCheckpointJSON(c), []checkpoint.ID{}}
		for _, other := range all {
			if other.Status == checkpoint.StatusRejected {
				doc.Rejected = append(doc.Rejected, other.ID)
			}
		}
		return report(a, doc, func(p *page) {
			p.line("The next job restores %s. The run has %s.", named(c), count(len(doc.Rejected), "rejected checkpoint"))
		})
	})
	which.addFlags(a, cmd)
	return cmd
}
