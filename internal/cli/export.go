package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/shard"
	"github.com/cairnckpt/cairn/shard/safetensors"
)

type exportJSON struct {
	Checkpoint checkpointJSON `json:"checkpoint"`
	Files      []string       `json:"files"`
	Tensors    int            `json:"tensors"`
	Bytes      int64          `json:"bytes"`
	Omitted    []omissionJSON `json:"omitted"`
}

type omissionJSON struct {
	Name   string     `json:"name"`
	Rank   *int       `json:"rank"`
	Kind   shard.Kind `json:"kind"`
	Reason string     `json:"reason"`
}

func (a *app) export() *cobra.Command {
	var (
		which selection
		flags exportFlags
		opts  checkpoint.RunOptions
	)
	cmd := a.command(&cobra.Command{
		Use:   "export STORE OUT",
		Short: "Write safetensors, or a Hugging Face directory",
		Long: `Write the tensors of a checkpoint, by default the latest, as safetensors. Each
is whole, whatever layout it was saved in. The metadata and the step go with
them, and "format": "pt" unless the metadata has a format. Values that
safetensors cannot hold are left out, and named on standard error.

If OUT ends in / or is a directory, it gets what from_pretrained loads: the
weights, their index, and the side files that were imported or saved with them.
A fine-tune that has none can take its base model's, with --side-files.

Every byte is verified. The files appear only once they are all complete.`,
		Example: `  cairn export az://ckpt/llama model.safetensors --tag best
  cairn export az://ckpt/llama llama/ --dtype bf16 --max-shard-size 5GB
  cairn export az://ckpt/finetune tuned/ --side-files ./Llama-3.1-8B \
    --exclude 'opt.*' --strip-prefix net.`,
	}, func(ctx context.Context, args []string) error {
		out, err := parsePath(args[1])
		if err != nil {
			return usagef("OUT: %w", err)
		}
		asDirectory := os.IsPathSeparator(args[1][len(args[1])-1]) || isDirectory(out)
		if !asDirectory && len(flags.sideFrom) > 0 {
			return usagef("--side-files is for an export to a directory; end OUT with /")
		}
		s, err := a.openSnapshot(ctx, args[0], which.Selector, opts)
		if err != nil {
			return err
		}
		defer a.closeSnapshot(s)
		c := s.Checkpoint()
		if c.Status == checkpoint.StatusDamaged || c.Status == checkpoint.StatusRejected {
			a.stderr.say("note that %s is %s", named(c), c.Status)
		}

		export, dir := a.exportFile, filepath.Dir(out)
		if asDirectory {
			export, dir = a.exportDirectory, out
		}
		flags.write.Shared, flags.write.Progress = a.shared, a.progress("exporting")
		written, err := export(ctx, s, out, flags)
		a.sayOmitted(written.Omitted)
		if errors.Is(err, fs.ErrExist) && !flags.write.Overwrite {
			return fmt.Errorf("%w; --force replaces it", err)
		} else if err != nil {
			return err
		}
		a.sayLeftovers(dir)
		omitted := convertAll(written.Omitted, func(o safetensors.Omission) omissionJSON {
			return omissionJSON{o.Entry.Name, rankOrNull(o.Entry.Owner), o.Entry.Kind, o.Reason}
		})
		return report(a, exportJSON{newCheckpointJSON(c), written.Files, written.Tensors, written.Bytes, omitted}, func(p *page) {
			p.line("Exported %s (%s) of %s to:", count(written.Tensors, "tensor"), units.FormatBytes(written.Bytes), named(c))
			for _, file := range written.Files {
				p.line("  %s", file)
			}
		})
	})
	which.addFlags(a, cmd)
	flags.addFlags(cmd)
	addBandwidthFlag(cmd, &opts.Transfer)
	addReadOnlyFlag(cmd, &opts)
	return cmd
}

// sayLeftovers names the hidden folders of other exports to a directory. It does not delete them,
// since one may be in use, or may hold the old files that a killed export was replacing.
func (a *app) sayLeftovers(dir string) {
	names, _ := fs.Glob(os.DirFS(dir), ".safetensors-*") // The pattern is well formed.
	for _, name := range names {
		a.stderr.say("another export is running, or was killed and left %s; in that case delete it", filepath.Join(dir, name))
	}
}

func (a *app) exportFile(ctx context.Context, s *checkpoint.Snapshot, path string, flags exportFlags) (safetensors.Written, error) {
	opts, err := flags.options(s, nil)
	if err != nil {
		return safetensors.Written{}, err
	}
	written, err := safetensors.Write(ctx, path, s, opts)
	if err == nil && !strings.EqualFold(filepath.Ext(path), ".safetensors") {
		a.stderr.say("%s is in the safetensors format, but loaders go by a name that ends in .safetensors; for a directory, end OUT with /", path)
	}
	return written, err
}

func (a *app) exportDirectory(ctx context.Context, s *checkpoint.Snapshot, dir string, flags exportFlags) (safetensors.Written, error) {
	side, err := a.gatherSideFiles(ctx, s, flags.sideFrom)
	if err != nil {
		return safetensors.Written{}, err
	}
	opts, err := flags.options(s, side)
	if err != nil {
		return safetensors.Written{}, err
	}
	flags.dropExcluded(s, side)
	written, err := safetensors.WriteDirectory(ctx, dir, s, side, opts)
	if err == nil && opts.DType != "" && bytes.Contains(side["config.json"], []byte(`"quantization_config"`)) {
		a.stderr.say("the model is quantised, and --dtype may have rounded its scales too; without --dtype every bit is kept")
	}
	if err == nil && !hasConfig(dir) {
		a.stderr.say("%s has no config.json, which from_pretrained needs; --side-files takes the base model's from its directory or its store", dir)
	}
	return written, err
}

func hasConfig(dir string) bool {
	return slices.ContainsFunc([]string{"config.json", "adapter_config.json"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// sayOmitted names a per-rank value once, however many ranks have it.
func (a *app) sayOmitted(omitted []safetensors.Omission) {
	for i, o := range omitted {
		if i == 0 || o.Entry.Name != omitted[i-1].Entry.Name {
			a.stderr.say("left out %q: %s", o.Entry.Name, o.Reason)
		}
	}
}
