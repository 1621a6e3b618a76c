package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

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

func TestTableFitsThePage(t *testing.T) {
	table := newTable("NAME", ">SIZE", "TAGS", "WHY")
	table.add("first", "1", "best, final", "it is one of the last three; it is pinned")
	table.add("second", "100", "", "")
	for width, want := range map[int]string{
		68: `NAME    SIZE  TAGS         WHY
first      1  best, final  it is one of the last three; it is pinned
second   100`,
		50: `NAME    SIZE  TAGS         WHY
first      1  best, final  it is one of the last
                           three; it is pinned
second   100`,
		24: `NAME    SIZE
first      1
    tags: best, final
    why: it is one of
    the last three; it
    is pinned
second   100`,
	} {
		if got := strings.Join(table.lines(width), "\n"); got != want {
			t.Errorf("at %d columns, got\n%s\nwant\n%s", width, got, want)
		}
	}
	for width := range 70 {
		words := strings.Fields(strings.Join(table.lines(width), " "))
		for word := range strings.FieldsSeq(strings.Join(slices.Concat(table.rows...), " ")) {
			if !slices.Contains(words, word) {
				t.Errorf("at %d columns, %q is broken or lost", width, word)
			}
		}
	}
}

func TestHelpFitsThePage(t *testing.T) {
	var help strings.Builder
	root := (&app{stdout: &help, stderr: newConsole(&help)}).root()
	for commands := []*cobra.Command{root}; len(commands) > 0; commands = commands[1:] {
		if cmd := commands[0]; cmd.Name() != "completion" { // That text is cobra's.
			commands = append(commands, cmd.Commands()...)
			cmd.HelpFunc()(cmd, nil)
		}
	}
	if !strings.Contains(help.String(), "--discard") {
		t.Fatal("the help of subcommands is missing")
	}
	for line := range strings.SplitSeq(help.String(), "\n") {
		if len(line) > standardWidth {
			t.Errorf("this is %d columns wide: %s", len(line), line)
		}
	}
}
