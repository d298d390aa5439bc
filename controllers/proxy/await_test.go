package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

func (h *harness) until(what string, done func() bool) {
	h.Helper()
	controlplane.Eventually(h.T, func() error {
		if !done() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

// summary gives the phase, then Provisioned, Healthy and Ready, then the reason for Ready. A
// condition of another generation shows as stale.
func summary(p *v1alpha1.Proxy) string {
	parts, reason := []string{string(p.Status.Phase)}, ""
	for _, name := range []string{v1alpha1.ConditionProvisioned, v1alpha1.ConditionHealthy, v1alpha1.ConditionReady} {
		c := meta.FindStatusCondition(p.Status.Conditions, name)
		if c == nil || c.ObservedGeneration != p.Generation || p.Status.ObservedGeneration != p.Generation {
			return "stale"
		}
		parts, reason = append(parts, string(c.Status)), c.Reason
	}
	return strings.Join(append(parts, reason), " ")
}

const running = "Running True True True Running"

func (h *harness) get(p *v1alpha1.Proxy) *v1alpha1.Proxy {
	h.Helper()
	current := &v1alpha1.Proxy{}
	h.Must(plane.Client.Get(h.Context(), client.ObjectKeyFromObject(p), current))
	return current
}

func (h *harness) await(p *v1alpha1.Proxy, want string) *v1alpha1.Proxy {
	h.Helper()
	controlplane.Eventually(h.T, func() error {
		p = h.get(p)
		if summary(p) != want {
			return fmt.Errorf("got %q, want %q: %+v", summary(p), want, p.Status)
		}
		return nil
	})
	return p
}

func (h *harness) awaitAttempt(p *v1alpha1.Proxy, attempt int64) *v1alpha1.Proxy {
	h.Helper()
	h.until(fmt.Sprintf("attempt %d", attempt), func() bool { return h.get(p).Status.Attempt == attempt })
	p = h.await(p, running)
	if p.Status.Attempt != attempt {
		h.Fatalf("attempt %d runs, want %d", p.Status.Attempt, attempt)
	}
	return p
}

func (h *harness) wantMessage(conditions []metav1.Condition, parts ...string) {
	h.Helper()
	message := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady).Message
	for _, part := range parts {
		if !strings.Contains(message, part) {
			h.Errorf("Ready says %q, want %q in it", message, part)
		}
	}
}

func (h *harness) exists(o client.Object) bool {
	h.Helper()
	err := plane.Client.Get(h.Context(), client.ObjectKeyFromObject(o), o.DeepCopyObject().(client.Object))
	h.Must(client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

func (h *harness) awaitGone(o client.Object) {
	h.Helper()
	h.until(o.GetName()+" to go", func() bool { return !h.exists(o) })
}

// awaitPasses waits until the controller has looked at instances several more times.
func (h *harness) awaitPasses() {
	h.Helper()
	polls := func() int { return len(h.spy.matching("list", "redelete")) }
	goal := polls() + 6
	h.until("more polls", func() bool { return polls() >= goal })
}

// awaitEvents takes each Event as "<type> <reason>", and returns every Event in the namespace.
func (h *harness) awaitEvents(want ...string) []eventsv1.Event {
	h.Helper()
	var events eventsv1.EventList
	for _, event := range want {
		h.until("the Event "+event, func() bool {
			h.Must(plane.Client.List(h.Context(), &events, client.InNamespace(h.name)))
			return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Type+" "+e.Reason == event })
		})
	}
	return events.Items
}

// secret returns an empty Secret for one that does not exist.
func (h *harness) secret(name string) *corev1.Secret {
	h.Helper()
	secret := &corev1.Secret{ObjectMeta: h.meta(name)}
	h.Must(client.IgnoreNotFound(plane.Client.Get(h.Context(), client.ObjectKeyFromObject(secret), secret)))
	return secret
}

func (h *harness) variable(p *v1alpha1.Proxy, name string) string {
	h.Helper()
	return string(h.secret(p.Name + "-proxy").Data[name])
}

func (h *harness) proxyURL(p *v1alpha1.Proxy, variable string) *url.URL {
	h.Helper()
	u, err := url.Parse(h.variable(p, variable))
	if err != nil || u.Host == "" {
		h.Fatalf("%s is %q: %v", variable, u, err)
	}
	return u
}

// wantTraffic fetches a page over HTTP and over TLS, as a pod with the Proxy's Secret would.
func (h *harness) wantTraffic(p *v1alpha1.Proxy) {
	h.Helper()
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	for variable, serve := range map[string]func(http.Handler) *httptest.Server{
		"HTTP_PROXY": httptest.NewServer, "HTTPS_PROXY": httptest.NewTLSServer,
	} {
		origin := serve(page)
		h.Cleanup(origin.Close)
		through := h.proxyURL(p, variable)
		if body, err := fetch(through, origin); body != "hello" {
			h.Errorf("through %s: got %q, %v", variable, body, err)
		}
		through.User = nil
		if body, _ := fetch(through, origin); body == "hello" {
			h.Errorf("%s works without credentials", variable)
		}
	}
}

func fetch(through *url.URL, origin *httptest.Server) (string, error) {
	trust := origin.Client().Transport.(*http.Transport).TLSClientConfig
	transport := &http.Transport{Proxy: http.ProxyURL(through), TLSClientConfig: trust, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport}).Get(origin.URL)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
