package store

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

const (
	parallelPulls = 8
	maxRedirects  = 10
	// maxRunBytes bounds all that one run downloads, since a pull request may name any number of repositories.
	maxRunBytes = 1 << 30
	userAgent   = "usher"
)

// maxPullTime is for one chart, with its repository's index.
var maxPullTime = 2 * time.Minute

// client has what the pulls of one run share.
type client struct {
	network guard.Network
	proxy   func(*http.Request) (*url.URL, error)
	// shared serves every host for which the user has no TLS settings.
	shared     *http.Client
	turns      chan struct{}
	downloaded atomic.Int64

	repositoryLogins func() ([]login, error)
	registryLogins   func() (credentials.Store, error)
	sessions         Once[string, *session, error]
	indexes          Once[string, *index, error]
	// tokens are kept apart for registries that are reached with and without TLS.
	tokens map[bool]auth.Cache
}

func newClient(network guard.Network) *client {
	c := &client{
		network: network, proxy: http.ProxyFromEnvironment, turns: make(chan struct{}, parallelPulls),
		repositoryLogins: sync.OnceValues(readRepositoryLogins), registryLogins: sync.OnceValues(readRegistryLogins),
		tokens: map[bool]auth.Cache{false: auth.NewCache(), true: auth.NewCache()},
	}
	c.shared = &http.Client{Transport: c.transport(nil), CheckRedirect: checkRedirect}
	return c
}

func (c *client) transport(settings *tls.Config) http.RoundTripper {
	return retry.NewTransport(&http.Transport{
		Proxy: c.proxyFor, DialContext: c.dial, TLSClientConfig: settings, ForceAttemptHTTP2: true,
		TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: parallelPulls, MaxResponseHeaderBytes: 1 << 20,
	})
}

// checkRedirect is stricter than Go, which lets credentials follow to a subdomain or another port.
func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case len(via) >= maxRedirects:
		return failuref("the server redirects more than %d times; check the URL", maxRedirects)
	case next.URL.Scheme != "https" && via[len(via)-1].URL.Scheme == "https":
		return failuref("the server redirects from https to http; use a repository that keeps to https")
	case sameOrigin(next.URL, via[0].URL):
	case next.Method != http.MethodGet && next.Method != http.MethodHead:
		return failuref("the server redirects a login to another host; check the URL")
	default:
		next.Header.Del("Authorization")
	}
	// It would hold the query of the first URL.
	next.Header.Del("Referer")
	return nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

// metadata are the addresses of clouds' metadata services that are not link-local.
var metadata = []netip.Prefix{
	netip.MustParsePrefix("100.100.100.200/32"), // Alibaba Cloud
	netip.MustParsePrefix("168.63.129.16/32"),   // Azure
	netip.MustParsePrefix("192.0.0.192/32"),     // Oracle Cloud
	netip.MustParsePrefix("fd00:ec2::/32"),      // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),   // Google Cloud
}

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// permitted admits private addresses, where companies keep their repositories.
func permitted(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr, _ = netip.AddrFromSlice(addr.AsSlice()[12:])
	}
	return (addr.IsGlobalUnicast() || addr.IsLoopback()) && !guard.Within(metadata, addr)
}

func (c *client) dial(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return nil, failuref("the port is not a number up to 65535; correct the URL")
	}
	return guard.Dialer{Permit: permitted, Network: c.network}.Dial(ctx, host, uint16(number))
}

// proxyFor judges the host of a request that goes through a proxy, which dial never sees. A name that only
// the proxy can resolve is left to it.
func (c *client) proxyFor(request *http.Request) (*url.URL, error) {
	proxy, err := c.proxy(request)
	if proxy == nil || err != nil {
		return nil, err
	}
	host := strings.TrimSuffix(strings.ToLower(request.URL.Hostname()), ".")
	addrs, _ := c.network.Lookup(request.Context(), host)
	// A proxy may read a number such as 0xa9fea9fe as an address.
	last := host[strings.LastIndexByte(host, '.')+1:]
	isNumber := len(addrs) == 0 && strings.IndexAny(last, "0123456789") == 0
	if isNumber || host == "metadata.google.internal" || slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !permitted(addr) }) {
		return nil, guard.ErrRefused
	}
	return proxy, nil
}

// read returns a body of up to limit bytes. what names it in an error.
func (c *client) read(body io.Reader, what string, limit int64) ([]byte, error) {
	if c.downloaded.Load() > maxRunBytes {
		return nil, failuref("this run has downloaded %d MiB; run again to pull the rest", maxRunBytes>>20)
	}
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	c.downloaded.Add(int64(len(data)))
	if int64(len(data)) > limit {
		return nil, tooLarge(what, limit)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", what, err)
	}
	return data, nil
}
