package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
)

type verdictJSON struct {
	checkpointJSON
	Result   string   `json:"result"`
	Problems []string `json:"problems"`
	Skipped  string   `json:"skipped"`
}

func (a *app) verify() *cobra.Command {
	var which selection
	var opts checkpoint.RunOptions
	cmd := a.command(&cobra.Command{
		Use:   "verify STORE",
		Short: "Read checkpoints and check every byte",
		Long: `Read every checkpoint, or the chosen one, and check every byte.

A bad checkpoint is marked damaged, so that jobs neither restore it nor borrow
from it, and the exit code is 4. A sound one loses that mark. Archived ones are
skipped; if nothing else was there to read, the exit code is 7.`,
		Example: `  cairn verify az://ckpt/llama
  cairn verify az://ckpt/llama --step 1000 --read-only`,
	}, func(ctx context.Context, args []string) error {
		opts.OnProgress = a.progress("verifying")
		r, err := a.openExisting(ctx, args[0], opts)
		if err != nil {
			return err
		}
		var chosen []checkpoint.Selector
		if which.given {
			chosen = append(chosen, which.Selector)
		}
		verdicts, err := r.Verify(ctx, chosen...)
		if err != nil && !errors.Is(err, checkpoint.ErrCorrupt) {
			a.sayProblems(verdicts)
			return err
		}
		if err == nil && len(verdicts) == 0 {
			return fmt.Errorf("%w: %s has none to verify", checkpoint.ErrNotFound, r.store)
		}
		if err == nil && !slices.ContainsFunc(verdicts, func(v checkpoint.Verdict) bool { return v.Skipped == "" }) {
			err = nothingVerified(verdicts[0])
		}
		doc := convertAll(verdicts, func(v checkpoint.Verdict) verdictJSON {
			return verdictJSON{newCheckpointJSON(v.Checkpoint), result(v), nonNilSlice(v.Problems), v.Skipped}
		})
		defer a.sayProblems(verdicts)
		return errors.Join(err, report(a, doc, func(p *page) {
			t := newTable("ID", ">STEP", ">SIZE", "RESULT", "WHY")
			for _, v := range doc {
				t.add(v.ID.String(), decimal(v.Step), units.FormatBytes(v.Bytes), v.Result, v.Skipped)
			}
			p.table(t)
		}))
	})
	which.addFlags(a, cmd)
	addBandwidthFlag(cmd, &opts.Transfer)
	addReadOnlyFlag(cmd, &opts)
	return cmd
}

func result(v checkpoint.Verdict) string {
	switch {
	case len(v.Problems) > 0:
		return "damaged"
	case v.Skipped != "":
		return "skipped"
	}
	return "ok"
}

func nothingVerified(v checkpoint.Verdict) error {
	c := v.Checkpoint
	if c.Status == checkpoint.StatusArchived || c.Status == checkpoint.StatusRehydrating {
		return fmt.Errorf("nothing was verified: %s is %w; see `cairn rehydrate --help`", named(c), checkpoint.ErrArchived)
	}
	return fmt.Errorf("nothing was verified: %s: %w", named(c), checkpoint.ErrGone)
}

func (a *app) sayProblems(verdicts []checkpoint.Verdict) {
	for _, v := range verdicts {
		for _, problem := range v.Problems {
			a.stderr.say("%s: %s", named(v.Checkpoint), problem)
		}
	}
}
