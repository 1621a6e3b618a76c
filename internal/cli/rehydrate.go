package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

func (a *app) rehydrate() *cobra.Command {
	var which selection
	cmd := a.command(&cobra.Command{
		Use:   "rehydrate STORE",
		Short: "Bring a checkpoint out of the archive tier",
		Long: `Start to bring a checkpoint out of the archive tier, which takes hours. Run it
again until it reports the checkpoint ready; with --json, until the status is no
longer "rehydrating".`,
		Example: "  cairn rehydrate az://ckpt/llama --step 1000",
	}, func(ctx context.Context, args []string) error {
		if err := which.require(); err != nil {
			return err
		}
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		c, err := r.Rehydrate(ctx, which.Selector)
		switch {
		case err != nil:
			return err
		case c.Status == checkpoint.StatusRehydrating:
			return a.reportOne(c, "%s is rehydrating, which takes hours. Run this again to see whether it is done.", named(c))
		case c.Status == checkpoint.StatusOK:
			return a.reportOne(c, "%s is ready.", named(c))
		}
		return a.reportOne(c, "%s is %s.", named(c), c.Status)
	})
	which.addFlags(a, cmd)
	return cmd
}
