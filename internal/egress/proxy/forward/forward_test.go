package forward

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
)

func authorization(credentials string) string {
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials)) + "\r\n"
}

var good = authorization("me:secret")

// connect starts a proxy and connects to it. The proxy's network is a fake, in which every dial
// leads to origin on loopback, whatever address was asked for.
func connect(t *testing.T, rules Rules, origin net.Listener) (*net.TCPConn, *atomic.Int32) {
	t.Helper()
	rules.Credentials = Digest("me", "secret")
	dials := new(atomic.Int32)
	server := httptest.NewUnstartedServer(nil)
	server.Config = NewServer(rules, guard.Network{
		Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			switch host {
			case "internal.test":
				return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
			case "missing.test":
				return nil, &net.DNSError{Name: host, IsNotFound: true}
			}
			return []netip.Addr{netip.MustParseAddr("1.2.3.4")}, nil
		},
		Dial: func(context.Context, string, string) (net.Conn, error) {
			dials.Add(1)
			return net.Dial("tcp", origin.Addr().String())
		},
	})
	server.Start()
	t.Cleanup(server.Close)
	conn, err := net.DialTCP("tcp", nil, server.Listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return conn, dials
}

func ask(t *testing.T, conn net.Conn, line, headers string) answer {
	t.Helper()
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: ignored.test\r\n%s\r\n", line, headers)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // See answer.
	if err != nil {
		t.Fatal(err)
	}
	return answer{response}
}

// answer is a response whose body ends with the connection, which the test closes.
type answer struct{ *http.Response }

func ranges(cidr string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(cidr)} }

var listed = Rules{Destinations: []string{"exact.test", ".tree.test"}}

var ruleCases = map[string]struct {
	rules           Rules
	target, headers string
	want            int
}{
	"right credentials":         {Rules{}, "a.test:80", good, 200},
	"no credentials":            {Rules{}, "a.test:80", "", 407},
	"wrong password":            {Rules{}, "a.test:80", authorization("me:secre"), 407},
	"wrong user":                {Rules{}, "a.test:80", authorization("you:secret"), 407},
	"another scheme":            {Rules{}, "a.test:80", strings.Replace(good, "Basic", "Bearer", 1), 407},
	"the origin's header":       {Rules{}, "a.test:80", strings.TrimPrefix(good, "Proxy-"), 407},
	"listed source":             {Rules{Sources: ranges("127.0.0.0/8")}, "a.test:80", good, 200},
	"unlisted source":           {Rules{Sources: ranges("10.0.0.0/8")}, "a.test:80", good + "X-Forwarded-For: 10.0.0.1\r\n", 403},
	"prober, no credentials":    {Rules{Sources: ranges("10.0.0.0/8"), Probers: ranges("127.0.0.0/8")}, "a.test:80", "", 407},
	"prober":                    {Rules{Sources: ranges("10.0.0.0/8"), Probers: ranges("127.0.0.0/8")}, "a.test:80", good, 403},
	"stranger, no credentials":  {Rules{Sources: ranges("10.0.0.0/8")}, "a.test:80", "", 403},
	"the probe's name":          {Rules{}, "usher-probe.invalid:9", good, 502},
	"exact domain":              {listed, "EXACT.test.:80", good, 200},
	"under an exact domain":     {listed, "a.exact.test:80", good, 403},
	"root of a tree":            {listed, "tree.test:80", good, 200},
	"inside a tree":             {listed, "a.b.tree.test:80", good, 200},
	"only the same ending":      {listed, "subtree.test:80", good, 403},
	"address, with a list":      {listed, "1.2.3.4:80", good, 403},
	"private after DNS":         {Rules{}, "internal.test:80", good, 403},
	"listed but private":        {Rules{Destinations: []string{"internal.test"}}, "internal.test:80", good, 403},
	"loopback":                  {Rules{}, "127.0.0.1:80", good, 403},
	"mapped loopback":           {Rules{}, "[::ffff:127.0.0.1]:80", good, 403},
	"exempt":                    {Rules{Exempt: ranges("127.0.0.1/32")}, "127.0.0.1:80", good, 200},
	"beside the exemption":      {Rules{Exempt: ranges("127.0.0.1/32")}, "127.0.0.2:80", good, 403},
	"unknown name":              {Rules{}, "missing.test:80", good, 502},
	"not a plain name":          {listed, "a;b.tree.test:80", good, 400},
	"a name as a zone":          {listed, "[::1%25.tree.test]:80", good, 400},
	"a session":                 {Rules{Sessions: true}, "a.test:80", authorization("me-session-1:secret"), 200},
	"a session, with none kept": {Rules{}, "a.test:80", authorization("me-session-1:secret"), 407},
	"impossible port":           {Rules{}, "a.test:65616", good, 400},
}

func TestRules(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer origin.Close()
	for name, c := range ruleCases {
		for method, target := range map[string]string{"GET": "http://" + c.target + "/", "CONNECT": c.target} {
			t.Run(name+"/"+method, func(t *testing.T) {
				conn, dials := connect(t, c.rules, origin.Listener)
				response := ask(t, conn, method+" "+target, c.headers)
				if response.StatusCode != c.want || (dials.Load() > 0) != (c.want == 200) {
					t.Errorf("got %s after %d dials, want %d", response.Status, dials.Load(), c.want)
				}
				if challenge := response.Header.Get("Proxy-Authenticate"); (challenge != "") != (c.want == 407) {
					t.Errorf("got the challenge %q", challenge)
				}
			})
		}
	}
}

func TestOnlyProxyRequests(t *testing.T) {
	for _, line := range []string{"GET /", "OPTIONS *", "GET ftp://a.test/", "GET https://a.test/", "CONNECT a.test"} {
		conn, _ := connect(t, Rules{}, nil)
		if response := ask(t, conn, line, good); response.StatusCode != http.StatusBadRequest {
			t.Errorf("%s: got %s, want 400", line, response.Status)
		}
	}
}

func TestPassesOnlyEndToEndHeaders(t *testing.T) {
	seen := make(chan *http.Request, 1)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		w.Header().Set("Connection", "X-Hop")
		w.Header().Set("X-Hop", "1")
		w.Header().Set("X-Kept", "1")
	}))
	defer origin.Close()
	conn, _ := connect(t, Rules{}, origin.Listener)
	response := ask(t, conn, "GET http://a.test/p%2Fq?a=1;b=%zz",
		good+"Connection: X-Hop\r\nX-Hop: 1\r\nProxy-Connection: keep-alive\r\nKeep-Alive: 5\r\nAuthorization: kept\r\n")
	if response.Header.Get("X-Hop") != "" || response.Header.Get("X-Kept") != "1" {
		t.Fatalf("the client got %s with %v", response.Status, response.Header)
	}
	request := <-seen
	if diff := cmp.Diff(http.Header{"Authorization": {"kept"}}, request.Header); diff != "" {
		t.Error(diff)
	}
	if got, want := request.Host+request.RequestURI, "a.test/p%2Fq?a=1;b=%zz"; got != want {
		t.Errorf("the origin was asked for %q, want %q", got, want)
	}
}

func TestTunnelKeepsEarlyBytesAndHalfCloses(t *testing.T) {
	origin, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer origin.Close()
	go func() {
		if conn, err := origin.Accept(); err == nil {
			defer conn.Close()
			all, _ := io.ReadAll(conn)
			fmt.Fprintf(conn, "got %s", all)
		}
	}()
	conn, _ := connect(t, Rules{}, origin)
	fmt.Fprintf(conn, "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n%s\r\nearly", good)
	reader := bufio.NewReader(conn)
	if response, err := http.ReadResponse(reader, nil); err != nil || response.StatusCode != http.StatusOK { //nolint:bodyclose // The body is the tunnel.
		t.Fatalf("got %v, %v", response, err)
	}
	fmt.Fprint(conn, " and late")
	if err := conn.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if answer, err := io.ReadAll(reader); string(answer) != "got early and late" {
		t.Errorf("got %q, %v", answer, err)
	}
}
