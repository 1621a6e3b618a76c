package units

import (
	"math"
	"strings"
	"testing"
	"time"
)

var goodDurations = map[string]time.Duration{
	"0": 0, "0s": 0, "7d": 7 * day, "7D": 7 * day, "36h": 36 * time.Hour, "2w": 14 * day,
	"1d12h": 36 * time.Hour, " 1 Day\t12 HOURS ": 36 * time.Hour, "3 days": 3 * day, "3\u00a0days": 3 * day,
	"90min": 90 * time.Minute, "1.5h": 90 * time.Minute, ".5d": 12 * time.Hour, "010s": 10 * time.Second,
	"1h30m": 90 * time.Minute, "5m0s": 5 * time.Minute, "250ms": 250 * time.Millisecond, "3µs": 3000,
	"0.1ns": 1, "9223372036854775807ns": math.MaxInt64,
}

// Each bad input maps to the advice that its error must give.
var badDurations = map[string]string{
	"": "7d", " ": "7d", "7": "7d for days", "1h30": "30min", "1 000h": "no unit",
	"1m": "1min for minutes, or 30d", "6M": "6min for minutes, or 180d", "1m2d": "ambiguous", "1w2m": "ambiguous",
	"2 months": "60d", "1y": "365d", "-1d": "minus", "1d-2h": "minus", "1,5h": "1.5",
	"1h1h": "once", "12h1d": "largest first", "d": "7d", "1.2.3h": "7d", ".h": "7d", "1e3s": "unknown unit",
	"7 fortnights": "unknown unit", "106752d": "106751d", "106751d24h": "too large",
	strings.Repeat("1", 200) + "s": "too long",
}

var goodSizes = map[string]int64{
	"0": 0, "4096": 4096, "12 bytes": 12, "1kb": 1000, "1KiB": 1024, "500GB": 500e9, "500gB": 500e9,
	"1.5 TiB": 3 << 39, "1.5tib": 3 << 39, "5Gi": 5 << 30, "1.1GB": 11e8, "1.1KiB": 1126, "010MB": 10e6,
	"0.0001KB": 1, "7EiB": 7 << 60, "9223372036854775807": math.MaxInt64,
}

var badSizes = map[string]string{
	"": "500GB", "5G": "5GB for powers of 1000, or 5GiB", "1m": "1MB", "1,5GB": "1.5", "1,500": "1500",
	"-1GB": "minus", "1.5": "1.5GB", "GB": "500GB", "1GB 2MB": "one number", "1 000": "one number",
	"1e9": "one number", "0x10": "one number", "5Gbit": "unknown unit", "8EiB": "too large",
	"9223372036854775808": "too large",
}

var goodCounts = map[string]int64{
	"0": 0, "0100": 100, "-5": -5, "+5": 5, " 7 ": 7, "10_000": 1e4, "1,000,000": 1e6, "1e4": 1e4, "1E+04": 1e4, "2.5e3": 2500,
	"10k": 1e4, "10 K": 1e4, "1.5k": 1500, "0.001k": 1, "2M": 2e6, "9223372036854775807": math.MaxInt64, "9007199254740993e0": 1<<53 + 1,
}

var badCounts = map[string]string{
	"": "10k", "k": "10k", "ten": "10k", "0x10": "10k", "10.000": "10k", "1.5": "10k", "1,5": "10k", "1,5k": "10k", "1,500k": "10k",
	"0,500": "10k", "10__0": "10k", "_1": "10k", "1 000": "10k", "1e-1": "10k", "1e3k": "10k", "1e999": "10k", "10kb": "10k",
	"1.2345k": "not a whole", "1e19": "too large", "9223372036854775808": "too large",
}

func testParse[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad map[string]string) {
	t.Helper()
	for s, want := range good {
		if got, err := parse(s); got != want || err != nil {
			t.Errorf("%q = %v, %v; want %v", s, got, err, want)
		}
	}
	for s, advice := range bad {
		if got, err := parse(s); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%q = %v, %v; want an error with %q", s, got, err, advice)
		}
	}
}

func TestParseDuration(t *testing.T) { testParse(t, ParseDuration, goodDurations, badDurations) }
func TestParseCount(t *testing.T)    { testParse(t, ParseCount, goodCounts, badCounts) }
func TestParseBytes(t *testing.T)    { testParse(t, ParseBytes, goodSizes, badSizes) }

func TestFormatDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 1: "1ns", 250*time.Millisecond + 7: "250ms", 1900 * time.Millisecond: "1s",
		330 * time.Second: "5min30s", time.Hour + time.Second: "1h", 76*time.Hour + time.Minute: "3d4h",
		-90 * time.Minute: "-1h30min", math.MaxInt64: "106751d23h", math.MinInt64: "-106751d23h",
	} {
		if got := FormatDuration(d); got != want {
			t.Errorf("FormatDuration(%d) = %q, want %q", d, got, want)
		}
	}
}

func TestFormatBytes(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0 B", 1023: "1023 B", 1024: "1 KiB", 1536: "1.5 KiB", 1<<20 - 1: "1 MiB", 20 << 30: "20 GiB",
		-1536: "-1.5 KiB", math.MaxInt64: "8 EiB", math.MinInt64: "-8 EiB",
	} {
		if got := FormatBytes(n); got != want {
			t.Errorf("FormatBytes(%d) = %q, want %q", n, got, want)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for s := range goodDurations {
		f.Add(s)
	}
	for s := range badDurations {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		d, err := ParseDuration(s)
		if err != nil {
			return
		}
		// The standard parser rounds each term, through floating point.
		if std, err := time.ParseDuration(s); d < 0 || err == nil && (d-std).Abs() > 8 {
			t.Fatalf("%q = %v; the standard library says %v", s, d, std)
		}
		if back, err := ParseDuration(d.String()); back != d || err != nil {
			t.Fatalf("%v reads back as %v, %v", d, back, err)
		}
		if back, err := ParseDuration(FormatDuration(d)); back > d || back < d/2 || err != nil {
			t.Fatalf("%q reads back as %v, %v; want about %v", FormatDuration(d), back, err, d)
		}
	})
}

func FuzzParseBytes(f *testing.F) {
	for s := range goodSizes {
		f.Add(s)
	}
	for s := range badSizes {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		n, err := ParseBytes(s)
		if err != nil || n > 7<<60 { // may be rounded up to 8 EiB
			return
		}
		back, err := ParseBytes(FormatBytes(n))
		if n < 0 || err != nil || max(back-n, n-back) > n/19 {
			t.Fatalf("%q = %d, which reads back as %d, %v", s, n, back, err)
		}
	})
}
