package order

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/format"
)

func TestTables(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no tables")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			line = strings.TrimSpace(line)
			if line == "" || line[0] == '#' {
				continue
			}
			question, want, _ := strings.Cut(line, "=>")
			if got := answer(t, strings.Fields(question)); got != strings.TrimSpace(want) {
				t.Errorf("%s: %s: got %q", file, line, got)
			}
		}
	}
}

func answer(t *testing.T, words []string) string {
	id := func(text string) format.ID {
		n, err := strconv.ParseInt(strings.TrimRight(text, "lk"), 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		return format.ID{Generation: 1, Seq: n}
	}
	var b Backlog
	var target format.ID
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "target":
			target = id(value)
		case "bound":
			b.LastForStore = id(value)
		case "skips":
			b.Skips = int(id(value).Seq)
		case "latest":
			b.HasLatest = true
		default:
			b.Saves = append(b.Saves, Save{
				ID: id(word), Ordinal: uint64(id(word).Seq), LocalOnly: strings.HasSuffix(word, "l"), MustCommit: strings.HasSuffix(word, "k"),
			})
		}
	}
	switch words[0] {
	case "queue":
		return numbers(Queue(b.Saves, target))
	case "salvage":
		return numbers(Salvage(b.Saves))
	}
	b.InFlight = b.Saves[0].ID
	switch victim, found := b.Victim(); {
	case !found:
		return "none"
	case victim == format.ID{}:
		return "latest"
	default:
		return fmt.Sprint(victim.Seq)
	}
}

func numbers(saves []Save) string {
	var words []string
	for _, s := range saves {
		words = append(words, fmt.Sprint(s.ID.Seq))
	}
	return strings.Join(words, " ")
}
