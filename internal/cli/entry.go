package cli

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

type entryJSON struct {
	Name string `json:"name"`
	Rank *int   `json:"rank"` // the owner of a per-rank value
	formJSON
	Attrs  map[string]string `json:"attrs"`
	Pieces []pieceJSON       `json:"pieces"`
	Stats  *statsJSON        `json:"stats"` // null unless they were asked for, and it is a tensor of numbers
}

// formJSON is what a value is, whatever it is called and wherever it lies.
type formJSON struct {
	Kind  shard.Kind  `json:"kind"`
	DType shard.DType `json:"dtype"`
	Shape []int       `json:"shape"`
	Bytes int         `json:"bytes"`
}

type pieceJSON struct {
	Rank   int   `json:"rank"`
	Offset []int `json:"offset"`
	Shape  []int `json:"shape"`
	Skip   int   `json:"skip"`
	Count  int   `json:"count"`
}

type statsJSON struct {
	Min  metricJSON `json:"min"`
	Max  metricJSON `json:"max"`
	Norm metricJSON `json:"norm"`
	NaN  int64      `json:"nan"`
	Inf  int64      `json:"inf"`
}

func newEntryJSON(e shard.Entry, pieces []checkpoint.Piece) entryJSON {
	return entryJSON{
		Name: e.Name, Rank: rankOrNull(e.Owner), formJSON: newFormJSON(e), Attrs: nonNilMap(e.Attrs),
		Pieces: convertAll(pieces, func(p checkpoint.Piece) pieceJSON {
			return pieceJSON{p.Rank, nonNilSlice(p.Offset), nonNilSlice(p.Shape), p.Skip, p.Count}
		}),
	}
}

func newFormJSON(e shard.Entry) formJSON {
	return formJSON{e.Kind, e.DType, nonNilSlice(e.Shape), e.Size}
}

// typeName returns a tensor's type, or another value's kind.
func (f formJSON) typeName() string {
	if f.Kind == shard.KindTensor {
		return string(f.DType)
	}
	return string(f.Kind)
}

// shapeText returns "" for a value that is no tensor.
func (f formJSON) shapeText() string {
	if f.Kind != shard.KindTensor {
		return ""
	}
	return "[" + strings.Join(convertAll(f.Shape, decimal), ", ") + "]"
}

func rankOrNull(owner shard.Owner) *int {
	if rank, ok := owner.Rank(); ok {
		return &rank
	}
	return nil
}

func rankText(rank *int) string {
	if rank == nil {
		return ""
	}
	return decimal(*rank)
}

func entryTable(entries []entryJSON) *table {
	t := newTable("NAME", "TYPE", "SHAPE", ">SIZE", "LAYOUT", "ATTRIBUTES")
	for _, e := range entries {
		var attrs []string
		for _, key := range slices.Sorted(maps.Keys(e.Attrs)) {
			attrs = append(attrs, key+"="+e.Attrs[key])
		}
		t.add(e.Name, e.typeName(), e.shapeText(), units.FormatBytes(int64(e.Bytes)), layout(e), strings.Join(attrs, " "))
	}
	return t
}

func statsTable(entries []entryJSON) *table {
	t := newTable("NAME", ">RANK", "TYPE", ">MIN", ">MAX", ">NORM", ">NAN", ">INF", "SHAPE")
	for _, e := range entries {
		numbers := make([]string, 5)
		if s := e.Stats; s != nil {
			numbers = []string{statText(s.Min), statText(s.Max), statText(s.Norm), decimal(s.NaN), decimal(s.Inf)}
		}
		t.add(slices.Concat([]string{e.Name, rankText(e.Rank), e.typeName()}, numbers, []string{e.shapeText()})...)
	}
	return t
}

// statText rounds a number, unless it is whole, as a counter of steps or tokens is.
func statText(x metricJSON) string {
	if math.IsNaN(float64(x)) { // The tensor has no finite element.
		return "-"
	}
	if whole := int64(x); -1e15 < x && x < 1e15 && metricJSON(whole) == x {
		return decimal(whole)
	}
	return fmt.Sprintf("%.4g", x)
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
