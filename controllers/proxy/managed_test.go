package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
)

func (h *harness) wantChanges(want ...string) {
	h.Helper()
	if diff := cmp.Diff(want, h.spy.changes(), cmpopts.EquateEmpty()); diff != "" {
		h.Errorf("provider calls (-want +got):\n%s", diff)
	}
}

func (h *harness) wantInstances(want int) {
	h.Helper()
	if instances, err := h.spy.backend().List(h.Context()); len(instances) != want || err != nil {
		h.Errorf("got the instances %v, %v; want %d", instances, err, want)
	}
}

func TestCreate(t *testing.T) {
	h := newHarness(t).start()
	h.spy.set(faults{starting: true})
	p := h.addManaged("a")
	h.until("the instance", func() bool { return h.get(p).Status.ProviderID != "" })
	p = h.await(p, "Provisioning False Unknown False Provisioning")
	if p.Status.IP != "" || h.exists(h.secret("a-proxy")) {
		t.Errorf("a starting proxy is published already: %+v", p.Status)
	}

	h.spy.set(faults{})
	p = h.await(p, running)
	if addr, err := netip.ParseAddr(p.Status.IP); err != nil || !addr.IsLoopback() || p.Status.Port != p.Spec.Port || p.Status.SecretName != "a-proxy" {
		t.Errorf("got the status %+v", p.Status)
	}
	h.wantTraffic(p)
	h.wantChanges("create " + instanceName(p))

	public, err := json.Marshal([]any{p, h.awaitEvents("Normal Provisioning", "Normal Running")})
	h.Must(err)
	if password, _ := h.proxyURL(p, "HTTP_PROXY").User.Password(); strings.Contains(string(public), password) {
		t.Errorf("the password shows in %s", public)
	}
}

func TestSettledProxiesCostOnlyAList(t *testing.T) {
	h := newHarness(t)
	h.options.ProbeExternalCIDRs = []string{"127.0.0.1/32"}
	h.start()
	h.await(h.addProxy("external", endpoint("127.0.0.1", h.freePort())), "Running True False False Unreachable")
	h.await(h.addProxy("invalid", v1alpha1.ProxySpec{}), "Failed False Unknown False InvalidSpec")
	h.addRunning("managed")
	h.awaitPasses()
	costs := func() [3]int64 { return [3]int64{h.writes.Load(), h.secretReads.Load(), int64(h.spy.count("get"))} }
	before := costs()
	h.awaitPasses()
	if after := costs(); before[0] == 0 || before[1] == 0 || after != before {
		t.Errorf("the counts of writes, Secret reads and provider gets went from %d to %d", before, after)
	}
}

func TestSpecReachesTheProvider(t *testing.T) {
	h := newHarness(t)
	h.patch(h.provider(), `{"spec": {"locations": ["north", "south"], "sizes": ["small", "large"], "defaultAllowedSources": ["0.0.0.0/0"]}}`)
	p := h.start().await(h.addProxy("a", v1alpha1.ProxySpec{
		Provider: h.name, Port: h.freePort(), Size: "large", AllowedSources: []string{"127.0.0.0/8"}, AllowedDestinations: []string{"a.test"},
	}), running)
	spec := h.spy.lastSpec()
	if got, want := fmt.Sprint(spec.Location, " ", spec.Size, spec.AllowedSources, spec.AllowedDestinations), "north large[127.0.0.0/8] [a.test]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	h.patch(h.provider(), `{"spec": {"locations": ["south"], "sizes": ["small"]}}`)
	h.awaitProvider(h.provider(), "True Available")
	h.await(h.addProxy("b", v1alpha1.ProxySpec{Provider: h.name, Size: "large"}), "Failed False Unknown False InvalidSpec")
	h.awaitPasses()
	h.awaitAttempt(p, 1)
}

func TestPortChangeDeletesBeforeItCreates(t *testing.T) {
	h := newHarness(t).start()
	old := h.addRunning("a")
	user := h.proxyURL(old, "HTTP_PROXY").User.String()
	h.spy.set(faults{slowDelete: true})
	port := h.freePort()
	h.patch(old, `{"spec": {"port": %d}}`, port)
	h.await(old, "Provisioning False Unknown False Replacing")
	h.awaitPasses()
	if p := h.get(old); p.Status.SpecHash != old.Status.SpecHash || p.Status.Attempt != 1 {
		t.Errorf("the status advanced while the old instance exists: %+v", p.Status)
	}
	h.wantChanges("create "+instanceName(old), "delete "+instanceName(old))

	h.spy.set(faults{})
	p := h.awaitAttempt(old, 2)
	h.wantChanges("create "+instanceName(old), "delete "+instanceName(old), "create "+instanceName(p))
	h.wantInstances(1)
	if p.Status.SpecHash == old.Status.SpecHash || p.Status.ProviderID == old.Status.ProviderID {
		t.Errorf("the status did not advance: %+v", p.Status)
	}
	if u := h.proxyURL(p, "HTTP_PROXY"); u.User.String() != user || u.Port() != strconv.Itoa(int(port)) {
		t.Errorf("got %s, want the old credentials and port %d", u, port)
	}
	h.wantTraffic(p)
	h.awaitEvents("Normal Replacing")
}

func TestDeletionWaitsForTheInstance(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	h.spy.set(faults{delete: errors.New("timeout")})
	h.delete(p)
	h.await(p, "Deleting False Unknown False ProviderError")
	h.spy.set(faults{slowDelete: true})
	h.await(p, "Deleting False Unknown False Deleting")
	h.awaitPasses()
	h.await(p, "Deleting False Unknown False Deleting")

	h.spy.set(faults{})
	h.awaitGone(p)
	h.wantInstances(0)
	h.wantChanges("create "+instanceName(p), "delete "+instanceName(p))
	if h.exists(h.secret("a-proxy")) || h.exists(h.secret(credentialsSecretName(p))) {
		t.Error("a Secret outlived its Proxy")
	}
}

func TestVanishedInstanceIsRebuilt(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	before := h.variable(p, "HTTP_PROXY")
	h.Must(h.spy.backend().Delete(t.Context(), instanceName(p)))
	p = h.awaitAttempt(p, 2)
	h.awaitEvents("Warning InstanceLost")

	// The process exits when its lock file goes, and leaves a stopped instance behind.
	h.Must(os.Remove(filepath.Join(h.options.LocalDir, instanceName(p)+".proxy", "lock")))
	p = h.awaitAttempt(p, 3)
	h.wantInstances(1)
	h.wantTraffic(p)
	if user, _, _ := strings.Cut(before, "@"); !strings.HasPrefix(h.variable(p, "HTTP_PROXY"), user+"@") {
		t.Error("the credentials changed")
	}
}

func TestProviderOutageReplacesNothing(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	h.spy.set(faults{list: errors.New("timeout")})
	if during := h.await(p, "Running Unknown Unknown Unknown ProviderError"); during.Status.IP != p.Status.IP {
		t.Errorf("the address became %q", during.Status.IP)
	}
	h.spy.set(faults{})
	h.awaitAttempt(p, 1)
	h.wantChanges("create " + instanceName(p))
}

func TestInstanceThatAListSkipsIsNotReplaced(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	h.spy.set(faults{skip: true})
	h.until("gets", func() bool { return h.spy.count("get") > 2 })
	h.awaitAttempt(p, 1)
	h.wantChanges("create " + instanceName(p))
}

func TestUnreachableInstanceIsNotReady(t *testing.T) {
	h := newHarness(t)
	var down atomic.Bool
	h.options.network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("connection refused")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	p := h.start().addRunning("a")
	down.Store(true)
	h.await(p, "Running True False False Unreachable")
	down.Store(false)
	h.awaitAttempt(p, 1)
}

func TestQuotaErrorClears(t *testing.T) {
	h := newHarness(t)
	h.options.localMaxInstances = 1
	first := h.start().addRunning("first")
	second := h.await(h.addManaged("second"), "Pending False Unknown False QuotaExceeded")
	h.wantMessage(second.Status.Conditions, "at most 1 proxies")
	h.awaitEvents("Warning QuotaExceeded")
	h.delete(first)
	h.awaitAttempt(second, 1)
}

func TestBackoffOutlastsEventsAndRestarts(t *testing.T) {
	for want, err := range map[string]error{
		"Pending False Unknown False QuotaExceeded": provider.ErrQuota,
		"Failed False Unknown False InvalidSpec":    provider.ErrBadSpec,
	} {
		t.Run(err.Error(), func(t *testing.T) {
			h := newHarness(t)
			h.options.quotaBackoff = time.Hour
			h.spy.set(faults{create: err})
			p := h.start().await(h.addManaged("a"), want)
			h.stop()
			h.start()
			for i := range 3 {
				h.patch(p, `{"metadata": {"labels": {"poke": "%d"}}}`, i)
				h.awaitPasses()
			}
			h.wantChanges("create " + instanceName(p))

			h.patch(h.provider(), `{"spec": {"locations": ["elsewhere"]}}`)
			h.until("a try after the provider changed", func() bool { return h.spy.count("create") == 2 })
			h.spy.set(faults{})
			h.patch(p, `{"spec": {"size": "smaller"}}`)
			h.await(p, running)
		})
	}
}

func TestLostCreateReplyMakesNoDuplicate(t *testing.T) {
	h := newHarness(t).start()
	h.spy.set(faults{loseReply: true})
	p := h.addRunning("a")
	h.wantInstances(1)
	h.wantTraffic(p)
}

func TestRestartAdoptsTheInstance(t *testing.T) {
	h := newHarness(t).start()
	p := h.addRunning("a")
	h.stop()
	h.wantTraffic(p)

	h.start().awaitPasses()
	if after := h.get(p); after.ResourceVersion != p.ResourceVersion {
		t.Errorf("the restart changed the Proxy:\n%s", cmp.Diff(p, after))
	}
	h.wantChanges("create " + instanceName(p))
	h.delete(p)
	h.awaitGone(p)
	h.wantInstances(0)
}

func TestInvalidSpecFailsClearly(t *testing.T) {
	h := newHarness(t).start()
	const failed = "Failed False Unknown False InvalidSpec"
	p := h.await(h.addProxy("a", v1alpha1.ProxySpec{Provider: h.name + "-late", Port: h.freePort(), AllowedSources: []string{"all"}}), failed)
	h.wantMessage(p.Status.Conditions, "spec.provider: ProxyProvider", `spec.allowedSources[0]: "all" is not a CIDR`)
	if len(p.Finalizers) > 0 || h.spy.count("create") > 0 {
		t.Errorf("an invalid Proxy got the finalizers %v, or reached the provider", p.Finalizers)
	}
	h.patch(p, `{"spec": {"allowedSources": null}}`)
	h.await(p, failed)
	h.addProvider(p.Spec.Provider, v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderLocal})
	p = h.awaitAttempt(p, 1)

	h.patch(p, `{"spec": {"allowedSources": ["all"]}}`)
	h.await(p, failed)
	h.wantTraffic(p)
	h.delete(p)
	h.awaitGone(p)
	h.wantInstances(0)
}

func TestStaleCacheChangesNothing(t *testing.T) {
	h := newHarness(t).start()
	h.spy.set(faults{create: errors.New("timeout")})
	beforeCreate := h.await(h.addManaged("a"), "Pending False Unknown False ProviderError")
	beforeCreate.Status.Backoff = nil
	h.spy.set(faults{})
	beforeReplace := h.awaitAttempt(beforeCreate, 1)
	h.patch(beforeReplace, `{"spec": {"port": %d}}`, h.freePort())
	p := h.awaitAttempt(beforeReplace, 2)
	h.stop()
	changes := h.spy.changes()

	for _, stale := range []*v1alpha1.Proxy{beforeCreate, beforeReplace} {
		lagging := interceptor.NewClient(plane.Client, interceptor.Funcs{
			Get: func(_ context.Context, _ client.WithWatch, _ client.ObjectKey, o client.Object, _ ...client.GetOption) error {
				stale.DeepCopyInto(o.(*v1alpha1.Proxy))
				return nil
			},
		})
		_, err := h.reconciler(lagging).Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(p)})
		h.Must(err)
	}
	h.wantChanges(changes...)
	h.wantTraffic(h.awaitAttempt(p, 2))
}
