package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

func (a *app) rm() *cobra.Command {
	var which selection
	cmd := a.command(&cobra.Command{
		Use:   "rm STORE",
		Short: "Delete one checkpoint",
		Long: `Delete the chosen checkpoint, apart from the chunks that others borrow. It
refuses one that is pinned or tagged, and the latest: to go back from that, roll
back. To delete them all, use cairn delete-run.`,
		Example: `  cairn rm az://ckpt/llama --step 1000
  cairn rm az://ckpt/llama --id 3-17`,
	}, func(ctx context.Context, args []string) error {
		if err := which.require(); err != nil {
			return err
		}
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		c, err := r.Remove(ctx, which.Selector)
		if err != nil && c.ID != (checkpoint.ID{}) {
			return fmt.Errorf("%s is no longer listed, but some objects remain; the next prune tries them again:\n%w", named(c), err)
		} else if err != nil {
			return err
		}
		return a.reportOne(c, "Removed %s.", named(c))
	})
	which.addFlags(a, cmd)
	return cmd
}
