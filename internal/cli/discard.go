package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

type discardJSON struct {
	Latest *checkpointJSON `json:"latest"`
}

func (a *app) discard() *cobra.Command {
	var opts checkpoint.DiscardOptions
	cmd := a.command(&cobra.Command{
		Use:   "discard STORE",
		Short: "Give up the saves that have not committed",
		Long: `Give up every save that has not committed, in the store and in every spool, so
that the next job starts from the latest checkpoint. No checkpoint is touched.

A job does not start while it cannot upload a save that the last job left. Use
this only if the cause cannot be mended: the steps since the latest checkpoint
are lost.

If a job is alive, this is refused. Just after a crash it takes up to 75 seconds
to be sure that none is.`,
		Example: "  cairn discard az://ckpt/llama",
	}, func(ctx context.Context, args []string) error {
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		if err := r.Discard(ctx, opts); err != nil {
			return err
		}
		var doc discardJSON
		latest, findErr := r.Find(ctx, checkpoint.Latest())
		if findErr == nil {
			doc.Latest = new(newCheckpointJSON(latest))
		}
		return report(a, doc, func(p *page) {
			p.line("Gave up whatever had not committed.")
			if findErr == nil {
				p.line("The next job restores %s.", named(latest))
			} else {
				p.line("No checkpoint was found for the next job: %v", findErr)
			}
		})
	})
	cmd.Flags().BoolVar(&opts.Force, "force", false, "go ahead at once even if a job is alive, and stop it")
	return cmd
}
