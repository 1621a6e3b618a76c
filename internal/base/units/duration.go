package units

import (
	"errors"
	"fmt"
	"math/big"
	"time"
)

const (
	durationExample = "7d, 36h or 90min"
	day             = 24 * time.Hour
)

// ParseDuration reads a duration such as "7d", "1.5h", "1d12h" or "3 days", in
// any letter case. The units are w, d, h, min, s, ms, us and ns, or their names,
// from largest to smallest; a day is 24 hours. Months and years have no fixed
// length, and are refused. "m" could be either minutes or months, and is read
// only where its neighbours show which, as in "1h30m" or "5m0s". Only zero
// needs no unit.
func ParseDuration(s string) (time.Duration, error) {
	d, err := parseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("invalid duration %.*q: %w", maxInput, s, err)
	}
	return d, nil
}

func parseDuration(s string) (time.Duration, error) {
	s, err := prepare(s, durationExample)
	if err != nil {
		return 0, err
	}
	var terms []term
	for s != "" {
		t, rest, ok := cutTerm(s)
		if !ok {
			return 0, errors.New("write a number and a unit, like " + durationExample)
		}
		terms, s = append(terms, t), rest
	}
	if len(terms) == 1 && terms[0].unit == "" && terms[0].value.Sign() == 0 {
		return 0, nil
	}

	total := new(big.Rat)
	var previous time.Duration
	for i, t := range terms {
		beforeSeconds := i+1 < len(terms) && terms[i+1].unit == "s"
		if t.unit == "m" && (previous == time.Hour || beforeSeconds) {
			t.unit = "min"
		}
		unit, err := durationUnit(t)
		if err != nil {
			return 0, err
		}
		if i > 0 && unit >= previous {
			return 0, errors.New("give each unit once, largest first, like 1d12h")
		}
		previous = unit
		total.Add(total, t.times(int64(unit)))
	}
	n, ok := whole(total)
	if !ok {
		return 0, errors.New("it is too large: the most is 106751d, about 292 years")
	}
	return time.Duration(n), nil
}

func durationUnit(t term) (time.Duration, error) {
	inDays := func(n int64) string {
		days, _ := t.times(n).Float64()
		return fmt.Sprintf("%.10gd", days)
	}
	switch t.unit {
	case "w", "wk", "wks", "week", "weeks":
		return 7 * day, nil
	case "d", "day", "days":
		return day, nil
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, nil
	case "min", "mins", "minute", "minutes":
		return time.Minute, nil
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, nil
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond, nil
	case "us", "µs", "μs", "microsecond", "microseconds":
		return time.Microsecond, nil
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond, nil
	case "":
		return 0, fmt.Errorf("%[1]s has no unit: write %[1]sd for days, %[1]sh for hours, %[1]smin for minutes or %[1]ss for seconds", t.digits)
	case "m":
		return 0, fmt.Errorf("m is ambiguous: write %smin for minutes, or %s for months", t.digits, inDays(30))
	case "mo", "mon", "month", "months":
		return 0, errors.New("months differ in length: write days, like " + inDays(30))
	case "y", "yr", "yrs", "year", "years":
		return 0, errors.New("years differ in length: write days, like " + inDays(365))
	}
	return 0, fmt.Errorf("unknown unit %q: use w, d, h, min, s or ms", t.unit)
}

// FormatDuration spells d in its largest unit and the next, rounded towards
// zero: "3d4h", "2h", "5min30s". Below a second it uses one unit: "250ms".
// [ParseDuration] reads the result, unless d is negative.
func FormatDuration(d time.Duration) string {
	sign, n := "", uint64(d)
	if d < 0 {
		sign, n = "-", -n
	}
	units := []struct {
		size time.Duration
		name string
	}{
		{day, "d"}, {time.Hour, "h"}, {time.Minute, "min"}, {time.Second, "s"},
		{time.Millisecond, "ms"}, {time.Microsecond, "us"}, {time.Nanosecond, "ns"},
	}
	for i, u := range units {
		size := uint64(u.size)
		if n < size {
			continue
		}
		s := fmt.Sprintf("%s%d%s", sign, n/size, u.name)
		if u.size > time.Second {
			if next := units[i+1]; n%size >= uint64(next.size) {
				s += fmt.Sprintf("%d%s", n%size/uint64(next.size), next.name)
			}
		}
		return s
	}
	return "0s"
}
