package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

func (a *app) importFiles() *cobra.Command {
	var opts checkpoint.RunOptions
	what := checkpoint.ImportOptions{Metrics: map[string]float64{}}
	var incremental bool
	cmd := a.command(&cobra.Command{
		Use:   "import PATH STORE",
		Short: "Add safetensors to a store as its latest checkpoint",
		Long: `Add safetensors to a store as its latest checkpoint, with their names, types,
bits and metadata. PATH is a file, an index file or a Hugging Face directory.

The store's other checkpoints stay. If a job is alive on it, the import is refused.
Just after a crash it takes up to 75 seconds to be sure that none is. What a dead job
left in its spools is kept, for the next job or cairn drain to commit.`,
		Example: `  cairn import model.safetensors /lustre/runs/finetune
  cairn import ./Llama-3.1-8B az://ckpt/finetune --step 1000 --compress on`,
	}, func(ctx context.Context, args []string) error {
		if _, err := parsePath(args[0]); err != nil {
			return usagef("PATH: %w", err)
		}
		files, err := safetensors.Open(args[0])
		if err != nil {
			return err
		}
		defer func() { _ = files.Close() }() // they were only read
		for _, name := range files.LeftOut() {
			a.stderr.say("left out %s, which is not part of the set that the directory makes; it can be imported to a store of its own", name)
		}

		opts.Transfer.FullUploads, opts.OnProgress = !incremental, a.progress("importing")
		r, err := a.openRun(ctx, args[1], opts)
		if err != nil {
			return err
		}
		what.Metadata = files.Metadata()
		c, err := r.Import(ctx, files.State(), what)
		if err != nil {
			return err
		}
		a.noteStepBack(ctx, r, c)
		return a.reportOne(c, "Imported %s as %s: %s, stored in %s.",
			count(len(files.Entries()), "tensor"), named(c), units.FormatBytes(c.Bytes), units.FormatBytes(c.StoredBytes))
	})
	cmd.Flags().Var(once(&what.Step, "N", parseNumber), "step", "the new checkpoint's step (default 0)")
	cmd.Flags().Var(metricFlag(what.Metrics), "metric", "give it a metric, such as loss=0.25 (repeatable)")
	cmd.Flags().BoolVar(&incremental, "incremental", true, "borrow the chunks that the latest checkpoint has; =false uploads all")
	addUploadFlags(cmd, &opts.Transfer, &what.Force)
	return cmd
}

func metricFlag(into map[string]float64) *value {
	return &value{kind: "NAME=VALUE", repeat: true, set: func(text string) error {
		name, number, _ := strings.Cut(text, "=")
		v, err := strconv.ParseFloat(number, 64)
		if err != nil || name == "" {
			return errors.New("want a name and a number, such as loss=0.25")
		}
		into[name] = v
		return nil
	}}
}
