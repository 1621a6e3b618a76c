package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
)

// newMark returns a mark that lasts for life, or for ever if that is zero.
func newMark(name string, life time.Duration) checkpoint.Mark {
	if life == 0 {
		return checkpoint.Mark{Name: name}
	}
	return checkpoint.Mark{Name: name, Expires: time.Now().Add(life)}
}

func (a *app) pin() *cobra.Command {
	var which selection
	var life time.Duration
	name := "manual"
	cmd := a.command(&cobra.Command{
		Use:   "pin STORE",
		Short: "Keep a checkpoint from being pruned",
		Long: `Keep a checkpoint, by default the latest, from being pruned or removed. It may
have many pins, and many checkpoints may have a pin of the same name.`,
		Example: `  cairn pin az://ckpt/llama --step 1000
  cairn pin az://ckpt/llama --step 1000 --name eval --for 7d`,
	}, func(ctx context.Context, args []string) error {
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		c, err := r.Pin(ctx, which.Selector, newMark(name, life))
		if err != nil {
			return err
		}
		return a.reportOne(c, "Pinned %s. Its pins: %s.", named(c), markList(c.Pins))
	})
	which.addFlags(a, cmd)
	cmd.Flags().Var(once(&name, "NAME", parseName), "name", `name the pin (default "manual")`)
	cmd.Flags().Var(durationFlag(&life), "for", "let the pin expire after this long, such as 7d")
	return cmd
}

func (a *app) unpin() *cobra.Command {
	var which selection
	var name string
	var all bool
	cmd := a.command(&cobra.Command{
		Use:   "unpin STORE",
		Short: "Remove pins",
		Long: `Remove a checkpoint's pin of one name, or else all its pins. With --all, remove
the pin of one name from every checkpoint. The next prune may then remove them.`,
		Example: `  cairn unpin az://ckpt/llama --step 1000
  cairn unpin az://ckpt/llama --all --name repaired`,
	}, func(ctx context.Context, args []string) error {
		if all && name == "" {
			return usagef("--all needs --name, so that nobody else's pins go too")
		} else if err := which.require(); err != nil && !all {
			return err
		}
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		targets := []checkpoint.Selector{which.Selector}
		if all {
			if targets, err = pinnedAs(ctx, r, name); err != nil {
				return err
			}
		}
		var changed []checkpoint.Checkpoint
		for _, target := range targets {
			c, err := unpin(ctx, r, target, name)
			if err != nil {
				return err
			}
			changed = append(changed, c)
		}
		return report(a, convertAll(changed, newCheckpointJSON), func(p *page) {
			for _, c := range changed {
				p.line("Unpinned %s.%s", named(c), stillKept(c))
			}
		})
	})
	cmd.Flags().Var(once(&name, "NAME", parseName), "name", "remove only the pin of this name")
	cmd.Flags().BoolVar(&all, "all", false, "from every checkpoint that has it")
	which.addFlags(a, cmd, "all")
	return cmd
}

// unpin removes the pin of a name, or without one, all that are not a reader's.
func unpin(ctx context.Context, r run, target checkpoint.Selector, name string) (checkpoint.Checkpoint, error) {
	if name != "" {
		return r.Unpin(ctx, target, name)
	}
	c, err := r.Find(ctx, target)
	for _, pin := range c.Pins {
		if err == nil && !strings.HasPrefix(pin.Name, "reader-") {
			c, err = r.Unpin(ctx, checkpoint.WithID(c.ID), pin.Name)
		}
	}
	return c, err
}

func pinnedAs(ctx context.Context, r run, name string) ([]checkpoint.Selector, error) {
	checkpoints, err := r.List(ctx)
	var found []checkpoint.Selector
	for _, c := range checkpoints {
		if hasPin(c, name) {
			found = append(found, checkpoint.WithID(c.ID))
		}
	}
	if err == nil && found == nil {
		err = fmt.Errorf("%w: none in %s has the pin %q", checkpoint.ErrNotFound, r.store, name)
	}
	return found, err
}

func hasPin(c checkpoint.Checkpoint, name string) bool {
	return slices.ContainsFunc(c.Pins, func(pin checkpoint.Mark) bool { return pin.Name == name })
}

func stillKept(c checkpoint.Checkpoint) string {
	if marks := slices.Concat(c.Pins, c.Tags); len(marks) > 0 {
		return " It is still protected by: " + markList(marks) + "."
	}
	return ""
}

func (a *app) tag() *cobra.Command {
	var which selection
	var life time.Duration
	cmd := a.command(&cobra.Command{
		Use:   "tag STORE NAME",
		Short: "Name a checkpoint, and keep it from being pruned",
		Long: `Name a checkpoint, by default the latest, so that --tag can choose it. A tag
keeps it from being pruned. It is on one checkpoint at a time, and moves from
any other.`,
		Example: `  cairn tag az://ckpt/llama best --step 1000
  cairn export az://ckpt/llama best.safetensors --tag best`,
		ValidArgsFunction: a.completeSecond(offerTags),
	}, func(ctx context.Context, args []string) error {
		if _, err := parseName(args[1]); err != nil {
			return usagef("NAME: %w", err)
		}
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		old, err := r.Find(ctx, checkpoint.Tagged(args[1]))
		taken := err == nil
		c, err := r.Tag(ctx, which.Selector, newMark(args[1], life))
		if err != nil {
			return err
		}
		if taken && old.ID != c.ID {
			return a.reportOne(c, "Moved the tag %s from %s to %s.", args[1], named(old), named(c))
		}
		return a.reportOne(c, "Tagged %s as %s.", named(c), args[1])
	})
	which.addFlags(a, cmd)
	cmd.Flags().Var(durationFlag(&life), "for", "let the tag expire after this long, such as 7d")
	return cmd
}

func (a *app) untag() *cobra.Command {
	return a.command(&cobra.Command{
		Use:               "untag STORE NAME",
		Short:             "Remove a tag",
		Example:           "  cairn untag az://ckpt/llama best",
		ValidArgsFunction: a.completeSecond(offerTags),
	}, func(ctx context.Context, args []string) error {
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{})
		if err != nil {
			return err
		}
		c, err := r.Untag(ctx, args[1])
		if err != nil {
			return err
		}
		return a.reportOne(c, "Removed the tag %s from %s.%s", args[1], named(c), stillKept(c))
	})
}
