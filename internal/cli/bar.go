package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/cairnckpt/cairn/internal/base/units"
)

// bar is the state of a progress bar.
type bar struct {
	label       string
	start       time.Time
	done, total int64
	samples     []sample // from the last rateWindow, oldest first
}

type sample struct {
	at   time.Time
	done int64
}

const rateWindow = 10 * time.Second

// addSample records the progress so far, and forgets samples that are too old.
func (b *bar) addSample(now time.Time) {
	if b.samples == nil {
		b.samples = []sample{{at: b.start}}
	}
	b.samples = append(b.samples, sample{now, b.done})
	for now.Sub(b.samples[1].at) >= rateWindow {
		b.samples = b.samples[1:]
	}
}

// rate returns the bytes a second since the oldest sample.
func (b *bar) rate(now time.Time) float64 {
	first := b.samples[0]
	return float64(max(b.done-first.done, 0)) / max(now.Sub(first.at).Seconds(), 1e-3)
}

// render takes a sample, and returns a line of ASCII at most width columns long.
func (b *bar) render(now time.Time, width int) string {
	b.addSample(now)
	rate := b.rate(now)
	line := b.label + "  " + now.Sub(b.start).Truncate(time.Second).String()
	if b.total > 0 {
		done := min(b.done, b.total)
		share, left := float64(done)/float64(b.total), "--"
		if seconds := float64(b.total-done) / rate; seconds < 1e8 { // false for a rate of zero
			left = units.FormatDuration(time.Duration(seconds+1) * time.Second)
		}
		figures := fmt.Sprintf("%3d%%  %s / %s  %s/s  %s left",
			int(100*share), units.FormatBytes(done), units.FormatBytes(b.total), units.FormatBytes(int64(rate)), left)
		line = b.label + " " + figures
		// The bar's length goes by the longest figures, so that it holds still.
		const longest = len(" [] 100%  999.9 MiB / 999.9 MiB  999.9 MiB/s  59min59s left")
		if cells := min(width-len(b.label)-longest, 40); cells >= 5 {
			line = fmt.Sprintf("%s [%-*s] %s", b.label, cells, strings.Repeat("=", int(share*float64(cells))), figures)
		}
	}
	return line[:min(len(line), width)]
}
