package proxy

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/internal/kube/metacache"
	"github.com/usher-k8s/usher/test/controlplane"
)

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == local.Subcommand {
		if err := local.Serve(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// With so many writes and so few watches, the watch cache costs more than it saves.
	os.Exit(controlplane.Main(m, &plane, controlplane.Options{
		APIServerFlags: map[string]string{"watch-cache": "false", "enable-priority-and-fairness": "false"},
	}))
}

// harness is one test's own Usher, with a namespace and a Local ProxyProvider, both called name.
// Its manager sees no other test's objects, so tests run in parallel.
type harness struct {
	controlplane.Tester
	name    string
	options Options
	spy     *spy
	stop    func()
	// writes counts the manager's requests that change something, Events aside.
	writes atomic.Int64
	// secretReads counts its reads of single Secrets.
	secretReads atomic.Int64
	// seen is a simulation's cache of Proxies, which the test's own writes empty.
	seen map[client.ObjectKey]*v1alpha1.Proxy
}

// newHarness prepares an Usher that a test can configure before it calls start.
func newHarness(t *testing.T) *harness {
	t.Parallel()
	controlplane.UseShared(t)
	h := &harness{Tester: plane.Tester(t), seen: map[client.ObjectKey]*v1alpha1.Proxy{}}
	namespace := h.AddNamespace(nil)
	h.name, h.spy = namespace.Name, &spy{t: t, namespace: namespace.Name}
	h.addProvider(h.name, v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderLocal})
	dir := t.TempDir()
	t.Cleanup(func() { h.Must(local.StopAll(context.Background(), dir)) })
	h.options = Options{
		Namespace:              h.name,
		PodNamespace:           h.name,
		InstallationID:         h.name,
		LocalDir:               dir,
		LocalAllowDestinations: []string{"127.0.0.1/32"},
		PollInterval:           50 * time.Millisecond,
		transitionInterval:     20 * time.Millisecond,
		wrapProvider:           h.spy.wrap,
	}
	return h
}

func (h *harness) start() *harness {
	h.Helper()
	mgr := plane.NewManager(h.T, manager.Options{
		Cache: cache.Options{
			// This makes it an error to read a Secret through the manager's cache.
			ReaderFailOnMissingInformer: true,
			DefaultNamespaces:           map[string]cache.Config{h.name: {}},
			ByObject: map[client.Object]cache.ByObject{
				&v1alpha1.ProxyProvider{}: {Label: labels.SelectorFromSet(labels.Set{"test": h.name})},
			},
		},
	}, h.countRequest)
	var err error
	h.options.Secrets, err = metacache.New(mgr, cache.Options{})
	h.Must(err)
	h.Must(Setup(mgr, h.options))
	h.stop = controlplane.Run(h.T, mgr)
	return h
}

// reconciler returns one that a test drives by hand, with c in place of a cache.
func (h *harness) reconciler(c client.Client) *proxyReconciler {
	h.Helper()
	o := h.options
	h.Must(o.applyDefaults())
	direct := cluster{client: c, live: plane.Client, secrets: metacache.NewSecretReader(plane.Client, plane.Client), events: &events.FakeRecorder{}}
	backends, err := newBackends(direct, o)
	h.Must(err)
	return newProxyReconciler(direct, o, backends, nil)
}

func (h *harness) countRequest(r *http.Request) error {
	switch {
	case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/secrets/"):
		h.secretReads.Add(1)
	case r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "events.k8s.io"):
		h.writes.Add(1)
	}
	return nil
}

func (h *harness) delete(o client.Object) {
	h.Helper()
	clear(h.seen)
	h.Delete(o)
}

// patch applies a JSON merge patch to the stored object, and leaves o alone.
func (h *harness) patch(o client.Object, format string, args ...any) {
	h.Helper()
	clear(h.seen)
	h.Must(mergePatch(h.Context(), o, fmt.Sprintf(format, args...)))
}

func mergePatch(ctx context.Context, o client.Object, patch string) error {
	return plane.Client.Patch(ctx, o.DeepCopyObject().(client.Object), client.RawPatch("application/merge-patch+json", []byte(patch)))
}

func (h *harness) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: h.name, Name: name}
}

func (h *harness) addProvider(name string, spec v1alpha1.ProxyProviderSpec) *v1alpha1.ProxyProvider {
	h.Helper()
	pp := &v1alpha1.ProxyProvider{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": h.name}}, Spec: spec}
	h.Create(pp)
	return pp
}

func (h *harness) provider() *v1alpha1.ProxyProvider {
	return &v1alpha1.ProxyProvider{ObjectMeta: metav1.ObjectMeta{Name: h.name}}
}

func (h *harness) addProxy(name string, spec v1alpha1.ProxySpec) *v1alpha1.Proxy {
	h.Helper()
	p := &v1alpha1.Proxy{ObjectMeta: h.meta(name), Spec: spec}
	h.Create(p)
	return p
}

func (h *harness) addManaged(name string) *v1alpha1.Proxy {
	h.Helper()
	return h.addProxy(name, v1alpha1.ProxySpec{Provider: h.name, Port: h.freePort()})
}

func (h *harness) addRunning(name string) *v1alpha1.Proxy {
	h.Helper()
	return h.awaitAttempt(h.addManaged(name), 1)
}

func (h *harness) freePort() int32 {
	h.Helper()
	port, err := controlplane.FreePort()
	h.Must(err)
	return int32(port)
}
