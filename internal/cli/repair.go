package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

type repairJSON struct {
	Repaired    bool             `json:"repaired"`
	Checkpoints []checkpointJSON `json:"checkpoints"`
}

func (a *app) repair() *cobra.Command {
	return a.command(&cobra.Command{
		Use:   "repair STORE",
		Short: "Mend a catalog that is lost, damaged or copied over",
		Long: `Mend the catalog. Stop all jobs on the store first. A sound catalog is left as
it is.

If a tool such as rsync or rclone has copied one version of the store over
another, the newest of their catalogs is taken, with the pins and tags of all.
If the tool was interrupted, let it finish first.

Otherwise it is rebuilt from the checkpoints themselves, verifying each. Pins
and tags were lost with the catalog, so every checkpoint is pinned as
"repaired". Pin those that must stay, and then remove that pin from all.`,
		Example: `  cairn repair az://ckpt/llama
  cairn unpin az://ckpt/llama --all --name repaired`,
	}, func(ctx context.Context, args []string) error {
		at, err := a.openPlace(ctx, args[0])
		if err != nil {
			return err
		}
		found, repaired, err := checkpoint.Repair(ctx, at.store, a.withGlobals(checkpoint.RunOptions{OnProgress: a.progress("verifying")}))
		if err == nil && !repaired {
			err = a.checkUsed(ctx, at)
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
			if slices.ContainsFunc(found, func(c checkpoint.Checkpoint) bool { return !hasPin(c, catalog.RepairPin) }) {
				p.line("Took the newest of the store's catalogs, which has %s. `cairn verify STORE` checks their bytes.", count(len(found), "checkpoint"))
				return
			}
			p.line("Rebuilt the catalog with %s.", count(len(found), "checkpoint"))
			p.line("Pin those that must stay, then run `cairn unpin STORE --all --name repaired` to let pruning resume.")
		})
	})
}
