package local

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

// addressAttempts is how many addresses to try before the port counts as taken on all.
const addressAttempts = 4

type listenFunc func(network string, address *net.TCPAddr) (*net.TCPListener, error)

// listen binds port on a loopback address that derives from owner, so a Proxy keeps its address
// when its instance is replaced.
func listen(bind listenFunc, owner string, port uint16) (*net.TCPListener, error) {
	at := func(addr netip.Addr, port uint16) (*net.TCPListener, error) {
		return bind("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
	}
	listener, err := at(loopbackAddress(owner, 0), port)
	for attempt := 1; attempt < addressAttempts && errors.Is(err, syscall.EADDRINUSE); attempt++ {
		listener, err = at(loopbackAddress(owner, attempt), port)
	}
	// macOS has only 127.0.0.1, so there the port must tell proxies apart.
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		shared := netip.AddrFrom4([4]byte{127, 0, 0, 1})
		listener, err = at(shared, port)
		if errors.Is(err, syscall.EADDRINUSE) {
			listener, err = at(shared, 0)
		}
	}
	switch {
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("%w: Usher may not listen on port %d; set spec.port to 1024 or more", provider.ErrBadSpec, port)
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("another program listens on port %d on every address; stop it, or change spec.port", port)
	}
	return listener, err
}

// loopbackAddress avoids 127.0.0.0/16, where the host's own services listen.
func loopbackAddress(owner string, attempt int) netip.Addr {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", owner, attempt))
	return netip.AddrFrom4([4]byte{127, 1 + sum[0]%254, sum[1], 1 + sum[2]%254})
}
