package guard

import (
	"net/netip"
	"slices"
)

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
