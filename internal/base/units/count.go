package units

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var (
	// scaled is a number with an exponent or a suffix. Underscores may stand between its digits.
	scaled = regexp.MustCompile(`^([+-]?\d+(?:_\d+)*(?:\.\d+)?)(?:e\+?(\d{1,2})| ?([km]))?$`)
	// grouped is a number with a comma before every three digits.
	grouped = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(,\d{3})+$`)
)

// ParseCount reads a whole number such as "10000", "10_000", "10,000", "1e4", "10k" or "1.5M", in
// any letter case. It is always decimal, so "0100" is a hundred. "10.000" is refused, since that
// is ten in some countries and ten thousand in others.
func ParseCount(s string) (int64, error) {
	n, err := parseCount(strings.ToLower(strings.TrimSpace(s)))
	if err != nil {
		return 0, fmt.Errorf("invalid number %.*q: %w", maxInput, s, err)
	}
	return n, nil
}

func parseCount(s string) (int64, error) {
	if grouped.MatchString(s) {
		s = strings.ReplaceAll(s, ",", "")
	}
	match := scaled.FindStringSubmatch(s)
	if match == nil || strings.Contains(s, ".") && match[1] == s {
		return 0, errors.New("want a whole number, like 10000, 10_000, 10k or 1e4")
	}
	exponent, _ := strconv.Atoi(match[2]) // It is zero if there is none.
	exponent += map[string]int{"k": 3, "m": 6}[match[3]]
	x, ok := new(big.Rat).SetString(fmt.Sprintf("%se%d", strings.ReplaceAll(match[1], "_", ""), exponent))
	switch {
	case !ok || x.IsInt() && !x.Num().IsInt64():
		return 0, errors.New("it is too large")
	case !x.IsInt():
		return 0, errors.New("it is not a whole number")
	}
	return x.Num().Int64(), nil
}
