package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

const unprobed = "Running True Unknown Unknown NotProbed"

func endpoint(host string, port int32) v1alpha1.ProxySpec {
	return v1alpha1.ProxySpec{Mode: v1alpha1.ProxyModeExternal, Endpoint: &v1alpha1.ProxyEndpoint{Host: host, Port: port}}
}

// fakeNetwork resolves only the given names, and fails the test on a dial anywhere but to allowed.
func fakeNetwork(t *testing.T, names map[string]string, allowed string) guard.Network {
	return guard.Network{
		Resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			if names == nil {
				t.Errorf("Usher resolved %s", host)
			}
			if addr, err := netip.ParseAddr(names[host]); err == nil {
				return []netip.Addr{addr}, nil
			}
			return nil, &net.DNSError{Name: host, IsNotFound: true}
		},
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != allowed {
				t.Errorf("Usher dialled %s", address)
				return nil, errors.New("not dialled")
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
}

func TestExternalNeedsNoProviderOrFinalizer(t *testing.T) {
	h := newHarness(t)
	h.options.network = fakeNetwork(t, nil, "")
	p := h.start().await(h.addProxy("a", endpoint("proxy.test", 0)), unprobed)
	if p.Status.IP != "proxy.test" || len(p.Finalizers) > 0 || h.variable(p, "https_proxy") != "http://proxy.test:3128" {
		t.Errorf("got %+v and the URL %q", p, h.variable(p, "https_proxy"))
	}
	h.patch(p, `{"spec": {"endpoint": {"host": "::1", "port": 8080}}}`)
	if got := h.variable(h.await(p, unprobed), "HTTP_PROXY"); got != "http://[::1]:8080" {
		t.Errorf("got the URL %q", got)
	}
	h.awaitEvents("Normal NotProbed")
	h.patch(p, `{"spec": {"endpoint": null}}`)
	h.wantMessage(h.await(p, "Failed False Unknown False InvalidSpec").Status.Conditions, "spec.endpoint: ")

	h.delete(p)
	if h.exists(p) {
		t.Error("the deletion was held")
	}
	if calls := h.spy.matching("create", "get", "delete", "redelete"); len(calls) > 0 {
		t.Errorf("got the provider calls %v", calls)
	}

	// Nothing collects garbage here, so the first Proxy's Secret is still there.
	again := h.await(h.addProxy("a", endpoint("other.test", 0)), unprobed)
	if secret := h.secret("a-proxy"); !metav1.IsControlledBy(secret, again) || h.variable(again, "HTTP_PROXY") != "http://other.test:3128" {
		t.Errorf("a Proxy of the same name did not take over the Secret: %+v", secret)
	}
}

func TestExternalIsProbedOnlyInsideListedRanges(t *testing.T) {
	h := newHarness(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer server.Close()
	address := server.Listener.Addr().(*net.TCPAddr)
	h.options.ProbeExternalCIDRs = []string{"127.0.0.1/32"}
	h.options.network = fakeNetwork(t, map[string]string{"inside.test": "127.0.0.1", "outside.test": "127.0.0.2"}, address.String())
	h.start()
	for _, host := range []string{"127.0.0.2", "outside.test", "missing.test"} {
		h.awaitOutOfReach(h.addProxy(host, endpoint(host, int32(address.Port))))
	}
	p := h.await(h.addProxy("inside", endpoint("inside.test", int32(address.Port))), "Running True True True ExternalEndpoint")
	server.Close()
	h.await(p, "Running True False False Unreachable")
}

func (h *harness) awaitOutOfReach(p *v1alpha1.Proxy) {
	h.Helper()
	h.until(p.Name+" to be out of reach", func() bool {
		return strings.Contains(condition.Get(h.await(p, unprobed).Status.Conditions, v1alpha1.ConditionReady).Message, "--probe-external-cidrs")
	})
}

// Every dial leads to one proxy on loopback, whatever address it asks for.
func TestExternalIsReadyOnlyWhileUsable(t *testing.T) {
	h := newHarness(t)
	var status atomic.Int32
	status.Store(http.StatusBadGateway)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Hostname() {
		case "internal.test", "10.0.0.2":
			t.Errorf("Usher asked for %s", r.URL)
		case "site.test":
			w.WriteHeader(http.StatusNoContent)
		default:
			w.WriteHeader(int(status.Load()))
		}
	}))
	defer server.Close()
	h.options.ProbePublic, h.options.ProbeExternalCIDRs = true, []string{"10.1.0.0/16"}
	h.options.network = fakeNetwork(t, map[string]string{"vendor.test": "1.2.3.4", "office.test": "10.1.0.1", "internal.test": "10.0.0.2"}, "")
	h.options.network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != "1.2.3.4:3128" && address != "10.1.0.1:3128" {
			t.Errorf("Usher dialled %s", address)
		}
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	const usable, unusable = "Running True True True ExternalEndpoint", "Running True False False ProbeFailed"
	p := h.start().await(h.addProxy("a", endpoint("vendor.test", 0)), usable)
	status.Store(http.StatusForbidden)
	h.wantMessage(h.await(p, unusable).Status.Conditions, "answers 403", "spec.healthCheck")
	h.patch(p, `{"spec": {"healthCheck": {"url": "http://site.test/ok", "expectStatus": 204}}}`)
	settled := h.await(p, usable)

	h.stop()
	h.start().awaitOutOfReach(h.addProxy("internal", endpoint("internal.test", 0)))
	if after := h.get(p); after.ResourceVersion != settled.ResourceVersion {
		t.Errorf("a restart rewrote the status: %+v", after.Status)
	}
	h.patch(p, `{"spec": {"healthCheck": {"expectStatus": 200}}}`)
	h.wantMessage(h.await(p, unusable).Status.Conditions, "the answer is 204, not 200")

	for _, target := range []string{"internal.test", "10.0.0.2"} {
		spec := endpoint("office.test", 0)
		spec.HealthCheck = &v1alpha1.ProxyHealthCheck{URL: "http://" + target + "/"}
		h.awaitOutOfReach(h.addProxy("to-"+target, spec))
	}
}

func TestExternalCredentialsFollowTheirSecret(t *testing.T) {
	h := newHarness(t).start()
	spec := endpoint("proxy.test", 0)
	spec.CredentialsSecretRef = &v1alpha1.SecretReference{Name: "login"}
	const unavailable = "Running True Unknown False CredentialsUnavailable"
	p := h.await(h.addProxy("a", spec), unavailable)
	h.wantMessage(p.Status.Conditions, `"login" does not exist`)
	if h.exists(h.secret("a-proxy")) {
		t.Error("a URL was published without its credentials")
	}

	login := &corev1.Secret{ObjectMeta: h.meta("login"), StringData: map[string]string{"username": "me@corp", "password": "p@ss:/#?%\n"}}
	h.Create(login)
	if got, want := h.variable(h.await(p, unprobed), "HTTP_PROXY"), "http://me%40corp:p%40ss%3A%2F%23%3F%25@proxy.test:3128"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	h.patch(login, `{"stringData": {"password": "new"}}`)
	h.until("the new password", func() bool { return h.variable(p, "HTTP_PROXY") == "http://me%40corp:new@proxy.test:3128" })
	h.patch(login, `{"data": {"password": null}}`)
	h.wantMessage(h.await(p, unavailable).Status.Conditions, "lacks a key")
}
