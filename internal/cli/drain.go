package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

type drainJSON struct {
	Shards    int              `json:"shards"`
	Committed []checkpointJSON `json:"committed"`
	Waiting   []string         `json:"waiting"`
}

func (a *app) drain() *cobra.Command {
	var opts checkpoint.RunOptions
	cmd := a.command(&cobra.Command{
		Use:   "drain STORE",
		Short: "Upload what a dead job left in this node's spool",
		Long: `Upload what a dead job left in this node's spool, and commit the newest save
that is then whole. Run it on each node whose disk survived: the last to finish
commits, and the others succeed and say what is still missing.

A restarted job does the same by itself, so this is for nodes that are about to
go. If the job seems to be alive, it warns and goes ahead.`,
		Example: `  cairn drain --spool /mnt/nvme/spool az://ckpt/llama
  srun --ntasks-per-node 1 cairn drain --spool /mnt/nvme/spool az://ckpt/llama`,
	}, func(ctx context.Context, args []string) error {
		opts.OnProgress = a.progress("draining")
		r, err := a.openExisting(ctx, args[0], opts)
		if err != nil {
			return err
		}
		d, err := r.Drain(ctx)
		if err != nil {
			return err
		}
		return report(a, drainJSON{d.Shards, convertAll(d.Committed, newCheckpointJSON), nonNilSlice(d.Waiting)}, func(p *page) {
			if d.Shards == 0 {
				p.line("%s has nothing of this run to upload.", opts.Spool)
			} else {
				p.line("Drained %s.", count(d.Shards, "shard"))
			}
			for _, c := range d.Committed {
				p.line("Committed %s.", named(c))
			}
			for _, lack := range d.Waiting {
				p.line("Still waiting: %s", lack)
			}
		})
	})
	requireSpoolFlag(cmd, &opts)
	addBandwidthFlag(cmd, &opts.Transfer)
	return cmd
}
