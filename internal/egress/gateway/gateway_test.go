package gateway

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy/probe"
)

func want(t *testing.T, got, prefix string) {
	t.Helper()
	if !strings.HasPrefix(got, prefix) {
		t.Errorf("got %.200q, want %.200q", got, prefix)
	}
}

func TestEachKindOfMemberTakesItsTurn(t *testing.T) {
	t.Parallel()
	a, b, c := newExit(t, "a", "http"), newExit(t, "b", "https"), newExit(t, "c", "socks5")
	g := newRunning(t)
	g.roots.AddCert(b.server.Certificate())
	g.start(a.Member, b.Member, c.Member)
	large := strings.Repeat("0123456789", 30000)
	for _, tunnel := range []bool{false, true} {
		got := map[string]int{}
		for range 6 {
			client, target := g.dial(""), "http://site.test/"
			if tunnel {
				want(t, client.send("CONNECT", "site.test:443", ""), "200")
				target = "/"
			}
			got[strings.Replace(client.send("POST", target, large), large, "+body", 1)]++
		}
		if diff := cmp.Diff(map[string]int{"200 a+body": 2, "200 b+body": 2, "200 c+body": 2}, got); diff != "" {
			t.Errorf("tunnel %v: %.1000s", tunnel, diff)
		}
	}
	g.wantMetric(`usher_gateway_requests_total{member="b"} 4`)
	g.wantMetric(`usher_gateway_bytes_total{direction="sent",member="c"} 1.20`)
}

func TestIsNeverOpen(t *testing.T) {
	t.Parallel()
	a, g := newExit(t, "a", "http"), newRunning(t)
	g.config.AllowedDestinations = []string{"other.test"}
	g.start(a.Member)
	for _, ask := range ways {
		for login, status := range map[string]string{
			"": "407", "usher:wrong": "407", "usher-session-1:": "407", "member:" + memberPassword: "407", "usher:" + poolPassword: "403",
		} {
			client := g.dial("")
			client.login = login
			want(t, ask(client), status)
		}
	}
	g.config.AllowedDestinations, g.config.AllowedSources = nil, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	g.change(a.Member)
	want(t, g.dial("").get(), "403 your address")
	if a.served.Load() > 0 {
		t.Error("a request reached the site")
	}
}

func TestAnswers503WithNoMemberThatWorks(t *testing.T) {
	t.Parallel()
	dead := newExit(t, "dead", "http")
	dead.server.Close()
	g := newRunning(t).start(Member{Name: "bad", URL: "ftp://member:" + memberPassword + "@a"}, Member{Name: "worse", URL: "http://member:" + memberPassword + "@[a"})
	want(t, g.dial("").get(), "503 no member")
	g.change(dead.Member)
	for _, ask := range ways {
		want(t, ask(g.dial("")), "503 no member")
	}
	g.wantMetric(`usher_gateway_refused_total{reason="no_member"} 3`)
}

func TestSkipsAFailingMember(t *testing.T) {
	t.Parallel()
	refuses := func(status int) func(*exit) {
		return func(e *exit) { e.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }) }
	}
	wrongPassword := func(e *exit) { e.URL = strings.Replace(e.URL, "member:", "member:x", 1) }
	for name, c := range map[string]struct {
		scheme string
		spoil  func(*exit)
		reason string
	}{
		"dead":                  {"http", func(e *exit) { e.server.Close() }, "unreachable"},
		"untrusted":             {"https", func(*exit) {}, "tls"},
		"wrong password":        {"http", wrongPassword, "credentials"},
		"wrong SOCKS5 password": {"socks5", wrongPassword, "credentials"},
		"unpaid":                {"http", refuses(402), "refused"},
		"banned":                {"http", func(e *exit) { refuses(403)(e); e.PassedProbe = true }, "refused"},
		"throttled":             {"http", refuses(429), "refused"},
		"out of service":        {"http", refuses(503), "refused"},
		"hangs up":              {"http", func(e *exit) { e.answer(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }) }, "no_answer"},
	} {
		for way, ask := range ways {
			t.Run(name+"/"+way, func(t *testing.T) {
				good, bad := newExit(t, "good", "http"), newExit(t, "bad", c.scheme)
				c.spoil(bad)
				g := newRunning(t).start(good.Member, bad.Member)
				for range 4 {
					want(t, ask(g.dial("")), "200 good")
				}
				until(t, "the member to be skipped", g.pool.Load().members["bad"].failing.Load)
				g.wantMetric(fmt.Sprintf(`usher_gateway_errors_total{member="bad",reason=%q}`, c.reason))
			})
		}
	}
}

func TestGivesUpOnAFrozenMemberButNotOnASlowSite(t *testing.T) {
	t.Parallel()
	for probeStatus, answer := range map[int]string{http.StatusServiceUnavailable: "200 other", http.StatusBadGateway: "200 slow"} {
		other, first := newExit(t, "other", "http"), newExit(t, "first", "http")
		probed := make(chan struct{}, 100)
		first.answer(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Hostname() == probe.Host:
				w.WriteHeader(probeStatus)
				probed <- struct{}{}
			case probeStatus == http.StatusBadGateway:
				<-probed
				fmt.Fprint(w, "slow")
			default:
				<-r.Context().Done()
			}
		})
		g := newRunning(t)
		g.patience = time.Millisecond
		want(t, g.start(other.Member, first.Member).dial("").get(), answer)
	}
}

func TestHealthCheckDecidesAndAMemberComesBack(t *testing.T) {
	t.Parallel()
	good, banned := newExit(t, "good", "http"), newExit(t, "banned", "http")
	banned.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	g := newRunning(t)
	g.config.HealthCheck = &v1alpha1.ProxyHealthCheck{URL: "http://site.test/status/204", ExpectStatus: 204}
	g.start(good.Member, banned.Member)
	for range 4 {
		want(t, g.dial("").get(), "200 good")
	}
	g.wantMetric(`usher_gateway_member_up{member="banned"} 0`)
	banned.override.Store(nil)
	until(t, "the member to come back", func() bool { return g.dial("").get() == "200 banned" })
	g.wantMetric(`usher_gateway_member_up{member="banned"} 1`)
}

// The second member of a new gateway has the first turn.
func TestRepeatsARequestOnlyWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	small, large := "order", strings.Repeat("x", maxKeptBody+1)
	dead := func(e *exit) { e.server.Close() }
	wrongPassword := func(e *exit) { e.URL = strings.Replace(e.URL, "member:", "member:x", 1) }
	hangsUp := func(e *exit) {
		e.answer(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Hostname() != probe.Host {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(http.StatusBadGateway)
		})
	}
	for name, c := range map[string]struct {
		spoil              func(*exit)
		method, path, body string
		want               string
	}{
		"not sent":                 {dead, "POST", "/", small, "200 other" + small},
		"not sent, and large":      {dead, "POST", "/", large, "200 other" + large},
		"refused for its login":    {wrongPassword, "POST", "/", small, "200 other" + small},
		"perhaps sent":             {hangsUp, "POST", "/", small, "502"},
		"perhaps sent, with none":  {hangsUp, "DELETE", "/", "", "502"},
		"perhaps sent, but a read": {hangsUp, "GET", "/", "", "200 other"},
		"the site throttles":       {func(*exit) {}, "GET", "/status/429", "", "429 first"},
		"the site is down":         {func(*exit) {}, "GET", "/status/503", "", "503 first"},
		"the site says 407":        {func(*exit) {}, "POST", "/status/407", small, "502"},
	} {
		t.Run(name, func(t *testing.T) {
			other, first := newExit(t, "other", "http"), newExit(t, "first", "http")
			c.spoil(first)
			g := newRunning(t).start(other.Member, first.Member)
			want(t, g.dial("").send(c.method, "http://site.test"+c.path, c.body), c.want)
			if repeated := other.served.Load() > 0; repeated != strings.HasPrefix(c.want, "200") {
				t.Errorf("repeated: %v", repeated)
			}
			if c.path != "/" && g.pool.Load().members["first"].failing.Load() {
				t.Error("a site had a member skipped")
			}
		})
	}
}

// Every dial leads to one proxy on loopback, whatever address it asks for.
func TestDialsAVendorOnlyWhereItMay(t *testing.T) {
	t.Parallel()
	a, g := newExit(t, "a", "http"), newRunning(t)
	answers, dialled := make(chan string, 1), make(chan string, 100)
	g.network.Resolve = func(context.Context, string, string) ([]netip.Addr, error) {
		address := <-answers
		answers <- address
		return []netip.Addr{netip.MustParseAddr(address)}, nil
	}
	g.network.Dial = func(context.Context, string, string) (net.Conn, error) {
		dialled <- ""
		return net.Dial("tcp", a.server.Listener.Addr().String())
	}
	g.config.VendorRanges = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
	vendor := Member{Name: "vendor", URL: "http://member:" + memberPassword + "@vendor.test:8080", Vendor: true}
	g.start(vendor)
	// The name changes its answer under one configuration.
	for _, c := range []struct{ address, want string }{
		{"1.2.3.4", "200 a"}, {"10.1.0.1", "200 a"}, {"10.2.0.1", "503"}, {"127.0.0.1", "503"}, {"::ffff:192.168.0.1", "503"},
	} {
		before := len(dialled)
		answers <- c.address
		want(t, g.dial("").tunnel(), c.want)
		<-answers
		if got := len(dialled) > before; got != (c.want != "503") {
			t.Errorf("%s was dialled: %v", c.address, got)
		}
	}
	answers <- "10.2.0.1"
	g.wantMetric(`usher_gateway_errors_total{member="vendor",reason="address_not_permitted"} 3`)
}

func TestSessionsStick(t *testing.T) {
	t.Parallel()
	exits := map[string]*exit{}
	for _, name := range []string{"a", "b", "c", "d"} {
		exits[name] = newExit(t, name, "http")
	}
	a, b, c, d := exits["a"].Member, exits["b"].Member, exits["c"].Member, exits["d"].Member
	one, two := newRunning(t).start(a, b, c), newRunning(t).start(c, b, a)
	homes := func(g *running, ask func(*connection) string) (names []string) {
		for session := range 24 {
			names = append(names, strings.TrimPrefix(ask(g.dial(fmt.Sprint(session))), "200 "))
		}
		return names
	}
	// check has both replicas agree, and only the sessions of the member that left move.
	last := homes(one, ways["plain"])
	check := func(step, left string) {
		now := homes(one, ways["plain"])
		if diff := cmp.Diff(now, homes(two, ways["tunnel"])); diff != "" {
			t.Errorf("%s: the replicas disagree: %s", step, diff)
		}
		for i := range now {
			if exits[now[i]] == nil || (now[i] != last[i]) != (last[i] == left) {
				t.Errorf("%s: session %d went from %s to %s", step, i, last[i], now[i])
			}
		}
		last = now
	}
	if all := strings.Join(last, ""); min(strings.Count(all, "a"), strings.Count(all, "b"), strings.Count(all, "c")) < 3 {
		t.Errorf("the sessions are spread as %s", all)
	}
	check("at the start", "")
	one.change(a, b, c, d)
	two.change(d, c, b, a)
	check("with another member", "")
	one.change(b, c, d)
	two.change(b, c, d)
	check("without a", "a")
	exits["b"].server.Close()
	check("with b dead", "b")
}

func TestASessionFollowsItsExitToANewMember(t *testing.T) {
	t.Parallel()
	var old, successors []Member
	for _, name := range []string{"a", "b", "c"} {
		m := newExit(t, name, "http").Member
		m.Exit = name
		old = append(old, m)
		m.Name += "-next"
		successors = append(successors, m)
	}
	homes := func(g *running) (answers []string) {
		for session := range 12 {
			answers = append(answers, g.dial(fmt.Sprint(session)).get())
		}
		return answers
	}
	// The sessions begin before the third member comes, so that the hash alone would move some.
	g := newRunning(t).start(old[:2]...)
	before := homes(g)
	for step, members := range [][]Member{old, append(old, successors...), successors} {
		g.change(members...)
		if diff := cmp.Diff(before, homes(g)); diff != "" {
			t.Errorf("step %d moved sessions:\n%s", step, diff)
		}
	}
}

func TestA403IsNoFaultOfAMemberThatMayHaveAnAllowList(t *testing.T) {
	t.Parallel()
	for name, passedProbe := range map[string]bool{"it refuses the probe's name": false, "only the site refuses": true} {
		a := newExit(t, "a", "http")
		a.PassedProbe = passedProbe
		a.answer(func(w http.ResponseWriter, r *http.Request) {
			if passedProbe && r.URL.Hostname() == probe.Host {
				w.WriteHeader(http.StatusBadGateway)
			} else {
				w.WriteHeader(http.StatusForbidden)
			}
		})
		g := newRunning(t).start(a.Member)
		want(t, g.dial("").get(), "403")
		if m := g.pool.Load().members["a"]; m.failing.Load() || m.probe() != nil {
			t.Errorf("%s: the member counts as failing", name)
		}
	}
}

func TestADrainingOrRemovedMemberGetsNoNewRequest(t *testing.T) {
	t.Parallel()
	a, b, c := newExit(t, "a", "http"), newExit(t, "b", "http"), newExit(t, "c", "http")
	g := newRunning(t).start(a.Member)
	kept, paused, asking := g.dial("s"), g.dial(""), g.dial("")
	want(t, kept.get(), "200 a")
	want(t, paused.tunnel(), "200 a")
	want(t, asking.tunnel(), "200 a")

	a.DrainUntil = time.Now().Add(time.Hour)
	g.change(a.Member, b.Member)
	want(t, kept.get(), "200 b")
	want(t, g.dial("").tunnel(), "200 b")
	want(t, paused.send("GET", "/", ""), "200 a")

	// At the end of the drain, a tunnel that waits for its answer still gets it.
	fmt.Fprint(asking, "POST / HTTP/1.1\r\nHost: site.test\r\nContent-Length: 1\r\n\r\n")
	until(t, "the request to reach the site", func() bool { return a.served.Load() == 5 })
	a.DrainUntil = time.Now()
	g.change(a.Member, c.Member)
	want(t, kept.get(), "200 c")
	paused.awaitClose()
	fmt.Fprint(asking, "!")
	if rest, err := io.ReadAll(asking.in); !strings.HasSuffix(string(rest), "a!") {
		t.Errorf("got %q, %v", rest, err)
	}
	if _, metrics := g.status("/metrics"); strings.Contains(metrics, `member="b"`) {
		t.Error("a removed member still has metrics")
	}
}

func TestDrainsWhenToldToStop(t *testing.T) {
	t.Parallel()
	a, g := newExit(t, "a", "http"), newRunning(t)
	g.options.DrainTimeout = time.Minute
	g.start(a.Member)
	// net/http would close a spare connection itself, but only after five seconds.
	tooLate := time.Now().Add(5 * time.Second)
	spare, idle, open := g.dial(""), g.dial(""), g.dial("")
	want(t, idle.get(), "200 a")
	want(t, open.tunnel(), "200 a")
	if status, _ := g.status("/readyz"); status != http.StatusOK {
		t.Errorf("/readyz gives %d", status)
	}
	g.stop()
	_ = spare.SetReadDeadline(tooLate)
	spare.awaitClose()
	idle.awaitClose()
	if status, _ := g.status("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz gives %d in the drain", status)
	}
	want(t, open.send("GET", "/", ""), "200 a")
	open.Close()
	<-g.stopped
}

func TestBoundsConnectionsAndHeaders(t *testing.T) {
	t.Parallel()
	a, g := newExit(t, "a", "http"), newRunning(t)
	g.options.MaxConnections = 2
	g.start(a.Member)
	stranger, first := g.dial(""), g.dial("")
	want(t, first.tunnel(), "200 a")
	second := g.dial("")
	want(t, second.get(), "200 a")
	stranger.awaitClose()
	refusal, _ := g.dial("").in.ReadString('\n')
	want(t, refusal, "HTTP/1.1 503")
	want(t, first.send("GET", "/", ""), "200 a")
	want(t, second.send("GET", "http://site.test/"+strings.Repeat("x", 80<<10), ""), "431")
}

func TestClosesAnIdleTunnel(t *testing.T) {
	t.Parallel()
	a, g := newExit(t, "a", "http"), newRunning(t)
	g.options.IdleTimeout = 500 * time.Millisecond
	g.start(a.Member)
	var client *connection
	// On a loaded machine, a request itself can look idle.
	until(t, "a tunnel", func() bool {
		client = g.dial("")
		return client.tunnel() == "200 a"
	})
	client.awaitClose()
	tunnels := &g.pool.Load().members["a"].tunnels
	until(t, "the member's side to close", func() bool {
		tunnels.mu.Lock()
		defer tunnels.mu.Unlock()
		return len(tunnels.open) == 0
	})
}

func TestKeepsTheLastGoodConfiguration(t *testing.T) {
	t.Parallel()
	a := newExit(t, "a", "http")
	g := newRunning(t).start(a.Member)
	must(t, WriteFile(g.options.File, []byte(`{"username": "usher", "password": `+poolPassword)))
	until(t, "the complaint", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return strings.Contains(g.logged.String(), "Cannot follow")
	})
	must(t, os.Remove(g.options.File))
	want(t, g.dial("").get(), "200 a")
}

func TestConfigIsRefused(t *testing.T) {
	for message, c := range map[string]Config{
		"no login":       {Username: "usher"},
		"used twice":     {Username: "usher", Password: "x", Members: []Member{{Name: "a"}, {Name: "a"}}},
		"split the pool": {Username: "usher", Password: "x", Members: []Member{{Name: "a", URL: strings.Repeat("x", maxConfigSize)}}},
	} {
		if _, err := c.Encode(); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}
