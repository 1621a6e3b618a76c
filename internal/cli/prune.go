package cli

import (
	"context"
	"errors"
	"fmt"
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

func (a *app) prune() *cobra.Command {
	var flags policyFlags
	var opts checkpoint.PruneOptions
	cmd := a.command(&cobra.Command{
		Use:   "prune STORE",
		Short: "Remove checkpoints, or move them to colder tiers, by a policy",
		Long: `Remove checkpoints, or move them to colder tiers, and say why for each. It also
deletes what abandoned saves left, and is safe beside a running job.

With no policy flags, it uses the policy that the job stored. With any, it uses
the flags alone, this once. A checkpoint stays if any --keep flag wants it; with
no --keep flag, all do. Pinned and tagged checkpoints and the newest good one
always stay.`,
		Example: `  cairn prune az://ckpt/llama --dry-run
  cairn prune az://ckpt/llama --keep-last 3 --keep-every 10000 --keep-best loss:2:min
  cairn prune az://ckpt/llama --keep-accessed-within 2w --max-bytes 20TB
  cairn prune az://ckpt/llama --cool-idle 7d --archive-after 90d`,
	}, func(ctx context.Context, args []string) (err error) {
		opts.Policy, err = flags.policy()
		if err != nil {
			return err
		}
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		if len(flags.keep.Best) > 0 {
			checkpoints, err := r.List(ctx)
			if err == nil {
				err = checkMetrics(flags.keep.Best, checkpoints)
			}
			if err != nil {
				return err
			}
		}
		a.progress("pruning")
		plan, err := r.Prune(ctx, opts)
		if err != nil && len(plan.Decisions) == 0 {
			return err
		}
		if err != nil && !opts.DryRun {
			err = fmt.Errorf("not all of the plan could be carried out:\n%w", err)
		}
		defer a.warnAbout(plan)
		doc := pruneJSON{opts.DryRun, plan.Policy, convertAll(plan.Decisions, newDecisionJSON), plan.Freed, plan.Remaining, nonNilSlice(plan.Warnings)}
		return errors.Join(err, report(a, doc, doc.print))
	})
	cmd.Flags().BoolVarP(&opts.DryRun, "dry-run", "n", false, "print the plan, and change nothing")
	flags.addFlags(cmd)
	return cmd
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
	t, actions := newTable("ID", ">STEP", ">COMMITTED", ">STORED", "ACTION", "REASONS"), map[string]int{}
	for _, d := range doc.Decisions {
		actions[d.Action]++
		if d.MoveTo != "" {
			d.Action += " to " + string(d.MoveTo)
		}
		t.add(d.ID.String(), decimal(d.Step), age(d.Committed), units.FormatBytes(d.StoredBytes), d.Action, strings.Join(d.Reasons, "; "))
	}
	p.line("Policy: %s", doc.Policy)
	p.table(t)
	p.gap()
	summary := "Removed %d, moved %d and left %d. That frees %s, and %s remain."
	if doc.DryRun {
		summary = "Would remove %d, move %d and leave %d. That frees %s, and %s remain. Nothing was changed."
	}
	p.line(summary, actions["remove"], actions["move"], actions["keep"], units.FormatBytes(doc.FreedBytes), units.FormatBytes(doc.RemainingBytes))
}

func (a *app) warnAbout(plan checkpoint.PrunePlan) {
	for _, warning := range plan.Warnings {
		a.stderr.say("%s", warning)
	}
	if plan.Policy.IsZero() && len(plan.Warnings) == 0 { // a stored policy that cannot be applied has its own warning
		a.stderr.say("the run has no stored policy, so every checkpoint stays; give one with flags such as --keep-last")
	}
	if limit := plan.Policy.MaxBytes; limit > 0 && plan.Remaining > limit {
		a.stderr.say("the protected checkpoints alone need more than the cap of %s", units.FormatBytes(limit))
	}
}
