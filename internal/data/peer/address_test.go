package peer

import (
	"net/netip"
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	host := func() ([]hostAddress, error) {
		return []hostAddress{
			{"lo", netip.MustParseAddr("127.0.0.1")}, {"eth0", netip.MustParseAddr("2001:db8::5")}, {"eth0", netip.MustParseAddr("192.0.2.5")},
			{"ib0", netip.MustParseAddr("198.51.100.5")},
		}, nil
	}
	for where, want := range map[string]string{
		"": "192.0.2.5:0", ":7000": "192.0.2.5:7000", "0.0.0.0": "192.0.2.5:0", "[::]:7000": "192.0.2.5:7000",
		"ib0": "198.51.100.5:0", "\tib0\r\n": "198.51.100.5:0", "ib0:7000": "198.51.100.5:7000", "localhost": "127.0.0.1:0",
		"198.51.100.0/24": "198.51.100.5:0", "198.51.100.0/24:7000": "198.51.100.5:7000", "2001:db8::/32": "[2001:db8::5]:0",
		"127.0.0.2": "127.0.0.2:0", "2001:db8::5": "[2001:db8::5]:0", "[2001:db8::5]": "[2001:db8::5]:0",
	} {
		if got, err := resolve(where, host); got != want {
			t.Errorf("%q gives %q and %v, want %q", where, got, err, want)
		}
	}
	for _, where := range []string{"ib1", "203.0.113.0/24", "node7.example"} {
		if _, err := resolve(where, host); err == nil || !strings.Contains(err.Error(), "ib0 (198.51.100.5)") {
			t.Errorf("%q gives %v, which should list the interfaces", where, err)
		}
	}
}
