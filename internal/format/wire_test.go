package format

import (
	"errors"
	"strings"
	"testing"

	"github.com/cairnckpt/cairn/internal/base/fault"
)

func TestNumbersOfEveryLengthSurviveEncoding(t *testing.T) {
	for n := maxNumber; n > 0; n >>= 1 {
		var e encoder
		e.uint(n)
		e.int(-n / 2)
		d := newDecoder(e)
		unsigned, signed := d.uint(maxNumber), d.int(maxNumber/2)
		if err := d.finish(); err != nil || unsigned != n || signed != -n/2 {
			t.Errorf("%d and %d became %d and %d, with error %v", n, -n/2, unsigned, signed, err)
		}
	}
}

func TestAMalformedNumberIsCorrupt(t *testing.T) {
	for name, data := range map[string]string{
		"absent":         "",
		"cut short":      "\x80",
		"too long":       strings.Repeat("\x80", 10) + "\x00",
		"over 64 bits":   strings.Repeat("\x80", 9) + "\x02",
		"over its limit": "\x65",
	} {
		d := newDecoder([]byte(data))
		if n := d.uint(100); n != 0 || !errors.Is(d.finish(), fault.ErrCorrupt) {
			t.Errorf("a number that is %s gives %d and %v", name, n, d.err)
		}
	}
}
