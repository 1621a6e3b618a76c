package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
)

type spooledJSON struct {
	Name           string          `json:"name"`
	Store          string          `json:"store"`
	Modified       time.Time       `json:"modified"`
	CacheBytes     int64           `json:"cache_bytes"`
	UndrainedBytes int64           `json:"undrained_bytes"`
	Undrained      []undrainedJSON `json:"undrained"`
}

type undrainedJSON struct {
	ID    checkpoint.ID `json:"id"`
	Step  *int64        `json:"step"`
	Ranks []int         `json:"ranks"`
}

type cleanJSON struct {
	DryRun     bool          `json:"dry_run"`
	FreedBytes int64         `json:"freed_bytes"`
	Runs       []cleanedJSON `json:"runs"`
}

type cleanedJSON struct {
	spooledJSON
	FreedBytes int64 `json:"freed_bytes"`
	Discarded  bool  `json:"discarded"`
}

const drainAdvice = "To upload undrained saves, run `cairn drain STORE --spool DIR`. To delete them, run `cairn spool clean DIR --discard NAME`."

func (a *app) spool() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spool",
		Short: "List or clean what runs have left on this node's disk",
		Args:  cobra.NoArgs, // Left alone, cobra answers an unknown subcommand with help and success.
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(a.spoolList(), a.spoolClean())
	return cmd
}

func (a *app) spoolList() *cobra.Command {
	return a.command(&cobra.Command{
		Use:     "ls DIR",
		Aliases: []string{"list"},
		Short:   "Show what a spool holds of each run",
		Long: `Show what a spool holds of each run, starting with the longest unused. It asks
no store, and is safe beside any job.

CACHE is copies of what the store has. UNDRAINED may be the only copy of a save,
or a save that is being written. If another node has committed that save since,
cairn drain finds out, and it then counts as cache.`,
		Example: "  cairn spool ls /mnt/nvme/spool",
	}, func(ctx context.Context, args []string) error {
		dir, err := parsePath(args[0])
		if err != nil {
			return usagef("DIR: %w", err)
		}
		runs, err := checkpoint.ListSpool(ctx, dir)
		if len(runs) == 0 && err != nil {
			return err
		}
		return errors.Join(err, report(a, convertAll(runs, newSpooledJSON), func(p *page) {
			t := newTable("NAME", ">USED", ">CACHE", ">UNDRAINED", "STEPS", "STORE")
			var cache, undrained int64
			for _, r := range runs {
				t.add(r.Name, age(r.Modified), units.FormatBytes(r.CacheBytes), units.FormatBytes(r.UndrainedBytes), undrainedSteps(r), storeOf(r))
				cache, undrained = cache+r.CacheBytes, undrained+r.UndrainedBytes
			}
			p.table(t)
			p.gap()
			p.line("%s is only a cache, and %s may be the only copy.", units.FormatBytes(cache), units.FormatBytes(undrained))
			if undrained > 0 {
				p.line(drainAdvice)
			}
		}))
	})
}

func (a *app) spoolClean() *cobra.Command {
	var opts checkpoint.CleanOptions
	cmd := a.command(&cobra.Command{
		Use:   "clean DIR",
		Short: "Delete a spool's caches",
		Long: `Delete the caches in a spool. That is safe beside any job, and costs a run no
more than a download when it next restores.

Undrained saves stay, unless --discard names their run. Stop its job first.`,
		Example: `  cairn spool clean /mnt/nvme/spool
  cairn spool clean /mnt/nvme/spool --discard 3f9a1c07.5be2`,
	}, func(ctx context.Context, args []string) error {
		dir, err := parsePath(args[0])
		if err != nil {
			return usagef("DIR: %w", err)
		}
		runs, err := checkpoint.CleanSpool(ctx, dir, opts)
		if len(runs) == 0 && err != nil {
			return err
		}
		doc := cleanJSON{DryRun: opts.DryRun, Runs: []cleanedJSON{}}
		for _, r := range runs {
			doc.FreedBytes += r.FreedBytes
			doc.Runs = append(doc.Runs, cleanedJSON{newSpooledJSON(r.SpooledRun), r.FreedBytes, r.Discarded})
		}
		return errors.Join(err, report(a, doc, func(p *page) {
			t, kept := newTable("NAME", ">FREES", "UNDRAINED", "STORE"), false
			for _, r := range runs {
				t.add(r.Name, units.FormatBytes(r.FreedBytes), undrainedFate(r), storeOf(r.SpooledRun))
				kept = kept || r.UndrainedBytes > 0 && !r.Discarded
			}
			p.table(t)
			p.gap()
			if opts.DryRun {
				p.line("Would free %s. Nothing was changed.", units.FormatBytes(doc.FreedBytes))
			} else {
				p.line("Freed %s.", units.FormatBytes(doc.FreedBytes))
			}
			if kept {
				p.line(drainAdvice)
			}
		}))
	})
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "say what would be freed, and change nothing")
	cmd.Flags().Var(many(&opts.Discard, "NAME", parseName), "discard", "delete this run's undrained saves too; its name or store, as listed (repeatable)")
	return cmd
}

func newSpooledJSON(r checkpoint.SpooledRun) spooledJSON {
	return spooledJSON{r.Name, r.Store, r.Modified.UTC(), r.CacheBytes, r.UndrainedBytes, convertAll(r.Undrained, func(s checkpoint.SpooledSave) undrainedJSON {
		doc := undrainedJSON{ID: s.ID, Ranks: s.Ranks}
		if s.Step >= 0 {
			doc.Step = &s.Step
		}
		return doc
	})}
}

func storeOf(r checkpoint.SpooledRun) string { return cmp.Or(r.Store, "not recorded") }

// undrainedSteps lists the steps of a run's undrained saves, as far as they can be read.
func undrainedSteps(r checkpoint.SpooledRun) string {
	known := slices.DeleteFunc(slices.Clone(r.Undrained), func(s checkpoint.SpooledSave) bool { return s.Step < 0 })
	return strings.Join(convertAll(known, func(s checkpoint.SpooledSave) string { return decimal(s.Step) }), ", ")
}

func undrainedFate(r checkpoint.CleanedRun) string {
	switch {
	case r.UndrainedBytes == 0:
		return ""
	case r.Discarded:
		return units.FormatBytes(r.UndrainedBytes) + " discarded"
	}
	return units.FormatBytes(r.UndrainedBytes) + " kept"
}
