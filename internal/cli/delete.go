package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
)

type deletedJSON struct {
	DryRun      bool             `json:"dry_run"`
	Store       string           `json:"store"`
	Checkpoints []checkpointJSON `json:"checkpoints"`
	FreedBytes  int64            `json:"freed_bytes"`
	Emptied     bool             `json:"emptied"`
	Left        []string         `json:"left"`
}

func (a *app) deleteRun() *cobra.Command {
	var opts checkpoint.DeleteOptions
	cmd := a.command(&cobra.Command{
		Use:   "delete-run STORE",
		Short: "Delete a whole run",
		Long: `Delete a whole run: its checkpoints, its uncommitted saves and its catalog.
Files that are not Cairn's stay, and so do other runs below it. If it is
interrupted, run it again.

It refuses a run that has a pin or a tag, or whose job is alive. Just after a
crash it takes up to 75 seconds to be sure that none is.`,
		Example: `  cairn delete-run az://ckpt/sweep/lr-0.1 --dry-run
  cairn delete-run az://ckpt/sweep/lr-0.1 --pinned`,
	}, func(ctx context.Context, args []string) error {
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		a.progress("deleting")
		d, err := r.Delete(ctx, opts)
		if err != nil {
			return err
		}
		doc := deletedJSON{opts.DryRun, r.store.String(), convertAll(d.Checkpoints, newCheckpointJSON), d.Bytes, d.Emptied, nonNilSlice(d.Left)}
		return report(a, doc, func(p *page) {
			what := fmt.Sprintf("%s (%s)", count(len(d.Checkpoints), "checkpoint"), units.FormatBytes(d.Bytes))
			switch {
			case opts.DryRun:
				p.table(checkpointTable(d.Checkpoints))
				p.gap()
				p.line("Would delete the run at %s, with %s. Nothing was changed.", r.store, what)
			case d.Emptied:
				p.line("Deleted %s from %s.", what, r.store)
				p.line("The empty run stays while its job may be alive, or files that are not Cairn's lie among its saves. Run this again once they have gone.")
			default:
				p.line("Deleted the run at %s, with %s.", r.store, what)
				if len(d.Left) > 0 {
					p.line("Left what is not the run's: %s", strings.Join(d.Left, ", "))
				}
			}
		})
	})
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "make the same checks, and change nothing")
	cmd.Flags().BoolVar(&opts.Pinned, "pinned", false, "go ahead even if checkpoints are pinned or tagged")
	cmd.Flags().BoolVar(&opts.Force, "force", false, "go ahead at once even if a job is alive, and stop it")
	return cmd
}
