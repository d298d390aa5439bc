package probe

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

func serve(t *testing.T, handler http.HandlerFunc) upstream.Proxy {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	return upstream.Proxy{
		URL:  &url.URL{Scheme: "http", Host: address, User: url.UserPassword("me", "secret")},
		Dial: func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", address) },
	}
}

func answers(anonymous, authenticated int, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(map[string]int{"": anonymous, "Basic bWU6c2VjcmV0": authenticated}[r.Header.Get("Proxy-Authorization")])
	}
}

func raw(say func(net.Conn)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer conn.Close()
			say(conn)
		}
	}
}

func page(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func says(err error, want string) bool {
	return (err == nil) == (want == "") && strings.Contains(fmt.Sprint(err), want)
}

func TestProbe(t *testing.T) {
	const open, login, other = "does not ask for credentials", "does not accept the credentials", "does not answer as a proxy"
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	for _, c := range []struct {
		name              string
		handler           http.HandlerFunc
		managed, external string
	}{
		{"healthy", answers(407, 502), "", ""},
		{"Squid with no such name", answers(407, 503, "X-Squid-Error", "ERR_DNS_FAIL 0"), "", ""},
		{"says yes first", raw(func(conn net.Conn) { fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n") }), open, ""},
		{"unpaid", answers(407, 402), "", "answers 402"},
		{"forbidden", answers(407, 403), "", "answers 403"},
		{"throttled", answers(407, 429), "", "answers 429"},
		{"out of service", answers(407, 503), "", "answers 503"},
		{"a page", page, open, other},
		{"an empty page", answers(200, 200), open, other},
		{"no such page", http.NotFound, open, other},
		{"other credentials", answers(407, 407), login, login},
		{"another protocol", raw(func(conn net.Conn) { fmt.Fprint(conn, "SSH-2.0\r\n") }), other, other},
		{"endless header", raw(func(conn net.Conn) {
			for _, err := fmt.Fprint(conn, "HTTP/1.1 407 No\r\n"); err == nil; {
				_, err = fmt.Fprint(conn, "A: b\r\n")
			}
		}), other, other},
		{"silent until the deadline", raw(func(conn net.Conn) {
			giveUp()
			_, _ = io.Copy(io.Discard, conn)
		}), other, "does not accept connections"},
	} {
		p := serve(t, c.handler)
		managed, external := Managed(ctx, p.Dial, provider.Credentials{Username: "me", Password: "secret"}), External(ctx, p)
		if !says(managed, c.managed) || !says(external, c.external) {
			t.Errorf("%s: got %v and %v, want %q and %q", c.name, managed, external, c.managed, c.external)
		}
	}
}

func TestCheck(t *testing.T) {
	site := httptest.NewTLSServer(http.HandlerFunc(page))
	defer site.Close()
	// proxy tunnels to the site, whatever name it is asked for, and answers plain requests with plain.
	proxy := func(plain http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method != http.MethodConnect:
				plain(w, r)
			case r.URL.Hostname() == Host:
				w.WriteHeader(http.StatusForbidden)
			default:
				raw(func(client net.Conn) {
					if server, err := net.Dial("tcp", site.Listener.Addr().String()); err == nil {
						fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
						go func() { _, _ = io.Copy(server, client); server.Close() }()
						_, _ = io.Copy(client, server)
					}
				})(w, r)
			}
		}
	}
	webServer := func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			t.Errorf("a web server was sent %s %s", r.Method, r.URL)
		}
		page(w, r)
	}
	for _, c := range []struct {
		name, url string
		handler   http.HandlerFunc
		want      string
	}{
		{"plain", "http://example.com/", proxy(page), ""},
		{"TLS", "https://example.com/", proxy(nil), ""},
		{"another site's certificate", "https://other.test/", proxy(nil), "certificate is not trusted"},
		{"a redirect", "http://example.com/", proxy(http.RedirectHandler("/next", http.StatusFound).ServeHTTP), "the answer is 302, not 200"},
		{"refused", "https://example.com/", answers(407, 402), "the proxy answers 402"},
		{"refused by Squid", "http://example.com/", answers(407, 403, "X-Squid-Error", "ERR_ACCESS_DENIED 0"), "the proxy answers 403"},
		{"other credentials", "https://example.com/", answers(407, 407), "does not accept the credentials"},
		{"a web server", "http://example.com/", webServer, "does not answer as a proxy"},
		{"a web server, with TLS", "https://example.com/", webServer, "no answer came"},
	} {
		p := serve(t, c.handler)
		p.Roots = site.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
		if err := Check(t.Context(), p, &v1alpha1.ProxyHealthCheck{URL: c.url}); !says(err, c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}
