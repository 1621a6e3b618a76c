package cli

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestBar(t *testing.T) {
	start := time.Unix(0, 0)
	b := bar{label: "copying", start: start}
	for _, step := range []struct {
		second      time.Duration
		done, total int64
		width       int
		want        string
	}{
		{1, 0, 0, 78, "copying  1s"},
		{2, 50 << 20, 100 << 20, 78, "copying [======      ]  50%  50 MiB / 100 MiB  25 MiB/s  3s left"},
		{20, 50 << 20, 100 << 20, 60, "copying  50%  50 MiB / 100 MiB  0 B/s  -- left"},
		{21, 101 << 20, 100 << 20, 12, "copying 100%"},
	} {
		b.done, b.total = step.done, step.total
		if got := b.render(start.Add(step.second*time.Second), step.width); got != step.want {
			t.Errorf("got  %q\nwant %q", got, step.want)
		}
	}
}

func TestMessagesReplaceTheBar(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		c := newConsole(&screen)
		if c.startProgress("busy") != nil {
			t.Fatal("a bar is shown without a terminal")
		}
		c.width = func() int { return 80 }
		c.startProgress("busy")
		time.Sleep(redrawEvery * 3 / 2)
		c.logger(slog.LevelWarn).Warn("slow", "name", "\x1b")
		c.endProgress()
		time.Sleep(time.Minute)
		if got, want := screen.String(), "\rbusy  0s\r          \r"+`cairn: level=WARN msg=slow name="\x1b"`+"\n"; got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}
