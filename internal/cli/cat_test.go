package cli

import (
	"strings"
	"testing"
)

func TestATerminalGetsLinesAndTabsButNoOtherControlCharacter(t *testing.T) {
	var got strings.Builder
	if err := printEscaped(&got, strings.NewReader("a\tb\n\n\x1b[2Jc\xff")); err != nil {
		t.Fatal(err)
	}
	if want := "a\tb\n\n" + `\x1b[2Jc\xff` + "\n"; got.String() != want {
		t.Errorf("printed %q, want %q", got.String(), want)
	}
}
