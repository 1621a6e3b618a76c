package retention

import (
	"fmt"
	"strconv"
	"time"
)

const day = 24 * time.Hour

// span spells d exactly, in the largest unit that divides it.
func span(d time.Duration) string {
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dmin", d/time.Minute)
	}
	return d.String()
}

// days spells a positive d in whole days, rounded up.
func days(d time.Duration) string {
	return fmt.Sprintf("%dd", (d-1)/day+1)
}

// size spells n exactly, in the unit that makes it shortest.
func size(n int64) string {
	best := fmt.Sprintf("%d B", n)
	for i, prefix := range "KMGTP" {
		binary, decimal := int64(1024), int64(1000)
		for range i {
			binary, decimal = binary*1024, decimal*1000
		}
		for _, u := range []struct {
			bytes  int64
			suffix string
		}{{decimal, "B"}, {binary, "iB"}} {
			// Quarters of a unit are allowed, since people write sizes such as 1.5 TB.
			if n < u.bytes || n%(u.bytes/4) != 0 {
				continue
			}
			count := strconv.FormatFloat(float64(n/(u.bytes/4))/4, 'f', -1, 64)
			if s := count + " " + string(prefix) + u.suffix; len(s) <= len(best)+1 {
				best = s
			}
		}
	}
	return best
}
