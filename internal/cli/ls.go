package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

func (a *app) ls() *cobra.Command {
	return a.command(&cobra.Command{
		Use:     "ls STORE",
		Aliases: []string{"list"},
		Short:   "List the checkpoints, oldest first",
		Long: `List the checkpoints, oldest first.

SIZE is the size of the state. STORED is what the checkpoint added to the store,
after compression and after borrowing unchanged chunks from older ones. NAN
counts the tensors that hold a NaN, and ` + "`cairn inspect`" + ` names them.`,
		Example: `  cairn ls az://ckpt/llama
  cairn ls /lustre/runs/llama --json | jq '.[-1].step'`,
	}, func(ctx context.Context, args []string) error {
		r, err := a.openRun(ctx, args[0], checkpoint.RunOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		checkpoints, err := r.List(ctx)
		if err != nil {
			return err
		}
		if len(checkpoints) == 0 {
			a.explainEmpty(ctx, r.place)
		}
		return report(a, convertAll(checkpoints, newCheckpointJSON), func(p *page) { p.table(checkpointTable(checkpoints)) })
	})
}
