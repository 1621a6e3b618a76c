package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cairnckpt/cairn/internal/base/limit"
)

// Ranks is a set of ranks, as ascending inclusive ranges. Its text form is
// "0-3,7".
type Ranks [][2]int

// RanksOf returns the set of the given ranks.
func RanksOf(ranks []int) Ranks {
	var set Ranks
	for _, rank := range slices.Sorted(slices.Values(ranks)) {
		if last := len(set) - 1; last >= 0 && rank <= set[last][1]+1 {
			set[last][1] = rank
		} else {
			set = append(set, [2]int{rank, rank})
		}
	}
	return set
}

// Missing returns the ranks of a world for which has is false.
func Missing(world int, has func(rank int) bool) Ranks {
	var missing []int
	for rank := range world {
		if !has(rank) {
			missing = append(missing, rank)
		}
	}
	return RanksOf(missing)
}

// Contains reports whether rank is in the set.
func (s Ranks) Contains(rank int) bool {
	return slices.ContainsFunc(s, func(r [2]int) bool { return r[0] <= rank && rank <= r[1] })
}

func (s Ranks) String() string {
	ranges := make([]string, len(s))
	for i, r := range s {
		ranges[i] = strconv.Itoa(r[0])
		if r[1] > r[0] {
			ranges[i] += "-" + strconv.Itoa(r[1])
		}
	}
	return strings.Join(ranges, ",")
}

// Named returns "rank 3" or "ranks 0-3,7".
func (s Ranks) Named() string {
	if len(s) == 1 && s[0][0] == s[0][1] {
		return "rank " + s.String()
	}
	return "ranks " + s.String()
}

// MarshalText implements encoding.TextMarshaler.
func (s Ranks) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Ranks) UnmarshalText(text []byte) error {
	*s = nil
	next := int64(0)
	for item := range strings.SplitSeq(string(text), ",") {
		if !strings.Contains(item, "-") {
			item += "-" + item
		}
		lo, hi, ok := ParsePair(item)
		if !ok || lo < next || hi < lo || hi >= limit.Ranks {
			return fmt.Errorf("%.40q is not an ascending list of ranks, such as 0-3,7", text)
		}
		*s = append(*s, [2]int{int(lo), int(hi)})
		next = hi + 1
	}
	return nil
}
