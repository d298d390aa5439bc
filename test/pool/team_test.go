//go:build unix

package pool

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, &cluster, controlplane.Options{}, "--gateway-vendor-cidrs=127.0.0.1/32", "--proxy-poll-interval=2s"))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// team is a namespace with a provider of the same name, and at most one pool, which is called p.
type team struct {
	*testing.T
	name string
}

func newTeam(t *testing.T) team {
	controlplane.UseShared(t)
	name := cluster.NewNamespace(t)
	cluster.Create(t, "", "{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: "+name+"}, spec: {type: Local}}")
	t.Cleanup(func() {
		if output, err := cluster.Kubectl(context.Background(), "", "delete", "-n", name, "proxypools", "--all", "--timeout=2m"); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	})
	return team{t, name}
}

func (t team) kubectl(args ...string) string {
	t.Helper()
	return cluster.Run(t, "", append([]string{"-n", t.name}, args...)...)
}

func (t team) usher(args ...string) string {
	t.Helper()
	stdout, stderr, status := harness.Exec(t, "", append(args, "-n", t.name, "--kubeconfig", cluster.Kubeconfig)...)
	if status != 0 {
		t.Fatalf("usher %s: %s%s", args, stdout, stderr)
	}
	return stdout
}

func (t team) pool(spec string) string {
	return fmt.Sprintf("---\n{apiVersion: usher.dev/v1alpha1, kind: ProxyPool, metadata: {name: p, namespace: %s}, spec: {%s}}", t.name, strings.ReplaceAll(spec, "OURS", t.name))
}

// apply takes OURS for the team's provider.
func (t team) apply(spec string) string {
	t.Helper()
	return cluster.Run(t, t.pool(spec), "apply", "-f", "-")
}

// get reads without kubectl, which would cost a loaded machine too much at each poll.
func (t team) get(name string, into client.Object) error {
	return cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: t.name, Name: name}, into)
}

func (t team) url() (u *url.URL) {
	t.Helper()
	controlplane.Eventually(t, func() (err error) {
		var secret corev1.Secret
		if err = t.get("p-pool", &secret); err == nil {
			u, err = url.Parse(string(secret.Data["HTTPS_PROXY"]))
		}
		return err
	})
	return u
}

func (t team) wantURL(want *url.URL) {
	t.Helper()
	if got := t.url(); got.String() != want.String() {
		t.Errorf("the login has changed, or the address from %s to %s", want.Host, got.Host)
	}
}

// await waits until the pool's current status, as "READY/REPLICAS+EXTERNAL READY-REASON COMPLETE-REASON: MESSAGE", starts with a pattern.
func (t team) await(pattern string) (status string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		var p v1alpha1.ProxyPool
		if err := t.get("p", &p); err != nil {
			return err
		}
		s := &p.Status
		complete := condition.Get(s.Conditions, v1alpha1.ConditionComplete)
		status = fmt.Sprintf("%d/%d+%d %s %s: %s", s.ReadyReplicas, s.Replicas, s.ReadyExternalMembers, condition.Get(s.Conditions, v1alpha1.ConditionReady).Reason, complete.Reason, complete.Message)
		if s.ObservedGeneration != p.Generation || s.Rotation != p.Annotations[v1alpha1.AnnotationRotate] || !regexp.MustCompile("(?s)^"+pattern).MatchString(status) {
			return fmt.Errorf("the pool is at %q, want %q", status, pattern)
		}
		return nil
	})
	return status
}

// members returns the names of the pool's Proxies, in order.
func (t team) members() (names []string) {
	t.Helper()
	var proxies v1alpha1.ProxyList
	must(t, cluster.Client.List(t.Context(), &proxies, client.InNamespace(t.name), client.MatchingLabels{v1alpha1.LabelPool: "p"}))
	for i := range proxies.Items {
		names = append(names, proxies.Items[i].Name)
	}
	return names
}

func (t team) wantKept(before []string, kept int) {
	t.Helper()
	now := t.members()
	if got := slices.DeleteFunc(slices.Clone(now), func(name string) bool { return !slices.Contains(before, name) }); len(got) != kept {
		t.Errorf("the members went from %v to %v, want %d kept", before, now, kept)
	}
}

func (t team) budget(limits string) {
	t.Helper()
	cluster.Run(t, fmt.Sprintf("---\n{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s}, spec: {"+
		"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, limits: {%[2]s}}}", t.name, strings.ReplaceAll(limits, "OURS", t.name)), "apply", "-f", "-")
	t.kubectl("wait", "budget/"+t.name, "--for=condition=Ready", "--timeout=2m")
}

// policy has one rule, on the creation of the team's Proxies.
func (t team) policy(rule string) string {
	return fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: %[1]s}, spec: {validations: [%[2]s],
  matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
    resourceRules: [{apiGroups: [usher.dev], apiVersions: ["*"], operations: [CREATE], resources: [proxies]}]}}}`, t.name, rule)
}

// vendor is someone else's proxy, which counts the requests that it forwards in clear.
type vendor struct {
	address  string
	requests atomic.Int64
}

func newVendor(t *testing.T, password string) *vendor {
	rules := forward.Rules{Credentials: forward.Digest("customer", password), Exempt: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}
	v, proxy := &vendor{}, forward.NewServer(rules, guard.Network{}).Handler
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			v.requests.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	v.address = "http://" + url.UserPassword("customer", password).String() + "@" + server.Listener.Addr().String()
	return v
}

func (t team) list(lines ...string) {
	t.Helper()
	cluster.Run(t, fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: vendor}, stringData: {urls: %q}}", strings.Join(lines, "\r\n")), "apply", "-n", t.name, "-f", "-")
}
