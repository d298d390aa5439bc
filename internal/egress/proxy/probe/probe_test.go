package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

func TestProbe(t *testing.T) {
	login := provider.Credentials{Username: "me", Password: "secret"}
	answers := func(anonymous, authenticated int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"": anonymous, "Basic bWU6c2VjcmV0": authenticated}[r.Header.Get("Proxy-Authorization")])
		}
	}
	raw := func(say func(net.Conn)) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				defer conn.Close()
				say(conn)
			}
		}
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	for _, c := range []struct {
		name              string
		handler           http.HandlerFunc
		managed, external error
	}{
		{"healthy", answers(407, 403), nil, nil},
		{"open", answers(200, 200), ErrNoChallenge, nil},
		{"other credentials", answers(407, 407), ErrCredentials, ErrCredentials},
		{"another protocol", raw(func(conn net.Conn) { fmt.Fprint(conn, "SSH-2.0\r\n") }), ErrNotAProxy, ErrNotAProxy},
		{"endless header", raw(func(conn net.Conn) {
			for _, err := fmt.Fprint(conn, "HTTP/1.1 407 No\r\n"); err == nil; {
				_, err = fmt.Fprint(conn, "A: b\r\n")
			}
		}), ErrNotAProxy, ErrNotAProxy},
		{"silent until the deadline", raw(func(conn net.Conn) {
			giveUp()
			_, _ = io.Copy(io.Discard, conn)
		}), ErrNotAProxy, ErrUnreachable},
	} {
		server := httptest.NewServer(c.handler)
		dial := func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		}
		if managed, external := Managed(ctx, dial, login), External(ctx, dial, &login); !errors.Is(managed, c.managed) || !errors.Is(external, c.external) {
			t.Errorf("%s: got %v and %v, want %v and %v", c.name, managed, external, c.managed, c.external)
		}
		server.Close()
	}
}
