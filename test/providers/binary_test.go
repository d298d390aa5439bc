package providers

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/proxy/forward"
	"github.com/usher-k8s/usher/internal/egress/proxy/guard"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
	"github.com/usher-k8s/usher/test/providers/standin"
)

// addCloud registers a stand-in as a ProxyProvider with the name of its type, in lower case.
func addCloud(t testing.TB, cluster *harness.Cluster, c *standin.Cloud) string {
	t.Helper()
	name, spec := strings.ToLower(string(c.Spec.Type)), c.Spec
	spec.CredentialsSecretRef, spec.Locations, spec.Sizes = &v1alpha1.SecretReference{Name: name}, []string{"north", "south"}, []string{"small"}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: name}, Data: standin.Secret("first-key")}
	check(t, cluster.Client.Create(t.Context(), secret))
	check(t, cluster.Client.Create(t.Context(), &v1alpha1.ProxyProvider{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}))
	cluster.Run(t, "", "wait", "--for=condition=Ready", "--timeout=2m", "proxyprovider/"+name)
	return name
}

// boot stands in for a server's Squid, at the address of a Proxy whose instance runs.
func boot(t testing.TB, cluster *harness.Cluster, p *v1alpha1.Proxy) {
	t.Helper()
	var secret corev1.Secret
	check(t, cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: p.Namespace, Name: "proxy-credentials-" + string(p.UID)}, &secret))
	listener, err := net.Listen("tcp", netip.AddrPortFrom(netip.MustParseAddr(p.Status.IP), uint16(p.Status.Port)).String())
	check(t, err)
	server := forward.NewServer(forward.Rules{Credentials: forward.Digest(string(secret.Data["username"]), string(secret.Data["password"]))}, guard.Network{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { check(t, server.Close()) })
}

func proxyYAML(spec string, args ...any) string {
	return fmt.Sprintf("---\n{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: a}, spec: {%s}}", fmt.Sprintf(spec, args...))
}

// TestWithKubectl takes each provider but Local through the real binary.
func TestWithKubectl(t *testing.T) {
	t.Parallel()
	needLoopbackAddresses(t)
	clouds := []*standin.Cloud{standin.New(t, v1alpha1.ProviderHetzner, clock.RealClock{}), standin.New(t, v1alpha1.ProviderEC2, clock.RealClock{})}
	cluster := harness.NewCluster(t, controlplane.Options{},
		"--provider-endpoints", clouds[0].Spec.Endpoint+","+clouds[1].Spec.Endpoint, "--proxy-poll-interval=1s", "--log-level=debug")
	for _, c := range clouds {
		t.Run(string(c.Spec.Type), func(t *testing.T) {
			t.Parallel()
			cloudWithKubectl(t, cluster, c)
		})
	}
	// The pod is never marked as running, since Usher would then probe a cluster address.
	t.Run("Kubernetes", func(t *testing.T) {
		t.Parallel()
		ns := cluster.NewNamespace(t)
		cluster.Create(t, "", "{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: pods}, spec: {type: Kubernetes}}")
		cluster.Run(t, "", "wait", "--for=condition=Ready", "--timeout=2m", "proxyprovider/pods")
		cluster.Run(t, proxyYAML("provider: pods"), "apply", "-n", ns, "-f", "-")
		cluster.Run(t, "", "wait", "-n", ns, "--for=jsonpath={.status.providerID}", "--timeout=2m", "proxy/a")
		held := func() string {
			return cluster.Run(t, "", "get", "-n", "usher-proxies", "pods,services,secrets", "-o=name")
		}
		harness.Contains(t, held(), "pod/usher-", "service/usher-", "secret/usher-")
		if cluster.Run(t, "", "delete", "-n", ns, "--timeout=2m", "proxy/a"); held() != "" {
			t.Errorf("these are left:\n%s", held())
		}
	})
}

func TestCheckListsWhatAProviderAllows(t *testing.T) {
	if testing.Short() {
		t.Skip("this builds the binary, which -short leaves out")
	}
	t.Parallel()
	const (
		pods = `{apiVersion: usher.dev/v1alpha1, kind: ProxyProvider, metadata: {name: pods},
  spec: {type: Kubernetes, default: true, locations: [north, south], sizes: [small]}}`
		work = `---
{apiVersion: usher.dev/v1alpha1, kind: MemberCluster, metadata: {name: east}, spec: {kubeconfigSecretRef: {name: east}, namespaceSelector: {}}}
---
{apiVersion: usher.dev/v1alpha1, kind: Work, metadata: {name: w}, spec: {cluster: east, manifests: [%s, %s]}}`
	)
	usher, err := harness.Binary()
	check(t, err)
	for _, provider := range []string{"provider: pods, ", ""} {
		proxy := proxyYAML("%slocation: mars, size: huge", provider)
		for field, input := range map[string]string{
			"spec.":                   proxy + "\n---\n" + pods,
			"spec.manifests[1].spec.": fmt.Sprintf(work, pods, strings.TrimPrefix(proxy, "---\n")),
		} {
			command := exec.CommandContext(t.Context(), usher, "check", "-")
			command.Stdin = strings.NewReader(input)
			output, _ := command.CombinedOutput()
			harness.Contains(t, string(output), field+"location", "use one of: north, south", field+"size", "use one of: small", "1 denied")
		}
	}
}

func cloudWithKubectl(t *testing.T, cluster *harness.Cluster, c *standin.Cloud) {
	ns, name := cluster.NewNamespace(t), addCloud(t, cluster, c)
	harness.Contains(t, cluster.Refused(t, proxyYAML("provider: %s, location: mars, size: huge", name), "apply", "-n", ns, "-f", "-"),
		"3 violations", "use one of: north, south", "use one of: small", "spec.allowedSources:")
	cluster.Run(t, proxyYAML("provider: %s, port: %d, allowedSources: [127.0.0.0/8]", name, freePort(t)), "apply", "-n", ns, "-f", "-")
	cluster.Run(t, "", "wait", "-n", ns, "--for=condition=Healthy=False", "--timeout=2m", "proxy/a")
	p := &v1alpha1.Proxy{}
	check(t, cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "a"}, p))
	boot(t, cluster, p)
	cluster.Run(t, "", "wait", "-n", ns, "--for=condition=Ready", "--timeout=2m", "proxy/a")

	c.Set(func(s *standin.Settings) { s.Key = "second-key" })
	cluster.Run(t, "", "wait", "--for=condition=Ready=False", "--timeout=2m", "proxyprovider/"+name)
	rotated := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: name}, Data: standin.Secret("second-key")}
	check(t, cluster.Client.Update(t.Context(), rotated))
	cluster.Run(t, "", "wait", "-n", ns, "--for=condition=Ready", "--timeout=2m", "proxyprovider/"+name, "proxy/a")
	metrics, err := harness.Fetch(t.Context(), "http://"+cluster.Usher.MetricsAddress+"/metrics")
	check(t, err)
	harness.Contains(t, metrics, fmt.Sprintf(`usher_proxies{phase="Running",provider=%q} 1`, name),
		fmt.Sprintf(`usher_provider_requests_total{operation="create",provider=%q,result="success"} 1`, name))

	// The Proxy itself stays until the cloud's reads are sure to have caught up.
	cluster.Run(t, "", "delete", "-n", ns, "--wait=false", "proxy/a")
	controlplane.Eventually(t, func() error {
		if left := len(c.Machines()) + c.Firewalls(); left > 0 {
			return fmt.Errorf("%d things are left in the cloud", left)
		}
		return nil
	})
	public := cluster.Usher.Output() + cluster.Run(t, "", "get", "-A", "-o=yaml", "proxies,proxyproviders,events")
	for _, secret := range []string{"first-key", "second-key", standin.RootPassword} {
		if strings.Contains(public, secret) {
			t.Errorf("%q is in a log, a status or an Event", secret)
		}
	}
}

// BenchmarkHetznerRateLimit counts the requests that settled proxies cost the real binary, at its
// default intervals and in real time, and scales them to an hour.
func BenchmarkHetznerRateLimit(b *testing.B) {
	const limit = 3600
	// At full size the window is two sweeps long, which makes the count exact.
	fleetSize, window := harness.Scaled(b, 1000), time.Duration(harness.Scaled(b, 600))*time.Second
	c := standin.New(b, v1alpha1.ProviderHetzner, clock.RealClock{})
	cluster := harness.NewCluster(b, controlplane.Options{}, "--provider-endpoints", c.Spec.Endpoint)
	ns := cluster.NewNamespace(b)
	spec := v1alpha1.ProxySpec{Provider: addCloud(b, cluster, c), Port: int32(freePort(b)), AllowedSources: []string{"127.0.0.0/8"}}
	for i := range fleetSize {
		check(b, cluster.Client.Create(b.Context(), &v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: fmt.Sprint("p", i)}, Spec: spec}))
	}
	booted := map[string]bool{}
	countReady := func() (ready int) {
		var proxies v1alpha1.ProxyList
		check(b, cluster.Client.List(b.Context(), &proxies))
		for i := range proxies.Items {
			p := &proxies.Items[i]
			if p.Status.IP != "" && !booted[p.Name] {
				boot(b, cluster, p)
				booted[p.Name] = true
			}
			if meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.ConditionReady) {
				ready++
			}
		}
		return ready
	}
	check(b, wait.PollUntilContextTimeout(b.Context(), 2*time.Second, 9*time.Minute, true,
		func(context.Context) (bool, error) { return countReady() == fleetSize, nil }))

	setUp, began := c.Requests(), time.Now()
	for b.Loop() {
		time.Sleep(window)
	}
	hourly := float64(c.Requests()-setUp) / time.Since(began).Hours()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(fleetSize), "proxies")
	b.ReportMetric(hourly, "requests/hour")
	b.ReportMetric(float64(setUp)/float64(fleetSize), "requests/create")
	if ready := countReady(); hourly >= limit || ready != fleetSize {
		b.Errorf("%d proxies are Ready, at %.0f requests an hour; the limit is %d", ready, hourly, limit)
	}
}
