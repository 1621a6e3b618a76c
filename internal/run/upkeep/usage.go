package upkeep

import (
	"github.com/cairnckpt/cairn/internal/format"
	"github.com/cairnckpt/cairn/internal/store/catalog"
)

// Usage returns the bytes that rows occupy, counting shared shards once. It also returns,
// for each row, the bytes that would be freed if that row alone were removed.
func Usage(rows []catalog.Row) (total int64, frees []int64) {
	// Several rows may each claim some of one save's bytes. The largest claim is taken to
	// include the others, so removing its row frees what the next largest does not claim.
	type claims struct {
		largest, next int64
		row           int // the one with the largest claim
	}
	saves := map[format.ID]claims{}
	claim := func(id format.ID, bytes int64, row int) {
		c := saves[id]
		if bytes > c.largest {
			c = claims{largest: bytes, next: c.largest, row: row}
		} else {
			c.next = max(c.next, bytes)
		}
		saves[id] = c
	}
	for i := range rows {
		claim(rows[i].ID, rows[i].Stored, i)
		for _, b := range rows[i].Borrows {
			claim(b.Save, b.Bytes, i)
		}
	}
	frees = make([]int64, len(rows))
	for _, c := range saves {
		total += c.largest
		frees[c.row] += c.largest - c.next
	}
	return total, frees
}
