package units

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	bytesExample = "500GB or 1.5TiB"
	prefixes     = "kmgtpe"
)

// ParseBytes reads a size such as "500GB", "1.5 TiB" or "4096". KB, MB, GB, TB,
// PB and EB are powers of 1000, KiB to EiB are powers of 1024, and a bare number
// counts bytes. Letter case is ignored, so "Gb" is gigabytes. A fraction of a
// byte is dropped, unless that would leave zero.
func ParseBytes(s string) (int64, error) {
	n, err := parseBytes(s)
	if err != nil {
		return 0, fmt.Errorf("invalid size %.*q: %w", maxInput, s, err)
	}
	return n, nil
}

func parseBytes(s string) (int64, error) {
	s, err := prepare(s, bytesExample)
	if err != nil {
		return 0, err
	}
	t, rest, ok := cutTerm(s)
	if !ok || rest != "" {
		return 0, errors.New("write one number and a unit, like " + bytesExample)
	}
	unit, err := byteUnit(t)
	if err != nil {
		return 0, err
	}
	if unit == 1 && !t.value.IsInt() {
		return 0, fmt.Errorf("bytes are whole: add a unit, like %sGB", t.digits)
	}
	n, ok := whole(t.times(unit))
	if !ok {
		return 0, errors.New("it is too large: stay below 8EiB")
	}
	return n, nil
}

func byteUnit(t term) (int64, error) {
	switch t.unit {
	case "", "b", "byte", "bytes":
		return 1, nil
	}
	decimal, binary := int64(1), int64(1)
	for prefix := range strings.SplitSeq(prefixes, "") {
		decimal, binary = decimal*1000, binary*1024
		switch t.unit {
		case prefix + "b":
			return decimal, nil
		case prefix + "ib", prefix + "i": // Kubernetes writes 5Gi
			return binary, nil
		case prefix:
			return 0, fmt.Errorf("%[2]s is ambiguous: write %[1]s%[2]sB for powers of 1000, or %[1]s%[2]siB for powers of 1024",
				t.digits, strings.ToUpper(prefix))
		}
	}
	return 0, fmt.Errorf("unknown unit %q: use B, KB, MB, GB, TB or PB, or KiB, MiB, GiB, TiB or PiB", t.unit)
}

// FormatBytes spells n in powers of 1024, rounded to at most one decimal:
// "512 B", "1.5 MiB", "20 GiB".
func FormatBytes(n int64) string {
	if -1024 < n && n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	x, i := float64(n)/1024, 0
	for max(x, -x) >= 1023.95 { // would round to 1024
		x /= 1024
		i++
	}
	number := strings.TrimSuffix(strconv.FormatFloat(x, 'f', 1, 64), ".0")
	return number + " " + strings.ToUpper(prefixes[i:i+1]) + "iB"
}
