package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

const (
	// dialTimeout allows for two lost SYNs.
	dialTimeout = 4 * time.Second
	// memberIdleTimeout is shorter than a member's own, so that it does not close a connection as it is reused.
	memberIdleTimeout = 30 * time.Second
	// sharedIdleConns are divided among the members, but each may keep minIdleConns.
	sharedIdleConns = 1024
	minIdleConns    = 2
)

// member is the connections to one proxy, and what is known of its health.
type member struct {
	gateway   *gateway
	name, url string
	vendor    bool
	hash      uint64
	proxy     upstream.Proxy
	transport *http.Transport

	requests prometheus.Counter
	up       prometheus.Gauge
	failing  atomic.Bool
	removed  atomic.Bool
	verdict  verdict
	tunnels  tunnels
	// passedProbe follows Member.PassedProbe.
	passedProbe atomic.Bool
}

func (g *gateway) newMember(wanted Member, c *Config) (*member, error) {
	address, err := url.Parse(wanted.URL)
	if err != nil {
		return nil, errors.New("its URL does not parse") // The parser's error quotes the password.
	}
	listed := c.VendorRanges
	proxy, err := upstream.New(address, guard.Dialer{Network: g.network, Permit: func(addr netip.Addr) bool {
		return !wanted.Vendor || guard.Public(addr) || guard.Within(listed, addr)
	}})
	if err != nil {
		return nil, err
	}
	dial, sent, received := proxy.Dial, g.metrics.bytes.WithLabelValues(wanted.Name, "sent"), g.metrics.bytes.WithLabelValues(wanted.Name, "received")
	proxy.Roots = g.roots
	proxy.Dial = func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := dial(ctx)
		if err != nil {
			return nil, err
		}
		return &countedConn{conn, sent, received}, nil
	}
	m := &member{
		gateway: g, name: wanted.Name, url: wanted.URL, vendor: wanted.Vendor, hash: wanted.exitHash(), proxy: proxy, transport: proxy.Transport(),
		requests: g.metrics.requests.WithLabelValues(wanted.Name), up: g.metrics.up.WithLabelValues(wanted.Name),
	}
	idle := max(sharedIdleConns/len(c.Members), minIdleConns)
	m.transport.MaxIdleConns, m.transport.MaxIdleConnsPerHost, m.transport.IdleConnTimeout = idle, idle, memberIdleTimeout
	m.up.Set(1)
	return m, nil
}

func (m *member) connect(ctx context.Context, target string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, upstream.ConnectTimeout)
	defer cancel()
	conn, _, err := m.proxy.Tunnel(ctx, target)
	if err != nil {
		return nil, err
	}
	return m.tunnels.add(conn), nil
}

// drainUntil says when the member will be gone. The zero time says that it stays.
func (m *member) drainUntil(end time.Time) {
	if !end.IsZero() {
		m.transport.CloseIdleConnections()
	}
	m.tunnels.closeBy(end)
}

// remove keeps the end of a drain that has begun, if that is sooner.
func (m *member) remove(end time.Time) {
	m.removed.Store(true)
	if draining := m.tunnels.deadline(); draining.IsZero() || draining.After(end) {
		m.drainUntil(end)
	}
}

// countError makes no new series for a member whose series were dropped.
func (m *member) countError(reason string) {
	if !m.removed.Load() {
		m.gateway.metrics.errors.WithLabelValues(m.name, reason).Inc()
	}
}

// countedConn counts the bytes between the gateway and a member.
type countedConn struct {
	net.Conn
	sent, received prometheus.Counter
}

func (c *countedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.received.Add(float64(n))
	return n, err
}

func (c *countedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.sent.Add(float64(n))
	return n, err
}

func (c *countedConn) CloseWrite() error { return upstream.CloseWrite(c.Conn) }
