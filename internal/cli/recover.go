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
		Long: `Upload what a dead job left in this node's spool, and commit the newest save that
is then whole. Run it on each node whose disk survived: the last to finish
commits, and the others succeed and say what is still missing.

A restarted job does the same by itself, so this is for nodes that are about to go.`,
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
		return report(a, drainJSON{d.Shards, each(d.Committed, newCheckpointJSON), list(d.Waiting)}, func(p *page) {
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

A job does not start while it cannot upload a save that the last job left. Use this
only if the cause cannot be mended: the steps since the latest checkpoint are lost.`,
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
	cmd.Flags().BoolVar(&opts.Force, "force", false, "go ahead even if a job may be running, and stop it")
	return cmd
}

type rollbackJSON struct {
	checkpointJSON
	Rejected []checkpoint.ID `json:"rejected"`
}

func (a *app) rollback() *cobra.Command {
	var which selection
	cmd := a.command(&cobra.Command{
		Use:   "rollback STORE",
		Short: "Make an earlier checkpoint the latest",
		Long: `Make a checkpoint the one that the next job restores. Later ones are rejected: no
restart brings them back, and they can be read until they are pruned. A job that
is running is stopped at its next call.`,
		Example: "  cairn rollback az://ckpt/llama --step 41000",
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
	which.addFlags(cmd)
	return cmd
}

type repairJSON struct {
	Repaired    bool             `json:"repaired"`
	Checkpoints []checkpointJSON `json:"checkpoints"`
}

func (a *app) repair() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "repair STORE",
		Short: "Rebuild a lost or damaged catalog",
		Long: `Rebuild a lost or damaged catalog from the checkpoints themselves, verifying each.
Stop all jobs on the store first. A sound catalog is left as it is.

Pins and tags were lost with the catalog, so every checkpoint is pinned as
"repaired". Pin those that must stay, and then remove that pin from all.`,
		Example: `  cairn repair az://ckpt/llama
  cairn unpin az://ckpt/llama --all --name repaired`,
	}, func(ctx context.Context, args []string) error {
		store, err := a.openStore(ctx, args[0])
		if err != nil {
			return err
		}
		found, repaired, err := checkpoint.Repair(ctx, store, a.withGlobals(checkpoint.RunOptions{OnProgress: a.progress("verifying")}))
		if err == nil && !repaired {
			err = checkUsed(ctx, store)
		}
		if err != nil {
			return err
		}
		return report(a, repairJSON{repaired, each(found, newCheckpointJSON)}, func(p *page) {
			if !repaired {
				p.line("The catalog is sound, and nothing was changed. `cairn verify STORE` checks the checkpoints.")
				return
			}
			p.table(checkpointTable(found))
			p.gap()
			p.line("Rebuilt the catalog with %s.", count(len(found), "checkpoint"))
			p.line("Pin those that must stay, then run `cairn unpin STORE --all --name repaired` to let pruning resume.")
		})
	})
}
