package gateway

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
)

const (
	poolPassword   = "pool-password"
	memberPassword = "member-password"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// exit is a real proxy, behind which every name leads to a site that answers with the exit's name and the request's body.
type exit struct {
	Member
	server, site *httptest.Server
	// served counts what reached the site, and override answers in the proxy's place.
	served   atomic.Int32
	override atomic.Pointer[http.HandlerFunc]
}

func newExit(t *testing.T, name, scheme string) *exit {
	e := &exit{Member: Member{Name: name}}
	e.site = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.served.Add(1)
		body, _ := io.ReadAll(r.Body)
		var status int
		if _, err := fmt.Sscanf(r.URL.Path, "/status/%d", &status); err == nil {
			w.WriteHeader(status)
		}
		fmt.Fprintf(w, "%s%s%s", name, r.Header.Get("Proxy-Authorization"), body)
	}))
	t.Cleanup(e.site.Close)
	proxy := forward.NewServer(forward.Rules{Credentials: forward.Digest("member", memberPassword)}, guard.Network{
		Resolve: func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("1.2.3.4")}, nil
		},
		Dial: func(context.Context, string, string) (net.Conn, error) { return e.dialSite() },
	}).Handler
	e.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if override := e.override.Load(); override != nil {
			(*override)(w, r)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(e.server.Close)
	switch scheme {
	case "http":
		e.server.Start()
	case "https":
		e.server.StartTLS()
	default:
		go e.serveSOCKS()
	}
	e.URL = fmt.Sprintf("%s://member:%s@%s", scheme, memberPassword, e.server.Listener.Addr())
	return e
}

func (e *exit) dialSite() (net.Conn, error) { return net.Dial("tcp", e.site.Listener.Addr().String()) }

func (e *exit) answer(handler http.HandlerFunc) { e.override.Store(&handler) }

// serveSOCKS speaks RFC 1928 and 1929, for a client that asks by name.
func (e *exit) serveSOCKS() {
	for {
		conn, err := e.server.Listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			in := bufio.NewReader(conn)
			// field skips some bytes, and reads one that has its length in front.
			field := func(skip int) string {
				_, _ = in.Discard(skip)
				size, _ := in.ReadByte()
				value := make([]byte, size)
				_, _ = io.ReadFull(in, value)
				return string(value)
			}
			field(1)
			fmt.Fprint(conn, "\x05\x02")
			if field(1)+":"+field(0) != "member:"+memberPassword {
				fmt.Fprint(conn, "\x01\x01")
				return
			}
			fmt.Fprint(conn, "\x01\x00")
			host := field(4)
			_, _ = in.Discard(2)
			site, err := e.dialSite()
			if err != nil || host == probe.Host {
				fmt.Fprint(conn, "\x05\x04\x00\x01\x00\x00\x00\x00\x00\x00")
				return
			}
			fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
			go func() { _, _ = io.Copy(site, in); site.Close() }()
			_, _ = io.Copy(conn, site)
		}()
	}
}

// running is a gateway that follows a file.
type running struct {
	t *testing.T
	*gateway
	options Options
	config  Config
	stop    context.CancelFunc
	stopped chan struct{}

	mu     sync.Mutex
	logged strings.Builder
}

// newRunning prepares a gateway that a test can change before it calls start. It fails the test if the
// gateway resolves a name or dials anything but loopback, and so if it goes to a destination itself.
func newRunning(t *testing.T) *running {
	g := &running{t: t, config: Config{Username: "usher", Password: poolPassword}, stopped: make(chan struct{})}
	g.gateway = newGateway(funcr.New(func(_, line string) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.logged.WriteString(line)
	}, funcr.Options{}))
	g.options = Options{Clients: listen(t), Metrics: listen(t), File: filepath.Join(t.TempDir(), ConfigKey), DrainTimeout: time.Millisecond}
	g.roots = x509.NewCertPool()
	g.network = guard.Network{
		Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			t.Errorf("the gateway resolved %s", host)
			return nil, &net.DNSError{Name: host}
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if !strings.HasPrefix(address, "127.0.0.1:") {
				t.Errorf("the gateway dialled %s", address)
				return nil, net.ErrClosed
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	return g
}

func (g *running) start(members ...Member) *running {
	g.write(members)
	var ctx context.Context
	ctx, g.stop = context.WithCancel(context.Background())
	go func() {
		defer close(g.stopped)
		if err := g.run(ctx, g.options); err != nil {
			g.t.Error(err)
		}
	}()
	g.t.Cleanup(func() {
		_, metrics := g.status("/metrics")
		g.stop()
		<-g.stopped
		g.mu.Lock()
		defer g.mu.Unlock()
		if shown := metrics + g.logged.String(); strings.Contains(shown, poolPassword) || strings.Contains(shown, memberPassword) {
			g.t.Errorf("a password is in:\n%s", shown)
		}
	})
	until(g.t, "the first configuration", func() bool { return g.pool.Load() != nil })
	return g
}

func (g *running) write(members []Member) {
	g.config.Members = members
	encoded, err := g.config.Encode()
	must(g.t, err)
	must(g.t, WriteFile(g.options.File, encoded))
}

// change waits until the gateway has other members.
func (g *running) change(members ...Member) {
	last := g.pool.Load()
	g.write(members)
	until(g.t, "the change", func() bool { return g.pool.Load() != last })
}

func (g *running) status(path string) (int, string) {
	response, err := http.Get("http://" + g.options.Metrics.Addr().String() + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func (g *running) wantMetric(line string) {
	g.t.Helper()
	if _, metrics := g.status("/metrics"); !strings.Contains(metrics, line) {
		g.t.Errorf("want %s in:\n%s", line, metrics[strings.Index(metrics, "usher_"):])
	}
}

// connection is one client's connection to a gateway.
type connection struct {
	t *testing.T
	net.Conn
	in    *bufio.Reader
	login string
}

func (g *running) dial(session string) *connection {
	conn, err := net.Dial("tcp", g.options.Clients.Addr().String())
	must(g.t, err)
	g.t.Cleanup(func() { conn.Close() })
	must(g.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	if session != "" {
		session = "-session-" + session
	}
	return &connection{g.t, conn, bufio.NewReader(conn), "usher" + session + ":" + poolPassword}
}

// send returns the status and the body, with a space between, or only "200" for an open tunnel.
func (c *connection) send(method, target, body string) string {
	var login string
	if c.login != "" {
		login = "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(c.login)) + "\r\n"
	}
	fmt.Fprintf(c, "%s %s HTTP/1.1\r\nHost: site.test\r\n%sContent-Length: %d\r\n\r\n%s", method, target, login, len(body), body)
	response, err := http.ReadResponse(c.in, &http.Request{Method: method, URL: &url.URL{}})
	if err != nil {
		return err.Error()
	}
	if method == http.MethodConnect && response.StatusCode == http.StatusOK {
		c.login = ""
		return "200"
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, page)
}

func (c *connection) get() string { return c.send("GET", "http://site.test/", "") }

// tunnel opens one, and fetches a page through it.
func (c *connection) tunnel() string {
	if answer := c.send("CONNECT", "site.test:443", ""); answer != "200" {
		return answer
	}
	return c.send("GET", "/", "")
}

// awaitClose fails unless the gateway closes the connection, with nothing more to say.
func (c *connection) awaitClose() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || os.IsTimeout(err) {
		c.t.Errorf("got %q, %v; want the connection closed", rest, err)
	}
}

var ways = map[string]func(*connection) string{"plain": (*connection).get, "tunnel": (*connection).tunnel}
