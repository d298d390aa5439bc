// Package guard dials only permitted addresses. It checks a name after resolving it.
package guard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

// attemptTimeout lets a name's next address have its turn when one drops packets.
const attemptTimeout = 10 * time.Second

// ErrRefused says that a host has no permitted address. Nothing was dialled.
var ErrRefused = errors.New("no permitted address")

// Network is how a Dialer reaches the outside. The zero value is the real network.
type Network struct {
	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

// Dialer opens TCP connections to the addresses that Permit accepts.
type Dialer struct {
	Permit  func(netip.Addr) bool
	Network Network
}

// Dial connects to the first permitted address of host that answers. It dials the very address
// that it judged, so a name cannot change its answer between the check and the use.
func (d Dialer) Dial(ctx context.Context, host string, port uint16) (net.Conn, error) {
	addrs, err := d.Network.Lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	err = fmt.Errorf("%q has %w", host, ErrRefused)
	for _, addr := range addrs {
		addr = addr.Unmap()
		if !d.Permit(addr) {
			continue
		}
		var conn net.Conn
		conn, err = d.Network.dial(ctx, netip.AddrPortFrom(addr, port))
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// Lookup returns the addresses of a host, which may be one itself.
func (n Network) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if n.Resolve == nil {
		n.Resolve = net.DefaultResolver.LookupNetIP
	}
	return n.Resolve(ctx, "ip", host)
}

func (n Network) dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if n.Dial == nil {
		n.Dial = new(net.Dialer).DialContext
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return n.Dial(ctx, "tcp", address.String())
}

// Within reports whether one of the ranges holds addr.
func Within(ranges []netip.Prefix, addr netip.Addr) bool {
	addr = addr.Unmap()
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

// globalIPv6 is the only IPv6 space that is allocated to hosts on the internet. Starting from it
// leaves out loopback, link-local, unique local, multicast and NAT64 addresses.
var globalIPv6 = netip.MustParsePrefix("2000::/3")

var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),        // this host
	netip.MustParsePrefix("10.0.0.0/8"),       // private
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier NAT, and some pod networks
	netip.MustParsePrefix("127.0.0.0/8"),      // loopback
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's platform services
	netip.MustParsePrefix("169.254.0.0/16"),   // link-local, and instance metadata
	netip.MustParsePrefix("172.16.0.0/12"),    // private
	netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
	netip.MustParsePrefix("192.0.2.0/24"),     // documentation
	netip.MustParsePrefix("192.88.99.0/24"),   // 6to4 relays
	netip.MustParsePrefix("192.168.0.0/16"),   // private
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking
	netip.MustParsePrefix("198.51.100.0/24"),  // documentation
	netip.MustParsePrefix("203.0.113.0/24"),   // documentation
	netip.MustParsePrefix("224.0.0.0/3"),      // multicast, reserved and broadcast
	netip.MustParsePrefix("2001::/23"),        // protocol assignments, and Teredo
	netip.MustParsePrefix("2001:db8::/32"),    // documentation
	netip.MustParsePrefix("2002::/16"),        // 6to4, which can embed a private address
	netip.MustParsePrefix("3fff::/20"),        // documentation
}

// Reserved lists the ranges inside IPv4 and 2000::/3 that are not Public.
func Reserved() []netip.Prefix { return slices.Clone(reserved) }

// Public reports whether addr is the address of a host on the internet.
func Public(addr netip.Addr) bool {
	addr = addr.Unmap()
	return (addr.Is4() || globalIPv6.Contains(addr)) && !Within(reserved, addr)
}

// ParseRanges reads a list of CIDRs.
func ParseRanges(values []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, value := range values {
		prefix, err := netip.ParsePrefix(value)
		if err != nil {
			return nil, fmt.Errorf("%q is not a CIDR; use a form such as 127.0.0.1/32", value)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}
