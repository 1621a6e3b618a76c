package cli

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/shard"
)

// completionPatience is how long a press of Tab may wait for the store.
const completionPatience = 3 * time.Second

// An offer lists the words that could be typed for a run, the likeliest first.
type offer func(ctx context.Context, r *checkpoint.Run) []word

// word is something that a shell can complete, and what it shows beside that.
type word struct{ text, about string }

// firstStore and lastStore say which of a command's arguments a flag is about.
func firstStore(args []string) string { return args[0] }
func lastStore(args []string) string  { return args[len(args)-1] }

// completeFlag has the shell complete a flag from a store that is already on the command line.
func (a *app) completeFlag(cmd *cobra.Command, flag string, store func([]string) string, words offer) {
	complete := func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(cmd.Context(), store(args), typed, words)
	}
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails only if there is no such flag.
}

// completeSecond completes the argument that follows STORE.
func (a *app) completeSecond(words offer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) != 1 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return a.complete(cmd.Context(), args[0], typed, words)
	}
}

// complete writes nothing, and keeps any failure to itself.
func (a *app) complete(ctx context.Context, location, typed string, words offer) (completions []cobra.Completion, _ cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	at, err := a.openPlace(ctx, location)
	if err != nil {
		return nil, directive
	}
	r, err := checkpoint.OpenRun(ctx, at.store, checkpoint.RunOptions{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, directive
	}
	seen := map[string]bool{}
	for _, w := range words(ctx, r) {
		if strings.HasPrefix(w.text, typed) && safe(w.text) == w.text && !seen[w.text] {
			completions, seen[w.text] = append(completions, cobra.CompletionWithDesc(w.text, w.about)), true
		}
	}
	return completions, directive
}

// offerEach lists the words of every checkpoint, from the newest.
func offerEach(ctx context.Context, r *checkpoint.Run, texts func(checkpoint.Checkpoint) []string) (words []word) {
	all, _ := r.List(ctx)
	for _, c := range slices.Backward(all) {
		for _, text := range texts(c) {
			words = append(words, word{text, named(c) + ", " + age(c.Committed)})
		}
	}
	return words
}

func offerSteps(ctx context.Context, r *checkpoint.Run) []word {
	return offerEach(ctx, r, func(c checkpoint.Checkpoint) []string { return []string{decimal(c.Step)} })
}

func offerIDs(ctx context.Context, r *checkpoint.Run) []word {
	return offerEach(ctx, r, func(c checkpoint.Checkpoint) []string { return []string{c.ID.String()} })
}

func offerTags(ctx context.Context, r *checkpoint.Run) []word {
	return offerEach(ctx, r, func(c checkpoint.Checkpoint) []string {
		return convertAll(c.Tags, func(m checkpoint.Mark) string { return m.Name })
	})
}

func offerMetrics(ctx context.Context, r *checkpoint.Run) []word {
	words := offerEach(ctx, r, func(c checkpoint.Checkpoint) []string { return slices.Sorted(maps.Keys(c.Metrics)) })
	return convertAll(words, func(w word) word { return word{text: w.text} })
}

// offerAny lists what parseWhich reads.
func offerAny(ctx context.Context, r *checkpoint.Run) []word {
	return slices.Concat([]word{{text: "latest"}}, offerTags(ctx, r), offerSteps(ctx, r))
}

// offerValues lists the values of the latest checkpoint that are not tensors.
func offerValues(ctx context.Context, r *checkpoint.Run) []word {
	s, err := r.Open(ctx, checkpoint.Latest())
	if err != nil {
		return nil
	}
	defer s.Close() //nolint:errcheck // It took no pin.
	values := entriesWhere(s, func(e shard.Entry) bool { return e.Kind != shard.KindTensor })
	return convertAll(values, func(e shard.Entry) word { return word{e.Name, string(e.Kind)} })
}
