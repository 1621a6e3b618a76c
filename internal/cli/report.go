package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// report prints a command's result: doc as JSON, or else what text writes.
func report[T any](a *app, doc T, text func(*page)) error {
	a.stderr.endProgress()
	var p page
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
type page struct{ b strings.Builder }

func (p *page) line(format string, args ...any) {
	p.b.WriteString(safe(fmt.Sprintf(format, args...)) + "\n")
}

// gap starts a new paragraph.
func (p *page) gap() {
	if p.b.Len() > 0 && !strings.HasSuffix(p.b.String(), "\n\n") {
		p.b.WriteString("\n")
	}
}

// table is rows of cells under a heading. A title that starts with ">" aligns
// its column to the right, and a column whose cells are all empty is left out.
type table struct {
	titles []string
	rows   [][]string
}

func newTable(titles ...string) *table { return &table{titles: titles} }

// newFields returns a table of labels and values, without a heading.
func newFields() *table { return newTable("", "") }

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = safe(cell)
	}
	t.rows = append(t.rows, cells)
}

// table writes t as a paragraph, unless it has no rows.
func (p *page) table(t *table) {
	if len(t.rows) == 0 {
		return
	}
	widths, heading := make([]int, len(t.titles)), make([]string, len(t.titles))
	for i, title := range t.titles {
		for _, row := range t.rows {
			widths[i] = max(widths[i], columns(row[i]))
		}
		heading[i] = strings.TrimPrefix(title, ">")
		if widths[i] > 0 {
			widths[i] = max(widths[i], len(heading[i]))
		}
	}
	p.gap()
	for _, row := range append([][]string{heading}, t.rows...) {
		var cells []string
		for i, cell := range row {
			if widths[i] == 0 {
				continue
			}
			if pad := strings.Repeat(" ", widths[i]-columns(cell)); strings.HasPrefix(t.titles[i], ">") {
				cells = append(cells, pad+cell)
			} else {
				cells = append(cells, cell+pad)
			}
		}
		if line := strings.TrimRight(strings.Join(cells, "  "), " "); line != "" {
			p.b.WriteString(line + "\n")
		}
	}
}

// columns returns how wide s is on a terminal.
func columns(s string) (n int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		case !unicode.In(r, unicode.Mn, unicode.Me):
			n++
		}
	}
	return n
}
