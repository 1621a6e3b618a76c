package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/retention"
)

type pruneJSON struct {
	DryRun         bool             `json:"dry_run"`
	Policy         retention.Policy `json:"policy"`
	Decisions      []decisionJSON   `json:"decisions"`
	FreedBytes     int64            `json:"freed_bytes"`
	RemainingBytes int64            `json:"remaining_bytes"`
	Warnings       []string         `json:"warnings"`
}

type decisionJSON struct {
	checkpointJSON
	Action  string          `json:"action"`
	MoveTo  retention.Class `json:"move_to"`
	Reasons []string        `json:"reasons"`
}

type runPruneJSON struct {
	foundJSON
	pruneJSON
}

func (a *app) prune() *cobra.Command {
	var flags policyFlags
	var opts checkpoint.PruneOptions
	var recursive bool
	cmd := a.command(&cobra.Command{
		Use:   "prune STORE",
		Short: "Remove checkpoints, or move them to colder tiers, by a policy",
		Long: `Remove checkpoints, or move them to colder tiers, and say why for each. It also
deletes what abandoned saves left, and is safe beside a running job.

With no policy flags, it uses the policy that the job stored. With any, it uses
the flags alone, this once. A checkpoint stays if any --keep flag wants it; with
no --keep flag, all do. Pinned and tagged checkpoints and the newest good one
always stay.

With --recursive, each run is pruned by itself, so --max-bytes is a cap for
each. A run that fails does not stop the others.`,
		Example: `  cairn prune az://ckpt/llama --dry-run
  cairn prune az://ckpt/llama --keep-last 3 --keep-best loss:2:min
  cairn prune az://ckpt/llama --keep-accessed-within 2w --max-bytes 20TB
  cairn prune az://ckpt/llama --cool-idle 7d --archive-after 90d
  cairn prune az://ckpt/sweep --recursive --keep-last 1 --keep-every 10k`,
	}, func(ctx context.Context, args []string) (err error) {
		opts.Policy, err = flags.policy()
		if err != nil {
			return err
		}
		a.progress("pruning")
		if recursive {
			return a.pruneAll(ctx, args[0], opts)
		}
		return a.pruneOne(ctx, args[0], opts)
	})
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "print the plan, and change nothing")
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "prune every run at and below STORE")
	flags.addFlags(cmd)
	return cmd
}

func (a *app) pruneOne(ctx context.Context, location string, opts checkpoint.PruneOptions) error {
	r, err := a.openExisting(ctx, location, checkpoint.RunOptions{})
	if err != nil {
		return err
	}
	plan, err := pruneRun(ctx, r.Run, opts)
	if err != nil && len(plan.Decisions) == 0 {
		return err
	}
	doc := newPruneJSON(plan, opts)
	err = errors.Join(err, report(a, doc, doc.print))
	for _, warning := range doc.warnings() {
		a.stderr.say("%s", warning)
	}
	if doc.lacksPolicy() {
		a.stderr.say("the run has no stored policy, so every checkpoint stays; give one with flags such as --keep-last")
	}
	return err
}

func (a *app) pruneAll(ctx context.Context, location string, opts checkpoint.PruneOptions) error {
	root, found, err := a.findRuns(ctx, location, checkpoint.FindOptions{})
	if len(found) == 0 {
		return cmp.Or(err, noRunsBelow(root))
	}
	plans := eachRun(ctx, a, found, checkpoint.RunOptions{}, func(r *checkpoint.Run) (checkpoint.PrunePlan, error) { return pruneRun(ctx, r, opts) })
	doc := make([]runPruneJSON, len(found))
	for i, f := range found {
		doc[i] = runPruneJSON{newFoundJSON(f), newPruneJSON(plans[i], opts)}
	}
	err = errors.Join(err, failedRuns(found), report(a, doc, func(p *page) { printPrunes(p, doc, opts.DryRun) }))
	lacking := 0
	for _, r := range doc {
		for _, warning := range r.warnings() {
			a.stderr.say("%s: %s", r.Path, warning)
		}
		if r.Error == "" && r.lacksPolicy() {
			lacking++
		}
	}
	if lacking > 0 {
		a.stderr.say("every checkpoint stays in %s with no stored policy; give one with flags such as --keep-last", count(lacking, "run"))
	}
	return err
}

// pruneRun may return both a plan and an error.
func pruneRun(ctx context.Context, r *checkpoint.Run, opts checkpoint.PruneOptions) (checkpoint.PrunePlan, error) {
	if opts.Policy != nil && len(opts.Policy.Best) > 0 {
		checkpoints, err := r.List(ctx)
		if err == nil {
			err = checkMetrics(opts.Policy.Best, checkpoints)
		}
		if err != nil {
			return checkpoint.PrunePlan{}, err
		}
	}
	plan, err := r.Prune(ctx, opts)
	if err != nil && len(plan.Decisions) > 0 && !opts.DryRun {
		err = fmt.Errorf("not all of the plan could be carried out:\n%w", err)
	}
	return plan, err
}

func newPruneJSON(plan checkpoint.PrunePlan, opts checkpoint.PruneOptions) pruneJSON {
	return pruneJSON{opts.DryRun, plan.Policy, convertAll(plan.Decisions, newDecisionJSON), plan.Freed, plan.Remaining, nonNilSlice(plan.Warnings)}
}

func newDecisionJSON(d checkpoint.PruneDecision) decisionJSON {
	action := "keep"
	if !d.Keep {
		action = "remove"
	} else if d.MoveTo != "" {
		action = "move"
	}
	return decisionJSON{newCheckpointJSON(d.Checkpoint), action, d.MoveTo, nonNilSlice(d.Reasons)}
}

func (doc pruneJSON) print(p *page) {
	t := newTable("ID", ">STEP", ">COMMITTED", ">STORED", "ACTION", "REASONS")
	for _, d := range doc.Decisions {
		if d.MoveTo != "" {
			d.Action += " to " + string(d.MoveTo)
		}
		t.add(d.ID.String(), decimal(d.Step), age(d.Committed), units.FormatBytes(d.StoredBytes), d.Action, strings.Join(d.Reasons, "; "))
	}
	p.line("Policy: %s", doc.Policy)
	p.table(t)
	doc.printSummary(p)
}

func printPrunes(p *page, runs []runPruneJSON, dryRun bool) {
	t, total := newTable("RUN", ">REMOVE", ">MOVE", ">KEEP", ">FREES", ">REMAINS", "POLICY"), pruneJSON{DryRun: dryRun}
	for _, r := range runs {
		if r.Error != "" {
			t.add(r.Path, "", "", "", "", "failed", "")
			continue
		}
		t.add(r.Path, decimal(r.count("remove")), decimal(r.count("move")), decimal(r.count("keep")),
			units.FormatBytes(r.FreedBytes), units.FormatBytes(r.RemainingBytes), r.Policy.String())
		total.Decisions = append(total.Decisions, r.Decisions...)
		total.FreedBytes += r.FreedBytes
		total.RemainingBytes += r.RemainingBytes
	}
	p.table(t)
	total.printSummary(p)
}

func (doc pruneJSON) printSummary(p *page) {
	summary := "Removed %d, moved %d and left %d. That frees %s, and %s remain."
	if doc.DryRun {
		summary = "Would remove %d, move %d and leave %d. That frees %s, and %s remain. Nothing was changed."
	}
	p.gap()
	p.line(summary, doc.count("remove"), doc.count("move"), doc.count("keep"), units.FormatBytes(doc.FreedBytes), units.FormatBytes(doc.RemainingBytes))
}

func (doc pruneJSON) count(action string) (n int) {
	for _, d := range doc.Decisions {
		if d.Action == action {
			n++
		}
	}
	return n
}

func (doc pruneJSON) warnings() []string {
	if limit := doc.Policy.MaxBytes; limit > 0 && doc.RemainingBytes > limit {
		return append(slices.Clip(doc.Warnings), "the protected checkpoints alone need more than the cap of "+units.FormatBytes(limit))
	}
	return doc.Warnings
}

// lacksPolicy is false of a stored policy that cannot be applied, which has its own warning.
func (doc pruneJSON) lacksPolicy() bool { return doc.Policy.IsZero() && len(doc.Warnings) == 0 }
