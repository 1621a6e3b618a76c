package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

type inspectJSON struct {
	checkpointJSON
	Metadata map[string]string `json:"metadata"`
	Entries  []entryJSON       `json:"entries"`
}

type entryJSON struct {
	Name   string            `json:"name"`
	Rank   *int              `json:"rank"` // the owner of a per-rank value
	Kind   shard.Kind        `json:"kind"`
	DType  shard.DType       `json:"dtype"`
	Shape  []int             `json:"shape"`
	Bytes  int               `json:"bytes"`
	Attrs  map[string]string `json:"attrs"`
	Pieces []pieceJSON       `json:"pieces"`
}

type pieceJSON struct {
	Rank   int   `json:"rank"`
	Offset []int `json:"offset"`
	Shape  []int `json:"shape"`
	Skip   int   `json:"skip"`
	Count  int   `json:"count"`
}

func (a *app) inspect() *cobra.Command {
	var which selection
	var include globs
	cmd := a.command(&cobra.Command{
		Use:   "inspect STORE",
		Short: "Show a checkpoint's tensors, layout and metadata",
		Long: `Show what a checkpoint holds, by default the latest, without reading its values.
With --json, each entry also lists the piece that each rank saved.`,
		Example: `  cairn inspect az://ckpt/llama
  cairn inspect az://ckpt/llama --step 1000 --include '*.attn.*'`,
	}, func(ctx context.Context, args []string) error {
		r, err := a.openExisting(ctx, args[0], checkpoint.RunOptions{ReadOnly: true})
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
		doc := inspectJSON{newCheckpointJSON(s.Checkpoint()), nonNilMap(s.Metadata()), []entryJSON{}}
		for _, e := range s.Entries() {
			if include.match(e.Name) {
				doc.Entries = append(doc.Entries, newEntryJSON(e, s.Pieces(e)))
			}
		}
		return report(a, doc, func(p *page) {
			p.table(checkpointFields(s.Checkpoint()))
			p.table(metadataTable(doc.Metadata))
			p.table(entryTable(doc.Entries))
		})
	})
	which.addFlags(cmd)
	include.addFlag(cmd)
	return cmd
}

func (a *app) closeSnapshot(s *checkpoint.Snapshot) {
	if err := s.Close(); err != nil {
		a.stderr.say("the pin that reading took is left to expire: %v", err)
	}
}

func newEntryJSON(e shard.Entry, pieces []checkpoint.Piece) entryJSON {
	return entryJSON{
		Name: e.Name, Rank: rankOrNull(e.Owner), Kind: e.Kind, DType: e.DType, Shape: nonNilSlice(e.Shape), Bytes: e.Size, Attrs: nonNilMap(e.Attrs),
		Pieces: convertAll(pieces, func(p checkpoint.Piece) pieceJSON {
			return pieceJSON{p.Rank, nonNilSlice(p.Offset), nonNilSlice(p.Shape), p.Skip, p.Count}
		}),
	}
}

func rankOrNull(owner shard.Owner) *int {
	if rank, ok := owner.Rank(); ok {
		return &rank
	}
	return nil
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

func entryTable(entries []entryJSON) *table {
	t := newTable("NAME", "TYPE", "SHAPE", ">SIZE", "LAYOUT", "ATTRIBUTES")
	for _, e := range entries {
		kind, shape := string(e.Kind), ""
		if e.Kind == shard.KindTensor {
			kind, shape = string(e.DType), "["+strings.Join(convertAll(e.Shape, decimal), ", ")+"]"
		}
		var attrs []string
		for _, key := range slices.Sorted(maps.Keys(e.Attrs)) {
			attrs = append(attrs, key+"="+e.Attrs[key])
		}
		t.add(e.Name, kind, shape, units.FormatBytes(int64(e.Bytes)), layout(e), strings.Join(attrs, " "))
	}
	return t
}

func layout(e entryJSON) string {
	ranks := format.RanksOf(convertAll(e.Pieces, func(p pieceJSON) int { return p.Rank }))
	switch {
	case e.Rank != nil:
		return fmt.Sprintf("rank %d's own", *e.Rank)
	case len(e.Pieces) == 0:
		return ""
	case len(e.Pieces) == 1:
		return "whole on " + ranks.Named()
	}
	return count(len(e.Pieces), "piece") + " on " + ranks.Named()
}
