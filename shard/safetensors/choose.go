package safetensors

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cairnckpt/cairn/internal/data/place"
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/shard"
)

// choice is what becomes of a source's entries.
type choice struct {
	entries []shard.Entry     // as they are to be written, by name
	sources map[string]string // the source's names for those that are renamed
	omitted []Omission
}

// choose sorts a source's entries into those to write and those to leave out. Side files are
// among neither if they are written by themselves.
func choose(entries []shard.Entry, opts WriteOptions, withSideFiles bool) (c choice, err error) {
	if opts.DType != "" && torchName(opts.DType) == "" {
		return c, fmt.Errorf("the DType is %.40q, and must be F16, BF16, F32 or F64", opts.DType)
	}
	scales := place.Scales(entries)
	c.sources = map[string]string{}
	for i, e := range entries {
		if opts.Include != nil && !opts.Include(e.Name) || withSideFiles && format.IsSideFile(&e) {
			continue
		}
		alone := (i == 0 || entries[i-1].Name != e.Name) && (i == len(entries)-1 || entries[i+1].Name != e.Name)
		if opts.DType != "" && torchName(e.DType) != "" && !scales[i] {
			e.DType, e.Size = opts.DType, opts.DType.Size(e.DType.Len(e.Size))
		}
		if opts.Rename != nil && e.Kind == shard.KindTensor {
			e.Name = opts.Rename(e.Name)
		}
		if reason := whyOmit(e, alone); reason != "" {
			c.omitted = append(c.omitted, Omission{Entry: entries[i], Reason: reason})
			continue
		}
		c.entries = append(c.entries, e)
		if opts.Rename == nil {
			continue
		}
		if other, taken := c.sources[e.Name]; taken {
			return c, fmt.Errorf("both %.200q and %.200q would be called %.200q", other, entries[i].Name, e.Name)
		}
		c.sources[e.Name] = entries[i].Name
	}
	slices.SortStableFunc(c.entries, func(a, b shard.Entry) int { return strings.Compare(a.Name, b.Name) })
	return c, nil
}

// sourceName returns the source's name for a tensor that is written.
func (c choice) sourceName(name string) string {
	if source, renamed := c.sources[name]; renamed {
		return source
	}
	return name
}

func whyOmit(e shard.Entry, alone bool) string {
	switch {
	case format.IsSideFile(&e):
		return "it is a side file, which only an export to a directory has"
	case e.Kind != shard.KindTensor:
		return fmt.Sprintf("it is a %s value, not a tensor", e.Kind)
	case e.Owner != shard.Shared && (e.Owner != shard.Rank(0) || !alone):
		return "it is one rank's own value, in a job of several ranks"
	case !utf8.ValidString(e.Name):
		return "its name is not valid UTF-8"
	case e.Name == metadataKey:
		return "safetensors reserves its name"
	}
	if err := checkTensor(e); err != nil {
		return err.Error()
	}
	return ""
}
