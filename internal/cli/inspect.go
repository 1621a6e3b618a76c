package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/shard"
)

type inspectJSON struct {
	checkpointJSON
	Metadata map[string]string `json:"metadata"`
	Entries  []entryJSON       `json:"entries"`
}

func (a *app) inspect() *cobra.Command {
	var which selection
	var include globs
	var stats bool
	cmd := a.command(&cobra.Command{
		Use:   "inspect STORE",
		Short: "Show a checkpoint's tensors, layout and metadata",
		Long: `Show what a checkpoint holds, by default the latest, without reading its values.
With --json, each entry also lists the piece that each rank saved.

With --stats it reads the tensors. The minimum, the maximum and the Euclidean
norm are those of the finite elements, and NAN and INF count the others.`,
		Example: `  cairn inspect az://ckpt/llama
  cairn inspect az://ckpt/llama --step 1000 --include '*.attn.*' --stats`,
	}, func(ctx context.Context, args []string) error {
		s, err := a.openSnapshot(ctx, args[0], which.Selector, checkpoint.RunOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer a.closeSnapshot(s)
		if err := include.check("include", names(s.Entries())); err != nil {
			return err
		}
		var summaries []checkpoint.Summary
		tabulate := entryTable
		if stats {
			a.progress("reading")
			tabulate = statsTable
			summaries, err = s.Summarise(ctx, include.selects)
		}
		if err != nil {
			return err
		}
		doc := inspectJSON{newCheckpointJSON(s.Checkpoint()), nonNilMap(s.Metadata()), describeEntries(s, include, summaries)}
		return report(a, doc, func(p *page) {
			p.table(checkpointFields(s.Checkpoint()))
			p.table(metadataTable(doc.Metadata))
			p.table(tabulate(doc.Entries))
		})
	})
	which.addFlags(a, cmd)
	include.addFlag(cmd)
	cmd.Flags().BoolVar(&stats, "stats", false, "read the tensors, and show their range, norm, NaNs and infinities")
	return cmd
}

// describeEntries takes the summaries of some of the entries, in the same order.
func describeEntries(s *checkpoint.Snapshot, include globs, summaries []checkpoint.Summary) []entryJSON {
	docs := []entryJSON{}
	for _, e := range entriesWhere(s, func(e shard.Entry) bool { return include.selects(e.Name) }) {
		doc := newEntryJSON(e, s.Pieces(e))
		if len(summaries) > 0 && summaries[0].Entry.Name == e.Name && summaries[0].Entry.Owner == e.Owner {
			m := summaries[0]
			doc.Stats, summaries = &statsJSON{metricJSON(m.Min), metricJSON(m.Max), metricJSON(m.Norm), m.NaN, m.Inf}, summaries[1:]
		}
		docs = append(docs, doc)
	}
	return docs
}

func checkpointFields(c checkpoint.Checkpoint) *table {
	t := newFields()
	for _, field := range [][2]string{
		{"Checkpoint", named(c)},
		{"Committed", timeAndAge(c.Committed) + " by " + count(c.World, "rank")},
		{"Status", string(c.Status)},
		{"Damage", c.Damage},
		{"Tier", coldTier(c)},
		{"Size", units.FormatBytes(c.Bytes) + ", stored in " + units.FormatBytes(c.StoredBytes)},
		{"Borrows from", strings.Join(convertAll(c.Borrows, checkpoint.ID.String), ", ")},
		{"Copy of", c.Origin},
		{"Copied from", c.CopiedFrom},
		{"Replicas differ", strings.Join(c.DifferingReplicas, ", ")},
		{"NaN in", nanList(c)},
		{"Pins", markList(c.Pins)},
		{"Tags", markList(c.Tags)},
		{"Metrics", metricList(c.Metrics)},
	} {
		if field[1] != "" {
			t.add(field[:]...)
		}
	}
	return t
}

func metadataTable(metadata map[string]string) *table {
	t := newTable("METADATA", "VALUE")
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		t.add(key, metadata[key])
	}
	return t
}
