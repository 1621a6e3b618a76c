package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
	"github.com/cairnckpt/cairn/internal/base/units"
	"github.com/cairnckpt/cairn/tier"
)

// named is how a sentence refers to a checkpoint.
func named(c checkpoint.Checkpoint) string { return fmt.Sprintf("%s (step %d)", c.ID, c.Step) }

func decimal[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// count returns "1 file" or "2 files".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return decimal(n) + " " + noun
}

// age returns "3h5min ago". Clocks differ, so a time in the future is "just now".
func age(t time.Time) string { return ago(time.Since(t)) }

func ago(since time.Duration) string {
	if since >= time.Second {
		return units.FormatDuration(since) + " ago"
	}
	return "just now"
}

func timeAndAge(t time.Time) string {
	return fmt.Sprintf("%s (%s)", t.Local().Format("2006-01-02 15:04:05 MST"), age(t))
}

func markList(marks []checkpoint.Mark) string {
	var names []string
	for _, m := range marks {
		if !m.Expires.IsZero() {
			m.Name += " (" + units.FormatDuration(max(time.Until(m.Expires).Round(time.Second), 0)) + " left)"
		}
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}

func metricList(metrics map[string]float64) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		pairs = append(pairs, fmt.Sprintf("%s=%.5g", name, metrics[name]))
	}
	return strings.Join(pairs, " ")
}

// checkpointTable is the listing that ls prints.
func checkpointTable(checkpoints []checkpoint.Checkpoint) *table {
	t := newTable("ID", ">STEP", ">COMMITTED", ">RANKS", ">SIZE", ">STORED", "STATUS", "NAN", "TIER", "PINS", "TAGS", "ORIGIN", "METRICS")
	for _, c := range checkpoints {
		t.add(c.ID.String(), decimal(c.Step), age(c.Committed), decimal(c.World),
			units.FormatBytes(c.Bytes), units.FormatBytes(c.StoredBytes),
			string(c.Status), nanCount(c), coldTier(c), markList(c.Pins), markList(c.Tags), shortOrigin(c), metricList(c.Metrics))
	}
	return t
}

// shortOrigin returns enough of a copy's origin to tell runs apart, or "" if it is no copy.
func shortOrigin(c checkpoint.Checkpoint) string {
	run, id, isCopy := strings.Cut(c.Origin, "/")
	if !isCopy {
		return ""
	}
	return fmt.Sprintf("%.8s/%s", run, id)
}

// nanCount says how many tensors hold NaN, or is "" if none does.
func nanCount(c checkpoint.Checkpoint) string {
	if c.NaNCount == 0 {
		return ""
	}
	return count(c.NaNCount, "tensor")
}

// nanList names the tensors that hold NaN.
func nanList(c checkpoint.Checkpoint) string {
	list := strings.Join(c.NaN, ", ")
	if more := c.NaNCount - len(c.NaN); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return list
}

// coldTier returns a checkpoint's access tier, or "" for the usual one.
func coldTier(c checkpoint.Checkpoint) string {
	if c.Class == tier.Hot {
		return ""
	}
	return string(c.Class)
}
