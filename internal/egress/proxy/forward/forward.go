// Package forward is an HTTP forward proxy that is never open: it needs credentials, and
// connects only to public addresses. It logs nothing, since URLs can hold secrets. A pool's
// gateway shares the parts that face the client.
package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

const (
	dialTimeout  = 30 * time.Second
	maxIdleConns = 100
)

// NewServer returns a server that proxies plain HTTP requests and CONNECT tunnels.
func NewServer(rules Rules, network guard.Network) *http.Server {
	h := &handler{rules: rules, dialer: guard.Dialer{Permit: rules.allowsAddress, Network: network}}
	h.transport = &http.Transport{DialContext: h.dial, DisableCompression: true, MaxIdleConns: maxIdleConns, IdleConnTimeout: idleTimeout}
	return NewHTTPServer(h)
}

type handler struct {
	rules     Rules
	dialer    guard.Dialer
	transport http.RoundTripper
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, admitted := h.rules.Admit(w, r); !admitted {
		return
	}
	if r.Method != http.MethodConnect {
		Relay(w, r, h.transport, reportFailure)
	} else if server, err := h.dial(r.Context(), "tcp", r.URL.Host); err != nil {
		reportFailure(w, r, err)
	} else {
		Tunnel(w, server)
	}
}

func (h *handler) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, ok := splitTarget(address)
	if !ok {
		return nil, fmt.Errorf("%q is not a host and a port", address)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return h.dialer.Dial(ctx, host, port)
}

// reportFailure leaves out the error's own text, which can name the host's DNS servers.
func reportFailure(w http.ResponseWriter, r *http.Request, err error) {
	host := r.URL.Hostname()
	var dnsError *net.DNSError
	switch {
	case errors.Is(err, guard.ErrRefused):
		http.Error(w, fmt.Sprintf("%q has no public address, and this proxy connects to no other", host), http.StatusForbidden)
	case errors.As(err, &dnsError):
		http.Error(w, fmt.Sprintf("the name %q does not resolve", host), http.StatusBadGateway)
	default:
		http.Error(w, fmt.Sprintf("%q did not answer", r.URL.Host), http.StatusBadGateway)
	}
}
