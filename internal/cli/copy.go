package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

func (a *app) copy() *cobra.Command {
	var (
		which    selection
		from, to checkpoint.RunOptions
		what     checkpoint.CopyOptions
	)
	cmd := a.command(&cobra.Command{
		Use:     "copy SRC DST",
		Aliases: []string{"cp"},
		Short:   "Copy checkpoints to another store",
		Long: `Copy one checkpoint, by default the latest, or all that DST lacks. A copy keeps
its step, metrics, pins and tags, and restores without SRC. If it is
interrupted, run it again to resume.

With --all, earlier copies get the pins, tags and metrics that their originals
have now, and are rejected if those were rolled back. Nothing is removed.

A copy becomes DST's latest, unless DST has checkpoints known to be later. To
put it in place of a sound one that DST's own job saved takes --force.
A job on DST that has not closed is treated as by cairn import.

Between Blob accounts the service moves the bytes, if it can be authorised to
read SRC; run cairn verify DST to check them. Otherwise they pass through this
machine, and are verified on the way.`,
		Example: `  cairn copy /lustre/runs/llama az://ckpt/llama --step 1000
  cairn copy az://ckpt/llama --all --bandwidth 500MB \
    "https://backup.blob.core.windows.net/ckpt/llama?$SAS"`,
	}, func(ctx context.Context, args []string) error {
		to.OnProgress, what.Checkpoint = a.progress("copying"), which.Selector
		src, err := a.openExisting(ctx, args[0], from)
		if err != nil {
			return err
		}
		dst, err := a.openRun(ctx, args[1], to)
		if err != nil {
			return err
		}
		if src.store.String() == dst.store.String() {
			return usagef("SRC and DST are the same store")
		}
		before, err := dst.List(ctx)
		if err != nil {
			return err
		}
		copies, err := dst.CopyFrom(ctx, src.Run, what)
		if err != nil && len(copies) == 0 {
			return err
		}
		if len(copies) > 0 {
			a.noteStepBack(ctx, dst, copies[len(copies)-1])
		}
		updated := updatedSince(ctx, dst, before)
		return errors.Join(err, report(a, convertAll(copies, newCheckpointJSON), func(p *page) {
			if len(copies)+len(updated) == 0 {
				p.line("Nothing to copy: %s is up to date.", dst.store)
			}
			if len(copies) > 0 {
				p.line("Copied %s to %s:", count(len(copies), "checkpoint"), dst.store)
				p.table(checkpointTable(copies))
			}
			if len(updated) > 0 {
				p.gap()
				p.line("Updated %s in %s:", count(len(updated), "earlier checkpoint"), dst.store)
				p.table(checkpointTable(updated))
			}
		}))
	})
	cmd.Flags().BoolVar(&what.All, "all", false, "copy every checkpoint whose status is ok and that DST lacks")
	which.addFlags(a, cmd, "all")
	addUploadFlags(cmd, &to.Transfer, &what.Force)
	addReadOnlyFlag(cmd, &from)
	return cmd
}

// updatedSince returns the checkpoints whose status, marks or metrics are no longer as they were.
func updatedSince(ctx context.Context, r run, before []checkpoint.Checkpoint) []checkpoint.Checkpoint {
	state := func(c checkpoint.Checkpoint) string { return fmt.Sprint(c.Status, c.Pins, c.Tags, c.Metrics) }
	was := map[checkpoint.ID]string{}
	for _, c := range before {
		was[c.ID] = state(c)
	}
	after, _ := r.List(ctx) // The report is not worth failing for.
	return slices.DeleteFunc(after, func(c checkpoint.Checkpoint) bool { return was[c.ID] == "" || was[c.ID] == state(c) })
}
