package cli

import (
	"encoding/json"
	"math"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/tier"
)

// The types named ...JSON, here and beside each command, are a stable interface:
// fields may be added, but never renamed or removed. Every field is always
// present, and a list or a map is never null.

type checkpointJSON struct {
	ID          checkpoint.ID         `json:"id"`
	Step        int64                 `json:"step"`
	Bytes       int64                 `json:"bytes"`
	StoredBytes int64                 `json:"stored_bytes"`
	Committed   time.Time             `json:"committed"`
	Accessed    *time.Time            `json:"accessed"`
	Pinned      bool                  `json:"pinned"`
	Status      checkpoint.Status     `json:"status"`
	Damage      string                `json:"damage"`
	Tier        tier.Class            `json:"tier"`
	World       int                   `json:"world"`
	Borrows     []checkpoint.ID       `json:"borrows"`
	Metrics     map[string]metricJSON `json:"metrics"`
	Pins        []markJSON            `json:"pins"`
	Tags        []markJSON            `json:"tags"`

	DifferingReplicas []string `json:"differing_replicas"`
	NaN               []string `json:"nan"`
	NaNCount          int      `json:"nan_count"`

	Origin     string `json:"origin"`
	CopiedFrom string `json:"copied_from"`
}

func newCheckpointJSON(c checkpoint.Checkpoint) checkpointJSON {
	metrics := map[string]metricJSON{}
	for name, value := range c.Metrics {
		metrics[name] = metricJSON(value)
	}
	return checkpointJSON{
		ID: c.ID, Step: c.Step, Bytes: c.Bytes, StoredBytes: c.StoredBytes,
		Committed: c.Committed.UTC(), Accessed: timeOrNull(c.Accessed),
		Pinned: len(c.Pins)+len(c.Tags) > 0, Status: c.Status, Damage: c.Damage,
		Tier: c.Class, World: c.World, Borrows: nonNilSlice(c.Borrows), Metrics: metrics,
		Pins: convertAll(c.Pins, newMarkJSON), Tags: convertAll(c.Tags, newMarkJSON),
		DifferingReplicas: nonNilSlice(c.DifferingReplicas), NaN: nonNilSlice(c.NaN), NaNCount: c.NaNCount,
		Origin: c.Origin, CopiedFrom: c.CopiedFrom,
	}
}

type markJSON struct {
	Name    string     `json:"name"`
	Expires *time.Time `json:"expires"`
}

func newMarkJSON(m checkpoint.Mark) markJSON { return markJSON{m.Name, timeOrNull(m.Expires)} }

// metricJSON is a number, or a string for a value that JSON has no number for.
type metricJSON float64

func (m metricJSON) MarshalJSON() ([]byte, error) {
	switch f := float64(m); {
	case math.IsNaN(f):
		return json.Marshal("NaN")
	case math.IsInf(f, 1):
		return json.Marshal("Infinity")
	case math.IsInf(f, -1):
		return json.Marshal("-Infinity")
	default:
		return json.Marshal(f)
	}
}

func timeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// convertAll converts a slice. The result is never nil.
func convertAll[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = convert(v)
	}
	return to
}

// nonNilSlice returns a copy of s that JSON shows as [] if it is empty, and not as null.
func nonNilSlice[T any](s []T) []T { return append([]T{}, s...) }

// nonNilMap is like nonNilSlice, for a map, which it does not copy.
func nonNilMap(m map[string]string) map[string]string {
	if m == nil {
		return map[string]string{}
	}
	return m
}

// reportOne reports the checkpoint that a command acted on.
func (a *app) reportOne(c checkpoint.Checkpoint, format string, args ...any) error {
	return report(a, newCheckpointJSON(c), func(p *page) { p.line(format, args...) })
}
