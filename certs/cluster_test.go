package certs

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/usher-k8s/usher/test/controlplane"
)

func TestMain(m *testing.M) {
	// Each replica has a logger of its own. Without a global one, controller-runtime prints a stack trace.
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

// grant gives the replicas the rights that the markers in doc.go ask for under a
// role's name, which is empty for the default mode. They get no others.
func (c *cluster) grant(roleName string) {
	doc, err := os.ReadFile("doc.go")
	c.must(err)
	name := metav1.ObjectMeta{Name: "certs" + roleName}
	role := &rbacv1.ClusterRole{ObjectMeta: name}
	for line := range strings.Lines(string(doc)) {
		arguments, isMarker := strings.CutPrefix(strings.TrimSpace(line), "// +kubebuilder:rbac:")
		marker := map[string][]string{}
		for argument := range strings.SplitSeq(arguments, ",") {
			key, values, _ := strings.Cut(argument, "=")
			marker[key] = strings.Split(strings.Trim(values, `"`), ";")
		}
		if isMarker && strings.Join(marker["roleName"], "") == roleName {
			role.Rules = append(role.Rules, rbacv1.PolicyRule{
				APIGroups: marker["groups"], Resources: marker["resources"], ResourceNames: marker["resourceNames"], Verbs: marker["verbs"],
			})
		}
	}
	c.must(c.Client.Create(c.t.Context(), role))
	c.kubectl("", "create", "clusterrolebinding", name.Name, "--clusterrole", name.Name, "--user", "usher")
}

// cluster is a real API server with replicas of a webhook that allows everything.
//
// The replicas' clock is fake and the API server's is not. They agree on what is
// valid while the fake one is less than the backdating, an hour, ahead.
type cluster struct {
	*controlplane.ControlPlane
	t        *testing.T
	clock    *alarmClock
	options  Options
	planner  planner
	user     *rest.Config
	replicas []*replica

	reads, writes atomic.Int64
	// paths records the paths that the API server has called.
	paths sync.Map
	logMu sync.Mutex
	log   strings.Builder
}

// alarmClock is a fake clock that remembers for which times a timer was set.
type alarmClock struct {
	*clocktesting.FakeClock
	alarms sync.Map
}

func (c *alarmClock) NewTimer(d time.Duration) clock.Timer {
	c.alarms.Store(c.Now().Add(d).Unix(), true)
	return c.FakeClock.NewTimer(d)
}

// endWait lets d pass once an issuer waits for that long. Time that passed before would not count.
func (c *cluster) endWait(d time.Duration) {
	c.t.Helper()
	controlplane.Eventually(c.t, func() error {
		if _, set := c.clock.alarms.Load(c.clock.Now().Add(d).Unix()); !set {
			return fmt.Errorf("no issuer waits for %s", d)
		}
		return nil
	})
	c.clock.Step(d)
}

type replica struct {
	*Source
	address string
	stop    func()
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{
		ControlPlane: controlplane.New(t, controlplane.Options{NoCRDs: true}),
		t:            t,
		clock:        &alarmClock{FakeClock: clocktesting.NewFakeClock(time.Now().Truncate(time.Second))},
		planner:      planner{hosts: []string{"127.0.0.1"}, caLifetime: 12 * time.Minute, leafLifetime: 9 * time.Minute},
	}
	c.options = Options{
		Secret:               types.NamespacedName{Namespace: "usher-system", Name: "usher-webhook-tls"},
		Hosts:                c.planner.hosts,
		WebhookConfiguration: "usher",
		CALifetime:           c.planner.caLifetime,
		LeafLifetime:         c.planner.leafLifetime,
		Clock:                c.clock,
	}
	c.grant("")
	var err error
	c.user, _, err = c.User("usher")
	c.must(err)
	c.user.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{next, c} })
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.logged())
		}
	})
	return c
}

type counter struct {
	next    http.RoundTripper
	cluster *cluster
}

func (c counter) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case r.Method != http.MethodGet:
		c.cluster.writes.Add(1)
	case strings.Contains(r.URL.Path, "/secrets/"):
		c.cluster.reads.Add(1)
	}
	return c.next.RoundTrip(r)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) kubectl(stdin string, args ...string) {
	c.t.Helper()
	if output, err := c.Kubectl(c.t.Context(), stdin, args...); err != nil {
		c.t.Fatalf("%v\n%s", err, output)
	}
}

func (c *cluster) logged() string {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	return c.log.String()
}

// startReplica runs a manager and a TLS server. A follower wants leadership but
// has no right to the Lease, so it never gets it.
func (c *cluster) startReplica(issue, follower bool) *replica {
	log := funcr.New(func(_, line string) {
		c.logMu.Lock()
		defer c.logMu.Unlock()
		c.log.WriteString(line + "\n")
	}, funcr.Options{Verbosity: 1})
	mgr, err := ctrl.NewManager(c.user, ctrl.Options{
		Logger:                  log,
		Metrics:                 metricsserver.Options{BindAddress: "0"},
		LeaderElection:          follower,
		LeaderElectionID:        "usher",
		LeaderElectionNamespace: c.options.Secret.Namespace,
	})
	c.must(err)
	options := c.options
	options.Issue = issue
	source, err := Setup(mgr, options)
	c.must(err)

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	r := &replica{Source: source, address: c.serve(source), stop: sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			c.t.Errorf("the manager failed: %v", err)
		}
	})}
	c.t.Cleanup(r.stop)
	c.replicas = append(c.replicas, r)
	return r
}

func (c *cluster) serve(source *Source) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	allow := &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.paths.Store(r.URL.Path, true)
		allow.ServeHTTP(w, r)
	})}
	// A reused connection would hide a certificate that the API server no longer trusts.
	server.SetKeepAlivesEnabled(false)
	listener = tls.NewListener(listener, &tls.Config{GetCertificate: source.GetCertificate})
	go func() { _ = server.Serve(listener) }()
	c.t.Cleanup(func() { c.must(server.Close()) })
	return listener.Addr().String()
}

// applyWebhooks points a webhook of each kind at each replica, leaving caBundle
// alone, and waits until the API server calls them all. The paths are new each
// time, so that also proves it has seen every earlier change to a caBundle.
func (c *cluster) applyWebhooks() {
	c.t.Helper()
	var manifests strings.Builder
	var paths []string
	for _, kind := range []string{"Mutating", "Validating"} {
		fmt.Fprintf(&manifests, "---\napiVersion: admissionregistration.k8s.io/v1\nkind: %sWebhookConfiguration\n", kind)
		manifests.WriteString("metadata: {name: usher}\nwebhooks:\n")
		for i, r := range c.replicas {
			path := "/" + rand.Text()
			paths = append(paths, path)
			fmt.Fprintf(&manifests, `- {name: replica-%d.usher.dev, clientConfig: {url: "https://%s%s"}, sideEffects: None,
  timeoutSeconds: 30, failurePolicy: Fail, admissionReviewVersions: [v1],
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], scope: Namespaced}],
  objectSelector: {matchLabels: {probe: "true"}}}
`, i, r.address, path)
		}
	}
	c.kubectl(manifests.String(), "apply", "--server-side", "-f", "-")
	controlplane.Eventually(c.t, func() error {
		err := c.call()
		for _, path := range paths {
			if _, called := c.paths.Load(path); !called {
				return errors.Join(err, fmt.Errorf("%s was not called", path))
			}
		}
		return err
	})
}

// call makes the API server call every webhook.
func (c *cluster) call() error {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe", Labels: map[string]string{"probe": "true"}}}
	return c.Client.Create(context.Background(), probe, client.DryRunAll)
}

// underTraffic runs f while calling the webhooks without pause. No call may fail.
func (c *cluster) underTraffic(f func()) {
	var done atomic.Bool
	var caller sync.WaitGroup
	caller.Go(func() {
		for last := false; !last; {
			last = done.Load()
			if err := c.call(); err != nil {
				c.t.Errorf("a call failed: %v", err)
				return
			}
		}
	})
	defer caller.Wait()
	defer done.Store(true)
	f()
}

// await waits until the Secret passes the check and every replica and webhook agrees with it.
func (c *cluster) await(what string, check func(state) bool) (s state) {
	c.t.Helper()
	controlplane.Eventually(c.t, func() error {
		var secret corev1.Secret
		if err := c.Client.Get(c.t.Context(), c.options.Secret, &secret); err != nil {
			return err
		}
		s = decode(secret.Data)
		if len(s.trusted) == 0 || !check(s) {
			return fmt.Errorf("the Secret does not have %s", what)
		}
		for i, r := range c.replicas {
			if leaf := r.leaf.Load(); s.leaf != nil && (leaf == nil || !leaf.Leaf.Equal(s.leaf.Leaf)) {
				return fmt.Errorf("replica %d serves another leaf", i)
			}
		}
		for i, bundle := range c.bundles() {
			if !bytes.Equal(bundle, secret.Data[caBundleKey]) {
				return fmt.Errorf("bundle %d differs from the Secret's", i)
			}
		}
		return nil
	})
	return s
}

// bundles returns the bundle of each replica, then of each webhook.
func (c *cluster) bundles() (bundles [][]byte) {
	for _, r := range c.replicas {
		bundles = append(bundles, r.CABundle())
	}
	key := client.ObjectKey{Name: c.options.WebhookConfiguration}
	var mutating admissionregistrationv1.MutatingWebhookConfiguration
	var validating admissionregistrationv1.ValidatingWebhookConfiguration
	c.must(client.IgnoreNotFound(c.Client.Get(c.t.Context(), key, &mutating)))
	c.must(client.IgnoreNotFound(c.Client.Get(c.t.Context(), key, &validating)))
	for _, webhook := range mutating.Webhooks {
		bundles = append(bundles, webhook.ClientConfig.CABundle)
	}
	for _, webhook := range validating.Webhooks {
		bundles = append(bundles, webhook.ClientConfig.CABundle)
	}
	return bundles
}
