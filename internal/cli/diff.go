package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/shard"
)

type diffJSON struct {
	From    checkpointJSON   `json:"from"`
	To      checkpointJSON   `json:"to"`
	Same    bool             `json:"same"`
	Entries []differenceJSON `json:"entries"`
}

type differenceJSON struct {
	Name   string            `json:"name"`
	Rank   *int              `json:"rank"`
	Change checkpoint.Change `json:"change"`
	From   *formJSON         `json:"from"`
	To     *formJSON         `json:"to"`
}

func (a *app) diff() *cobra.Command {
	var from, to selection
	var include globs
	cmd := a.command(&cobra.Command{
		Use:   "diff STORE [OTHER]",
		Short: "Compare two checkpoints, of one run or two",
		Long: `Show the values that were added, removed, reshaped, retyped or changed, bit for
bit. It compares a run's latest checkpoint with the one before, or the latest of
STORE with the latest of OTHER. The exit code is 0 whether or not they differ.

It goes by stored checksums, and reads only the values that the two have cut
differently, as after resharding.

WHICH is a step, an id such as 3-17, a tag, or "latest". For a tag that looks
like one of the others, write tag:NAME.`,
		Example: `  cairn diff az://ckpt/llama
  cairn diff az://ckpt/llama --from 10k --to best
  cairn diff az://ckpt/base az://ckpt/finetune --include 'model.*'`,
	}, func(ctx context.Context, args []string) error {
		opts := checkpoint.RunOptions{ReadOnly: true}
		a.progress("comparing")
		after, err := a.openSnapshot(ctx, args[len(args)-1], to.Selector, opts)
		if err != nil {
			return err
		}
		defer a.closeSnapshot(after)
		r, err := a.openExisting(ctx, args[0], opts)
		if err == nil && len(args) == 1 && !from.given {
			from.Selector, err = previous(ctx, r, after.Checkpoint())
		}
		if err != nil {
			return err
		}
		before, err := r.Open(ctx, from.Selector)
		if err != nil {
			return err
		}
		defer a.closeSnapshot(before)
		if err := include.check("include", names(before.Entries(), after.Entries())); err != nil {
			return err
		}
		differences, err := checkpoint.Diff(ctx, before, after, include.selects)
		if err != nil {
			return err
		}
		doc := diffJSON{
			From: newCheckpointJSON(before.Checkpoint()), To: newCheckpointJSON(after.Checkpoint()), Entries: convertAll(differences, newDifferenceJSON),
			Same: !slices.ContainsFunc(differences, func(d checkpoint.Difference) bool { return d.Change != checkpoint.ChangeNone }),
		}
		return report(a, doc, doc.print)
	})
	cmd.Flags().Var(once(&from, "WHICH", parseWhich), "from", "the checkpoint of STORE to start from")
	cmd.Flags().Var(once(&to, "WHICH", parseWhich), "to", "the checkpoint to compare it with, of OTHER if that is given")
	a.completeFlag(cmd, "from", firstStore, offerAny)
	a.completeFlag(cmd, "to", lastStore, offerAny)
	include.addFlag(cmd)
	return cmd
}

// parseWhich reads a checkpoint that is named by one word.
func parseWhich(text string) (selection, error) {
	if id, err := parseText[checkpoint.ID](text); err == nil {
		return selection{checkpoint.WithID(id), true}, nil
	}
	if step, err := units.ParseCount(text); err == nil {
		return selection{checkpoint.AtStep(step), true}, nil
	}
	if strings.EqualFold(text, "latest") {
		return selection{checkpoint.Latest(), true}, nil
	}
	tag, err := parseName(strings.TrimPrefix(text, "tag:"))
	return selection{checkpoint.Tagged(tag), true}, err
}

// previous chooses the newest checkpoint before c whose status is ok.
func previous(ctx context.Context, r run, c checkpoint.Checkpoint) (checkpoint.Selector, error) {
	all, err := r.List(ctx)
	if err != nil {
		return checkpoint.Selector{}, err
	}
	at := slices.IndexFunc(all, func(other checkpoint.Checkpoint) bool { return other.ID == c.ID })
	for _, earlier := range slices.Backward(all[:max(at, 0)]) {
		if earlier.Status == checkpoint.StatusOK {
			return checkpoint.WithID(earlier.ID), nil
		}
	}
	return checkpoint.Selector{}, fmt.Errorf("%w: %s has none before %s to compare it with; give --from, or a second store", checkpoint.ErrNotFound, r.store, named(c))
}

func newDifferenceJSON(d checkpoint.Difference) differenceJSON {
	form := func(e *shard.Entry) *formJSON {
		if e == nil {
			return nil
		}
		return new(newFormJSON(*e))
	}
	return differenceJSON{d.Entry().Name, rankOrNull(d.Entry().Owner), d.Change, form(d.From), form(d.To)}
}

func (doc diffJSON) print(p *page) {
	t, counts := newTable("CHANGE", "NAME", ">RANK", "FORM"), map[checkpoint.Change]int{}
	for _, d := range doc.Entries {
		counts[d.Change]++
		if d.Change == checkpoint.ChangeNone {
			continue
		}
		var forms []string
		for _, f := range []*formJSON{d.From, d.To} {
			if f != nil {
				forms = append(forms, strings.TrimSpace(f.typeName()+" "+f.shapeText()))
			}
		}
		t.add(string(d.Change), d.Name, rankText(d.Rank), strings.Join(slices.Compact(forms), " -> "))
	}
	var summary []string
	for _, change := range []checkpoint.Change{
		checkpoint.ChangeBytes, checkpoint.ChangeShape, checkpoint.ChangeType, checkpoint.ChangeAddition, checkpoint.ChangeRemoval,
	} {
		if counts[change] > 0 {
			summary = append(summary, fmt.Sprintf("%d %s", counts[change], change))
		}
	}
	summary = append(summary, fmt.Sprintf("%d the same", counts[checkpoint.ChangeNone]))
	if doc.Same {
		summary = []string{"no difference in " + count(len(doc.Entries), "value")}
	}
	p.table(t)
	p.gap()
	p.line("From %s (step %d) to %s (step %d): %s.", doc.From.ID, doc.From.Step, doc.To.ID, doc.To.Step, strings.Join(summary, ", "))
}
