package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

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
		return report(a, repairJSON{repaired, convertAll(found, newCheckpointJSON)}, func(p *page) {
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
