package providers

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
	"github.com/usher-k8s/usher/internal/egress/proxy/upstream"
)

// originNames resolve to 127.0.0.1, which a test's proxy may reach. internal.test is 127.0.0.2.
var originNames = []string{"exact.test", "a.exact.test", "tree.test", "a.b.tree.test", "subtree.test"}

type origin struct {
	port   uint16
	visits atomic.Int32
}

// newOrigin fails the test if a request tells it of the client or of the proxy.
func newOrigin(t *testing.T) *origin {
	o := &origin{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		o.visits.Add(1)
		for _, header := range []string{"Proxy-Authorization", "Via", "X-Forwarded-For", "Forwarded"} {
			if r.Header.Get(header) != "" {
				t.Errorf("the origin was sent %s", header)
			}
		}
	}))
	t.Cleanup(server.Close)
	o.port = server.Listener.Addr().(*net.TCPAddr).AddrPort().Port()
	return o
}

func dialFrom(source string, proxy netip.AddrPort) upstream.Dial {
	return func(ctx context.Context) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).DialContext(ctx, "tcp", proxy.String())
	}
}

// ask fetches a page from target, plainly or through a tunnel, and returns the status.
func ask(t *testing.T, proxy netip.AddrPort, source, method, target string, c *provider.Credentials) int {
	t.Helper()
	if method == http.MethodGet {
		target = "http://" + target + "/"
	}
	return send(t, proxy, source, method+" "+target, c)
}

func send(t *testing.T, proxy netip.AddrPort, source, line string, c *provider.Credentials, headers ...string) int {
	t.Helper()
	conn, err := dialFrom(source, proxy)(t.Context())
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	reader := bufio.NewReader(conn)
	exchange := func(line, headers string) int {
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: exact.test\r\n%s\r\n", line, headers)
		response, err := http.ReadResponse(reader, nil) //nolint:bodyclose // It ends with conn.
		check(t, err)
		return response.StatusCode
	}
	if c != nil {
		headers = append(headers, "Proxy-Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password))+"\r\n")
	}
	status := exchange(line, strings.Join(headers, ""))
	if status == http.StatusOK && strings.HasPrefix(line, http.MethodConnect) {
		return exchange("GET /", "")
	}
	return status
}

// The addresses that requests come from.
const (
	listed   = "127.0.0.1"
	prober   = "127.0.0.3"
	stranger = "127.0.0.4"
)

type exchange struct {
	source, host string
	credentials  *provider.Credentials
	want         int
}

var behaviours = map[string]struct {
	sources, destinations []string
	exchanges             []exchange
}{
	"credentials": {sources: []string{"0.0.0.0/0", "::/0"}, exchanges: []exchange{
		{listed, "exact.test", &login, 200},
		{stranger, "127.0.0.1", &login, 200},
		{listed, "exact.test", nil, 407},
		{listed, "exact.test", &provider.Credentials{Username: login.Username, Password: login.Password + "x"}, 407},
		{listed, "exact.test", &provider.Credentials{Username: login.Username}, 407},
		{listed, "exact.test", &provider.Credentials{Username: strings.ToUpper(login.Username), Password: login.Password}, 407},
		{listed, "internal.test", nil, 407},
		{listed, "internal.test", &login, 403},
		{listed, "127.0.0.2", &login, 403},
		{listed, "[::ffff:127.0.0.2]", &login, 403},
		{listed, "[::1]", &login, 403},
	}},
	"sources": {sources: []string{"127.0.0.0/32", "127.0.0.0/31", "::/0"}, exchanges: []exchange{
		{listed, "exact.test", &login, 200},
		{prober, "exact.test", &login, 403},
		{stranger, "exact.test", &login, 403},
	}},
	"destinations": {
		sources: []string{"127.0.0.0/8"}, destinations: []string{"a.b.tree.test", ".b.tree.test", "exact.test", ".tree.test", "tree.test", "internal.test"},
		exchanges: []exchange{
			{listed, "exact.test", &login, 200},
			{listed, "EXACT.test.", &login, 200},
			{listed, "tree.test", &login, 200},
			{listed, "a.b.tree.test", &login, 200},
			{listed, "a.exact.test", &login, 403},
			{listed, "subtree.test", &login, 403},
			{listed, "127.0.0.1", &login, 403},
			{listed, "internal.test", &login, 403},
		},
	},
}

// runForward runs the server of a Local proxy. It is in this process, because a process of its own
// would look the test's names up in real DNS.
func runForward(t *testing.T, spec provider.Spec, _ uint16) netip.AddrPort {
	server := httptest.NewUnstartedServer(nil)
	server.Config = forward.NewServer(forward.Rules{
		Credentials: forward.Digest(spec.Credentials.Username, spec.Credentials.Password),
		Sources:     spec.AllowedSources, Probers: spec.ProbeSources, Destinations: spec.AllowedDestinations, Exempt: prefixes("127.0.0.1/32"),
	}, guard.Network{Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if host == "internal.test" {
			return []netip.Addr{netip.MustParseAddr("127.0.0.2")}, nil
		}
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}})
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).AddrPort()
}

func TestBehaviour(t *testing.T) {
	t.Parallel()
	needLoopbackAddresses(t)
	type runner func(t *testing.T, spec provider.Spec, originPort uint16) netip.AddrPort
	inSquid := func(install func(*testing.T, provider.Spec) installed) runner {
		return func(t *testing.T, spec provider.Spec, originPort uint16) netip.AddrPort {
			program(t, "squid")
			return runSquid(t, install(t, spec), originPort)
		}
	}
	for kind, run := range map[string]runner{
		"Local":      runForward,
		"Kubernetes": inSquid(inPod),
		"Hetzner":    inSquid(onServer(v1alpha1.ProviderHetzner)),
		"EC2":        inSquid(onServer(v1alpha1.ProviderEC2)),
	} {
		for name, b := range behaviours {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				spec, origin := newSpec(t), newOrigin(t)
				spec.AllowedSources, spec.ProbeSources, spec.AllowedDestinations = prefixes(b.sources...), prefixes(prober+"/32"), b.destinations
				address := run(t, spec, origin.port)
				for _, e := range b.exchanges {
					e.check(t, address, origin)
				}
				check(t, probe.Managed(t.Context(), dialFrom(prober, address), login))
				wrong := provider.Credentials{Username: login.Username, Password: "wrong"}
				wantError(t, "a probe with the wrong password", probe.Managed(t.Context(), dialFrom(prober, address), wrong), upstream.ErrCredentials)
			})
		}
	}
}

func (e exchange) check(t *testing.T, proxy netip.AddrPort, o *origin) {
	t.Helper()
	for _, method := range []string{http.MethodGet, http.MethodConnect} {
		before := o.visits.Load()
		status := ask(t, proxy, e.source, method, fmt.Sprint(e.host, ":", o.port), e.credentials)
		if visited := o.visits.Load() > before; status != e.want || visited != (e.want == http.StatusOK) {
			t.Errorf("%s %s from %s: got %d, visited %t; want %d", method, e.host, e.source, status, visited, e.want)
		}
	}
}
