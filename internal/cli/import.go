package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

// stepKey is the key under which an export's metadata carries the step to an import.
const stepKey = "cairn.step"

type importJSON struct {
	checkpointJSON
	SideFiles []string `json:"side_files"`
	LeftOut   []string `json:"left_out"`
	Warnings  []string `json:"warnings"`
}

func (a *app) importFiles() *cobra.Command {
	var (
		opts                     checkpoint.RunOptions
		step                     *int64
		variant                  string
		incremental, noSideFiles bool
	)
	what := checkpoint.ImportOptions{Metrics: map[string]float64{}}
	cmd := a.command(&cobra.Command{
		Use:   "import PATH STORE",
		Short: "Add safetensors to a store as its latest checkpoint",
		Long: `Add safetensors to a store as its latest checkpoint, with their names, types,
bits and metadata. PATH is a file, an index file, a Hugging Face directory, or a
directory of PyTorch DCP's per-rank safetensors. For a .pt file, or a directory
in DCP's usual format, run python -m cairnckpt import.

A directory's side files, such as its config and tokenizer, are kept for an
export. Whatever is left out is named on standard error.

The store's other checkpoints stay. If a job is alive on it, the import is
refused. Just after a crash it takes up to 75 seconds to be sure that none is.
What a dead job left in its spools is kept, for the next job or cairn drain to
commit.`,
		Example: `  cairn import model.safetensors /lustre/runs/finetune
  cairn import ./Llama-3.1-8B az://ckpt/finetune --step 1000 --compress on
  cairn import ./unet az://ckpt/unet --variant fp16`,
	}, func(ctx context.Context, args []string) error {
		path, err := parsePath(args[0])
		if err != nil {
			return usagef("PATH: %w", err)
		}
		files, err := safetensors.OpenVariant(path, variant)
		if err != nil {
			return err
		}
		defer func() { _ = files.Close() }() // they were only read
		doc, state := a.describeWeights(files), files.State()
		if isDirectory(path) && !noSideFiles {
			if err := a.addSideFiles(path, state, &doc); err != nil {
				return err
			}
		}
		what.Metadata = files.Metadata()
		if carried, err := units.ParseCount(what.Metadata[stepKey]); err == nil {
			what.Step = carried
			delete(what.Metadata, stepKey)
		}
		if step != nil {
			what.Step = *step
		}

		opts.Transfer.FullUploads, opts.OnProgress = !incremental, a.progress("importing")
		r, err := a.openRun(ctx, args[1], opts)
		if err != nil {
			return err
		}
		c, err := r.Import(ctx, state, what)
		if err != nil {
			return err
		}
		a.noteStepBack(ctx, r, c)
		doc.checkpointJSON = newCheckpointJSON(c)
		return report(a, doc, func(p *page) {
			p.line("Imported %s as %s: %s, stored in %s.",
				count(len(files.Entries()), "tensor"), named(c), units.FormatBytes(c.Bytes), units.FormatBytes(c.StoredBytes))
			if len(doc.SideFiles) > 0 {
				p.line("Kept with them: %s", strings.Join(doc.SideFiles, ", "))
			}
		})
	})
	cmd.Flags().Var(once(&step, "N", optional(parseNumber[int64])), "step", "the new checkpoint's step (default: that of an export, or else 0)")
	cmd.Flags().Var(metricFlag(what.Metrics), "metric", "give it a metric, such as loss=0.25 (repeatable)")
	cmd.Flags().Var(once(&variant, "NAME", parseName), "variant", "take this variant of a directory's weights, such as fp16")
	cmd.Flags().BoolVar(&noSideFiles, "no-side-files", false, "take only the weights of a directory")
	cmd.Flags().BoolVar(&incremental, "incremental", true, "borrow the chunks that the latest checkpoint has; =false uploads all")
	addUploadFlags(cmd, &opts.Transfer, &what.Force)
	return cmd
}

// describeWeights starts an import's report, and warns if the files may not be all that was meant.
func (a *app) describeWeights(files *safetensors.Files) importJSON {
	doc := importJSON{SideFiles: []string{}, LeftOut: nonNilSlice(files.LeftOut()), Warnings: []string{}}
	for _, name := range doc.LeftOut {
		a.stderr.say("left out %s, which is not part of the set that the directory makes; it can be imported to a store of its own", name)
	}
	if warning := files.Warning(); warning != "" {
		a.stderr.say("%s", warning)
		doc.Warnings = append(doc.Warnings, warning)
	}
	return doc
}

// addSideFiles puts a directory's side files in the state, and in the report.
func (a *app) addSideFiles(dir string, state shard.State, doc *importJSON) error {
	side, leftOut, err := safetensors.ReadSideFiles(dir)
	if err != nil {
		return fmt.Errorf("%w; --no-side-files does without them", err)
	}
	for name, v := range side.State() {
		if _, taken := state[name]; taken {
			return fmt.Errorf("a tensor and a side file would both be called %q; give --no-side-files", name)
		}
		state[name] = v
	}
	a.sayNotSideFiles(leftOut)
	doc.SideFiles = nonNilSlice(slices.Sorted(maps.Keys(side)))
	doc.LeftOut = append(doc.LeftOut, leftOut...)
	return nil
}

func (a *app) sayNotSideFiles(paths []string) {
	if len(paths) > 0 {
		a.stderr.say("left out what is too large for a side file, or no kind of one: %s", strings.Join(paths, ", "))
	}
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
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
