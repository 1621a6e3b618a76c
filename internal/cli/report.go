package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// report prints a command's result: doc as JSON, or else what text writes.
func report[T any](a *app, doc T, text func(*page)) error {
	a.stderr.endProgress()
	p := page{width: a.pageWidth()}
	if !a.json {
		text(&p)
		_, err := io.WriteString(a.stdout, p.b.String())
		return err
	}
	encoder := json.NewEncoder(&p.b)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(doc); err != nil {
		return err
	}
	_, err := io.WriteString(a.stdout, safeJSON(p.b.String()))
	return err
}

// page is a report for people. It escapes all that it is given.
type page struct {
	b     strings.Builder
	width int // zero is no limit
}

func (p *page) line(format string, args ...any) {
	p.write(wrap(safe(fmt.Sprintf(format, args...)), p.width))
}

// gap starts a new paragraph.
func (p *page) gap() {
	if p.b.Len() > 0 && !strings.HasSuffix(p.b.String(), "\n\n") {
		p.b.WriteString("\n")
	}
}

// table writes t as a paragraph, unless it has no rows.
func (p *page) table(t *table) {
	if len(t.rows) == 0 {
		return
	}
	p.gap()
	p.write(t.lines(p.width))
}

func (p *page) write(lines []string) {
	for _, line := range lines {
		p.b.WriteString(line + "\n")
	}
}

// pageWidth returns the width that COLUMNS gives, or else the terminal's. For a pipe or a file it
// is zero, so that grep and awk see each row whole.
func (a *app) pageWidth() int {
	getenv := a.stores.Azure.Getenv
	if getenv == nil {
		getenv = os.Getenv
	}
	if n, err := strconv.Atoi(getenv("COLUMNS")); err == nil && n > 0 {
		return n
	}
	return terminalWidth(a.stdout)
}
