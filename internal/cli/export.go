package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"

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
		which   selection
		include globs
		opts    checkpoint.RunOptions
		write   safetensors.WriteOptions
	)
	cmd := a.command(&cobra.Command{
		Use:   "export STORE OUT.safetensors",
		Short: "Write a checkpoint's tensors as safetensors",
		Long: `Write the tensors of a checkpoint, by default the latest, as safetensors. Each is
whole, whatever layout it was saved in, and the metadata goes with them, with
"format": "pt" unless it has a format. Values that safetensors cannot hold are left
out, and named on standard error.

Every byte is verified. The files appear only once they are all complete.`,
		Example: `  cairn export az://ckpt/llama model.safetensors
  cairn export az://ckpt/llama model.safetensors --tag best --include 'model.*' --max-shard-size 5GB`,
	}, func(ctx context.Context, args []string) error {
		if _, err := parsePath(args[1]); err != nil {
			return usagef("OUT: %w", err)
		}
		write.Shared, write.Progress = a.shared, a.progress("exporting")
		r, err := a.openExisting(ctx, args[0], opts)
		if err != nil {
			return err
		}
		s, err := r.Open(ctx, which.Selector)
		if err != nil {
			return err
		}
		defer a.closeSnapshot(s)
		if err := include.check(s.Entries()); err != nil {
			return err
		}
		c := s.Checkpoint()
		if c.Status == checkpoint.StatusDamaged || c.Status == checkpoint.StatusRejected {
			a.stderr.say("note that %s is %s", named(c), c.Status)
		}

		write.Include, write.Metadata = include.match, withFormat(s.Metadata())
		written, err := safetensors.Write(ctx, args[1], s, write)
		a.sayOmitted(written.Omitted)
		if errors.Is(err, fs.ErrExist) && !write.Overwrite {
			return fmt.Errorf("%w; --force replaces it", err)
		} else if err != nil {
			return err
		}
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
	which.addFlags(cmd)
	include.addFlag(cmd)
	cmd.Flags().Var(sizeFlag(&write.MaxFileSize), "max-shard-size", "split into numbered files of at most this size, with an index")
	cmd.Flags().BoolVar(&write.Overwrite, "force", false, "replace an earlier export")
	addBandwidthFlag(cmd, &opts.Transfer)
	addReadOnlyFlag(cmd, &opts)
	return cmd
}

// withFormat adds the key without which Hugging Face's loaders refuse a file, unless it is there.
func withFormat(metadata map[string]string) map[string]string {
	with := map[string]string{"format": "pt"}
	maps.Copy(with, metadata)
	return with
}

// sayOmitted names a per-rank value once, however many ranks have it.
func (a *app) sayOmitted(omitted []safetensors.Omission) {
	for i, o := range omitted {
		if i == 0 || o.Entry.Name != omitted[i-1].Entry.Name {
			a.stderr.say("left out %q: %s", o.Entry.Name, o.Reason)
		}
	}
}
