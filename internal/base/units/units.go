// Package units reads and writes counts, durations and sizes the way people type them.
//
// A misread limit can delete checkpoints, so input with two plausible meanings
// is refused, with an error that shows how to write each.
package units

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
)

// maxInput keeps exact arithmetic cheap, and errors short.
const maxInput = 100

// prepare lower-cases and trims s, and refuses text that is wrong for any unit.
func prepare(s, example string) (string, error) {
	s = strings.Join(strings.Fields(strings.ToLower(s)), " ")
	switch {
	case s == "":
		return "", fmt.Errorf("it is empty: write something like %s", example)
	case len(s) > maxInput:
		return "", fmt.Errorf("it is too long: write something like %s", example)
	case strings.Contains(s, "-"):
		return "", errors.New("it cannot be negative: remove the minus sign")
	case strings.Contains(s, ","):
		return "", errors.New("a comma is ambiguous: write 1.5 for a fraction, or 1500 for thousands")
	}
	return s, nil
}

// A term is a number and the unit that follows it.
type term struct {
	digits string
	value  *big.Rat
	unit   string
}

// cutTerm splits a term off the start of a prepared string. The unit may be empty.
func cutTerm(s string) (t term, rest string, ok bool) {
	rest = strings.TrimLeft(s, "0123456789.")
	t.digits = s[:len(s)-len(rest)]
	t.value, ok = new(big.Rat).SetString(t.digits)
	if !ok {
		return term{}, "", false
	}
	rest = strings.TrimPrefix(rest, " ")
	end := strings.IndexAny(rest+" ", "0123456789. ")
	t.unit = rest[:end]
	return t, strings.TrimPrefix(rest[end:], " "), true
}

// times returns the term's number of units, each of the given size.
func (t term) times(unit int64) *big.Rat {
	return new(big.Rat).Mul(t.value, big.NewRat(unit, 1))
}

// whole rounds x down, but never to zero, which often means "no limit". It
// reports whether the result fits.
func whole(x *big.Rat) (n int64, ok bool) {
	q := new(big.Int).Quo(x.Num(), x.Denom())
	return max(q.Int64(), int64(x.Sign())), q.IsInt64()
}
