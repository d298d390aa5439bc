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
	addrs, err := d.Network.resolve(ctx, host)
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

func (n Network) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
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
