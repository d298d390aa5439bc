package gateway

import (
	"container/list"
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

const (
	defaultMaxConnections = 8192
	defaultIdleTimeout    = 5 * time.Minute
	// idleChecks is how often in one idle timeout the connections are looked at.
	idleChecks = 10

	tooManyConnections = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\nthis gateway has too many connections\n"
)

// clients is a listener that bounds how many connections are open, and for how long one may carry nothing.
type clients struct {
	net.Listener
	limit   int
	metrics *metrics

	mu   sync.Mutex
	open map[*client]struct{}
	// strangers have not logged in, and the oldest is first. They make way at the limit, or anybody could fill the gateway.
	strangers list.List
}

func (l *clients) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &client{Conn: conn, all: l}
		added, evicted := l.add(c)
		if evicted != nil {
			_ = evicted.Close()
		}
		if added {
			return c, nil
		}
		l.metrics.refused.WithLabelValues("too_many_connections").Inc()
		// This fits the socket's buffer, so it cannot block.
		_, _ = io.WriteString(conn, tooManyConnections)
		_ = conn.Close()
	}
}

func (l *clients) add(c *client) (added bool, evicted *client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= l.limit {
		if l.strangers.Len() == 0 {
			return false, nil
		}
		evicted = l.strangers.Front().Value.(*client)
	}
	l.open[c], c.place = struct{}{}, l.strangers.PushBack(c)
	l.metrics.connections.Set(float64(len(l.open)))
	return true, evicted
}

func (l *clients) snapshot() []*client {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.open))
}

// closeIdle covers what the server's own timeouts do not: tunnels, bodies and answers that have stalled.
func (l *clients) closeIdle(ctx context.Context, timeout time.Duration) {
	ticker := time.NewTicker(timeout / idleChecks)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, c := range l.snapshot() {
			if c.idleChecks.Add(1) > idleChecks {
				_ = c.Close()
			}
		}
	}
}

// client is one connection of a client.
type client struct {
	net.Conn
	all *clients
	// idleChecks counts the checks since bytes last moved.
	idleChecks atomic.Int32

	// place is in all.strangers, and server is the other side of a tunnel. all.mu guards both.
	place  *list.Element
	server io.Closer
}

type clientKey struct{}

func withClient(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, clientKey{}, conn)
}

func clientOf(r *http.Request) *client { return r.Context().Value(clientKey{}).(*client) }

// trust says that the client has logged in.
func (c *client) trust() {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	c.all.strangers.Remove(c.place)
}

// closeWith makes Close end a tunnel even if the client has finished sending, so that nothing reads from it.
func (c *client) closeWith(server io.Closer) {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	c.server = server
}

func (c *client) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.idleChecks.Store(0)
	return n, err
}

func (c *client) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.idleChecks.Store(0)
	return n, err
}

func (c *client) CloseWrite() error { return upstream.CloseWrite(c.Conn) }

func (c *client) Close() error {
	l := c.all
	l.mu.Lock()
	delete(l.open, c)
	l.strangers.Remove(c.place)
	l.metrics.connections.Set(float64(len(l.open)))
	server := c.server
	l.mu.Unlock()
	if server != nil {
		// Closing TLS can wait for the member.
		go server.Close()
	}
	return c.Conn.Close()
}
