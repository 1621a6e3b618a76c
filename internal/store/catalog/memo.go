package catalog

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
)

// memo remembers the rows of the last catalog that was decoded, each with its JSON. A run that
// keeps its checkpoints adds one row to thousands at each commit. With a memo, only the rows from
// the first that differs are decoded or encoded, and the result is the same as without.
//
// A nil memo remembers nothing. Its rows share their slices and maps with those of the catalogs
// that it has returned, which is safe because no change writes into one: see protocol.go.
type memo struct {
	rows []Row
	text []byte // the rows, each followed by a comma; so a catalog's last row never matches
	ends []int  // of each row in text
}

// rowsStart comes before the first row of a body. Inside a string, its quotes would be escaped.
const rowsStart = `"rows":[`

// decode is like the function of that name, and then remembers the rows.
func (m *memo) decode(data []byte) (c *Catalog, err error) {
	if m == nil {
		return decode(data)
	}
	c, known := m.decodeRest(data)
	if c == nil {
		c, err = decode(data)
	}
	if err == nil {
		m.remember(known, c.Rows[known:])
	}
	return c, err
}

// decodeRest returns a catalog, and how many of its rows were known. It returns nil if none was,
// or if anything about the data is unusual, so that [decode] alone says what is wrong.
func (m *memo) decodeRest(data []byte) (c *Catalog, known int) {
	body, ok := plainBody(data)
	head, rest, _ := bytes.Cut(body, []byte(rowsStart))
	for ok && known < len(m.rows) && bytes.HasPrefix(rest, m.text[m.size(known):m.ends[known]]) {
		rest = rest[m.ends[known]-m.size(known):]
		known++
	}
	if known == 0 {
		return nil, 0
	}
	c, err := decodeBody(slices.Concat(head, []byte(rowsStart), rest))
	if err != nil || c.storedBody != nil || c.unknownPolicy != nil || len(c.Rows) == 0 {
		return nil, 0
	}
	c = c.withRows(slices.Concat(m.rows[:known], c.Rows))
	if c.validate() != nil {
		return nil, 0
	}
	return c, known
}

// size returns the length of the text of the first n rows.
func (m *memo) size(n int) int {
	if n == 0 {
		return 0
	}
	return m.ends[n-1]
}

// remember keeps the first rows that it has, and puts others after them.
func (m *memo) remember(keep int, rows []Row) {
	m.text, m.rows, m.ends = m.text[:m.size(keep)], m.rows[:keep], m.ends[:keep]
	for i := range rows {
		text, err := json.Marshal(&rows[i])
		if err != nil { // Encoding the catalog reports it.
			return
		}
		m.text = append(append(m.text, text...), ',')
		m.rows, m.ends = append(m.rows, rows[i]), append(m.ends, len(m.text))
	}
}

// marshal is like [Catalog.marshal].
func (m *memo) marshal(c *Catalog) ([]byte, error) {
	known := 0
	for m != nil && known < min(len(m.rows), len(c.Rows)-1) && reflect.DeepEqual(&m.rows[known], &c.Rows[known]) {
		known++
	}
	body, err := c.withRows(c.Rows[known:]).marshal()
	if err != nil || known == 0 {
		return body, err
	}
	head, rest, _ := bytes.Cut(body, []byte(rowsStart))
	return slices.Concat(head, []byte(rowsStart), m.text[:m.size(known)], rest), nil
}
