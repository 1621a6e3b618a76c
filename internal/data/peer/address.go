package peer

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// hostAddress is an address of one of this host's interfaces.
type hostAddress struct {
	name string // of the interface
	ip   netip.Addr
}

// interfaces lists the addresses at which another process could reach this one.
func interfaces() ([]hostAddress, error) {
	list, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var found []hostAddress
	for _, i := range list {
		addrs, err := i.Addrs()
		if err != nil {
			return nil, err
		}
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			if ip := prefix.Addr(); err == nil && i.Flags&net.FlagRunning != 0 && (ip.IsGlobalUnicast() || ip.IsLoopback()) {
				found = append(found, hostAddress{i.Name, ip})
			}
		}
	}
	return found, nil
}

// resolve returns the address to listen on. Where is an interface's name, one of the host's IP
// addresses, or a network such as 10.1.0.0/16, and may end in a colon and a port. If it is
// empty or is the address of no host in particular, any interface will do. Of the addresses
// that fit, the first is taken, but loopback only for want of another, and IPv4 before IPv6.
func resolve(where string, list func() ([]hostAddress, error)) (string, error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(where))
	if err != nil {
		host, port = strings.Trim(where, "[] \t\r\n"), "0"
	}
	ip, _ := netip.ParseAddr(host)        // It may be an interface or a network.
	network, _ := netip.ParsePrefix(host) // It may be an interface or an address.
	if ip.IsValid() && !ip.IsUnspecified() {
		return net.JoinHostPort(host, port), nil
	}
	all, err := list()
	if err != nil {
		return "", fmt.Errorf("list the network interfaces: %w", err)
	}
	fitting := slices.DeleteFunc(slices.Clone(all), func(a hostAddress) bool {
		fits := host == "" || ip.IsUnspecified() || a.name == host || network.Contains(a.ip) || host == "localhost" && a.ip.IsLoopback()
		return !fits
	})
	if len(fitting) == 0 {
		var have []string
		for _, a := range all {
			have = append(have, fmt.Sprintf("%s (%s)", a.name, a.ip))
		}
		return "", fmt.Errorf("%q is not an interface, an IP address or a network of this node, which has %s", where, strings.Join(have, ", "))
	}
	best := slices.MinFunc(fitting, func(a, b hostAddress) int { return cmp.Compare(drawback(a.ip), drawback(b.ip)) })
	return net.JoinHostPort(best.ip.String(), port), nil
}

func drawback(ip netip.Addr) (n int) {
	if ip.IsLoopback() {
		n += 2
	}
	if ip.Is6() {
		n++
	}
	return n
}
