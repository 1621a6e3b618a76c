package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/format"
)

func (a *app) prefetch() *cobra.Command {
	var which selection
	var opts checkpoint.RunOptions
	var ranks format.Ranks
	cmd := a.command(&cobra.Command{
		Use:   "prefetch STORE",
		Short: "Download a checkpoint into this node's spool",
		Long: `Download a checkpoint, by default the latest, into this node's spool, so that a
job which starts here restores from the local disk.`,
		Example: `  cairn prefetch az://ckpt/llama --spool /mnt/nvme/spool
  cairn prefetch az://ckpt/llama --spool /mnt/nvme/spool --ranks 8-15`,
	}, func(ctx context.Context, args []string) error {
		opts.OnProgress = a.progress("prefetching")
		r, err := a.openExisting(ctx, args[0], opts)
		if err != nil {
			return err
		}
		c, err := r.Find(ctx, which.Selector)
		if err != nil {
			return err
		}
		wanted := func(rank int) bool { return len(ranks) == 0 || ranks.Contains(rank) }
		shards := format.Missing(c.World, func(rank int) bool { return !wanted(rank) })
		if len(shards) == 0 {
			return usagef("--ranks %s: %s was saved by %s", ranks, named(c), count(c.World, "rank"))
		}
		if c, err = r.Prefetch(ctx, checkpoint.WithID(c.ID), wanted); err != nil {
			return err
		}
		return a.reportOne(c, "Prefetched %s of %s into %s.", shards.Named(), named(c), opts.Spool)
	})
	requireSpoolFlag(cmd, &opts)
	which.addFlags(a, cmd)
	cmd.Flags().Var(once(&ranks, "LIST", parseText[format.Ranks]), "ranks", "only the shards that these ranks saved, such as 0-3,7")
	addBandwidthFlag(cmd, &opts.Transfer)
	addReadOnlyFlag(cmd, &opts)
	return cmd
}
