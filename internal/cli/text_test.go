package cli

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cairnckpt/cairn/checkpoint"
)

func TestSafe(t *testing.T) {
	accountKey := strings.Repeat("Ab+/9", 17) + "Q=="
	for text, want := range map[string]string{
		`größe.层 "a\b" �`:                      `größe.层 "a\b" �`,
		"\x1b]0;title\a\r\n\t\x7f":             `\x1b]0;title\a\r\n\t\x7f`,
		"\u009b\u202e\u200b\xff":               `\u009b\u202e\u200b\xff`,
		"https://h/c?sv=1&SIG=a%2Bb%3D&sp=r":   "https://h/c?sv=1&SIG=REDACTED&sp=r",
		"https://h/c%3Fsv%3D1%26sig%3Dabc":     "https://h/c%3Fsv%3D1%26sig%3DREDACTED",
		`"AccountName=a;AccountKey=k+/==;"`:    `"AccountName=a;AccountKey=REDACTED;"`,
		"https://me:password@h/c":              "https://me:REDACTED@h/c",
		`unknown command "` + accountKey + `"`: `unknown command "REDACTED"`,
		"abfss://ckpt@account.example/run":     "abfss://ckpt@account.example/run",
		"http://127.0.0.1:1/a/c/run@2":         "http://127.0.0.1:1/a/c/run@2",
	} {
		if got := safe(text); got != want {
			t.Errorf("safe(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestSafeJSONKeepsTheValue(t *testing.T) {
	const want = "层\x7f\u009b\u202e\U000e0001"
	doc, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	escaped, got := safeJSON(string(doc)), ""
	if err := json.Unmarshal([]byte(escaped), &got); err != nil || got != want || safe(escaped) != escaped {
		t.Errorf("%q reads back as %q, %v", escaped, got, err)
	}
}

func TestTableAlignsWideCharacters(t *testing.T) {
	table := newTable("NAME", "UNUSED", ">N")
	table.add("层层层", "", "1")
	table.add("e\u0301", "", "100")
	var p page
	p.table(table)
	if got, want := p.b.String(), "NAME      N\n层层层    1\ne\u0301       100\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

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

func TestDiagnose(t *testing.T) {
	type ranks = []checkpoint.RankStatus
	well, behind, pending := checkpoint.RankStatus{Joined: true}, checkpoint.RankStatus{Behind: true}, checkpoint.ID{Generation: 2, Seq: 5}
	for want, status := range map[string]checkpoint.JobStatus{
		"the last one closed":           {Phase: checkpoint.PhaseClosed, Ranks: ranks{behind}},
		"had a save refused: gap":       {Phase: checkpoint.PhaseClosed, Refusal: "gap"},
		"An import or a copy":           {Phase: checkpoint.PhaseRunning},
		"waiting for ranks 1-2 to join": {Phase: checkpoint.PhaseForming, Ranks: ranks{well, behind, behind}},
		"salvaging":                     {Phase: checkpoint.PhaseForming, Ranks: ranks{well}},
		"Rank 1 on n7 says: full":       {Phase: checkpoint.PhaseRunning, Ranks: ranks{well, {Rank: 1, Host: "n7", Error: "full"}}},
		"describes its state: gap":      {Phase: checkpoint.PhaseRunning, Ranks: ranks{well}, Refusal: "gap"},
		"between saves":                 {Phase: checkpoint.PhaseRunning, Ranks: ranks{well}},
		"2-5 is waiting for rank 1,":    {Phase: checkpoint.PhaseRunning, Ranks: ranks{well, behind}, Pending: pending},
		"rank 0 has yet to commit":      {Phase: checkpoint.PhaseRunning, Ranks: ranks{well}, Pending: pending},
	} {
		if got := diagnose(status); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
