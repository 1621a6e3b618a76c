package cli

import (
	"testing"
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
