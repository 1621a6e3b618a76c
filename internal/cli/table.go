package cli

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// table is rows of cells under a heading. A title that starts with ">" aligns
// its column to the right, and a column whose cells are all empty is left out.
// The columns that matter most come first, since a narrow page moves the last.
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

const (
	gutter = "  "
	// narrowest is the least room in which a column's text is worth wrapping.
	narrowest = 20
)

// column is one of a table's columns that has something in it.
type column struct {
	index int // among the cells of a row
	title string
	right bool
	width int
	least int // the width to which it can be wrapped
}

func (t *table) columns() (all []column) {
	for i, title := range t.titles {
		c := column{index: i, least: narrowest}
		c.title, c.right = strings.CutPrefix(title, ">")
		for _, row := range t.rows {
			c.width = max(c.width, displayWidth(row[i]))
			for word := range strings.SplitSeq(row[i], " ") {
				c.least = max(c.least, displayWidth(word))
			}
		}
		if c.width > 0 {
			c.width = max(c.width, len(c.title))
			all = append(all, c)
		}
	}
	return all
}

// lines lays the table out for a page of the given width, or with each row on one line if that is
// zero. No word is broken or cut, so one that is wider than the page runs over.
func (t *table) lines(pageWidth int) []string {
	kept, moved := fit(t.columns(), pageWidth)
	heading := make([]string, len(t.titles))
	for _, c := range kept {
		heading[c.index] = c.title
	}
	lines := rowLines(heading, kept)
	for _, row := range t.rows {
		lines = slices.Concat(lines, rowLines(row, kept), movedLines(row, moved, pageWidth))
	}
	return lines
}

// fit returns the columns that a page has room for, and those that must move to lines of their
// own. If it is enough to narrow the last column, none moves.
func fit(all []column, pageWidth int) (kept, moved []column) {
	room := pageWidth
	for i, c := range all {
		switch {
		case pageWidth == 0 || i == 0 || c.width <= room:
			room -= c.width + len(gutter)
		case i == len(all)-1 && !c.right && c.least <= room:
			all[i].width = room
		default:
			return all[:i], all[i:]
		}
	}
	return all, nil
}

// rowLines returns one line, or several if the last cell has to be wrapped, or none for empty cells.
func rowLines(row []string, kept []column) (lines []string) {
	lead := ""
	for i, c := range kept {
		cell := row[c.index]
		pad := strings.Repeat(" ", max(c.width-displayWidth(cell), 0))
		switch {
		case c.right:
			lead += pad + cell + gutter
		case i < len(kept)-1:
			lead += cell + pad + gutter
		case cell != "":
			for _, part := range wrap(cell, c.width) {
				lines, lead = append(lines, lead+part), strings.Repeat(" ", displayWidth(lead))
			}
		}
	}
	if lead = strings.TrimRight(lead, " "); lead != "" {
		lines = append(lines, lead)
	}
	return lines
}

// movedLines returns a row's cells in the moved columns, each after its title, on indented lines.
func movedLines(row []string, moved []column, pageWidth int) (lines []string) {
	const indent = "    "
	for _, c := range moved {
		cell := row[c.index]
		if cell == "" {
			continue
		}
		if c.title != "" {
			cell = strings.ToLower(c.title) + ": " + cell
		}
		if last := len(lines) - 1; last >= 0 && displayWidth(lines[last]+gutter+cell) <= pageWidth {
			lines[last] += gutter + cell
			continue
		}
		for _, part := range wrap(cell, max(pageWidth-len(indent), 1)) {
			lines = append(lines, indent+part)
		}
	}
	return lines
}

// wrap breaks text at spaces into lines of at most the given width. Zero is no limit.
func wrap(text string, limit int) []string {
	words := strings.Split(text, " ")
	lines := []string{words[0]}
	for _, word := range words[1:] {
		last := &lines[len(lines)-1]
		if limit == 0 || strings.TrimSpace(*last) == "" || displayWidth(*last+" "+word) <= limit {
			*last += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// displayWidth returns how wide s is on a terminal.
func displayWidth(s string) (n int) {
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
