package proxypool

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	proxycontroller "github.com/usher-k8s/usher/controllers/proxy"
	"github.com/usher-k8s/usher/internal/egress/gateway"
	"github.com/usher-k8s/usher/internal/egress/gateway/runner"
	"github.com/usher-k8s/usher/internal/egress/provider/local"
	"github.com/usher-k8s/usher/internal/kube/condition"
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
	os.Exit(controlplane.Main(m, &plane, controlplane.Options{
		APIServerFlags: map[string]string{"watch-cache": "false", "enable-priority-and-fairness": "false"},
	}))
}

var errCrashed = errors.New("the process has crashed")

// crashes drives a pool's reconciler by hand, beside a running controller of Proxies with real instances. The
// reconciler ends before or after one of its steps, and nothing that it does from then on has any effect.
type crashes struct {
	controlplane.Tester
	runner.Runner
	name, dir string
	client    client.Client
	clock     *clocktesting.FakeClock

	// left counts the points to pass, and blownAt names the one that was not.
	left    int
	blownAt string
	points  map[string]int
	// config is the last that the gateway got, and published the first URL that the pool had.
	config    gateway.Config
	published string
}

func newCrashes(t *testing.T) *crashes {
	t.Parallel()
	controlplane.UseShared(t)
	c := &crashes{Tester: plane.Tester(t), dir: t.TempDir(), clock: clocktesting.NewFakeClock(time.Now()), points: map[string]int{}}
	c.name = c.AddNamespace(nil).Name
	t.Cleanup(func() { c.Must(local.StopAll(context.Background(), c.dir)) })
	own := labels.Set{"test": c.name}
	c.Create(&v1alpha1.ProxyProvider{ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: own}, Spec: v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderLocal}})
	mgr := plane.NewManager(t, manager.Options{Cache: cache.Options{
		DefaultNamespaces: map[string]cache.Config{c.name: {}},
		ByObject:          map[client.Object]cache.ByObject{&v1alpha1.ProxyProvider{}: {Label: labels.SelectorFromSet(own)}},
	}}, func(*http.Request) error { return nil })
	secrets, err := metacache.New(mgr, metacache.In(c.name))
	c.Must(err)
	c.Must(proxycontroller.Setup(mgr, proxycontroller.Options{Namespace: c.name, InstallationID: c.name, LocalDir: c.dir, Secrets: secrets, PollInterval: 50 * time.Millisecond}))
	controlplane.Run(t, mgr)

	c.Runner, err = runner.NewLocal(c.dir, nil)
	c.Must(err)
	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return controlplane.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet {
				return next.RoundTrip(r)
			}
			_, path, _ := strings.Cut(r.URL.Path, "/namespaces/")
			parts := strings.Split(path, "/")
			if r.Method == http.MethodDelete && parts[1] == "proxies" {
				c.checkDrained(parts[2])
			}
			return fused(c, r.Method+" "+parts[1], func() (*http.Response, error) { return next.RoundTrip(r) })
		})
	})
	c.client, err = client.New(config, client.Options{Scheme: plane.Scheme, Mapper: plane.Client.RESTMapper()})
	c.Must(err)
	return c
}

func (c *crashes) survives(point string) bool {
	if c.left--; c.left == -1 && c.blownAt == "" {
		c.blownAt = point
		c.points[point]++
	}
	return c.blownAt == ""
}

func fused[T any](c *crashes, step string, do func() (T, error)) (none T, _ error) {
	if c.survives("before " + step) {
		if result, err := do(); c.survives("after " + step) {
			return result, err
		}
	}
	return none, errCrashed
}

// fusedRunner makes a step of each call that changes the gateway.
type fusedRunner struct{ *crashes }

func (r fusedRunner) Ensure(ctx context.Context, spec runner.Spec) (runner.Status, error) {
	ensure := func() (runner.Status, error) {
		r.config = spec.Config
		return r.Runner.Ensure(ctx, spec)
	}
	if r.blownAt == "" && cmp.Equal(r.config.Members, spec.Config.Members) && r.config.Password == spec.Config.Password {
		return ensure()
	}
	return fused(r.crashes, "Ensure", ensure)
}

func (r fusedRunner) Delete(ctx context.Context, pool types.NamespacedName) error {
	_, err := fused(r.crashes, "Delete", func() (struct{}, error) {
		r.config = gateway.Config{}
		return struct{}{}, r.Runner.Delete(ctx, pool)
	})
	return err
}

// checkDrained fails the test if a member is deleted while the gateway may still use it.
func (c *crashes) checkDrained(name string) {
	if c.blownAt == "" && slices.ContainsFunc(c.config.Members, func(m gateway.Member) bool {
		return m.Name == name && (m.DrainUntil.IsZero() || m.DrainUntil.After(c.clock.Now()))
	}) {
		c.Errorf("%s is deleted before it has drained", name)
	}
}

func (c *crashes) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.name, Name: name}
}

func (c *crashes) reconciler() *reconciler {
	return newReconciler(Options{Namespace: c.name, Gateways: fusedRunner{c}, clock: c.clock}, c.client, plane.Client, plane.Client, &events.FakeRecorder{})
}

// run starts a reconciler, and reports whether it crashed at the given point before the pool settled.
func (c *crashes) run(point int) (crashed bool) {
	c.Helper()
	c.left, c.blownAt = point, ""
	r := c.reconciler()
	controlplane.Eventually(c.T, func() error {
		_, err := r.Reconcile(c.Context(), reconcile.Request{NamespacedName: c.key("p")})
		c.checkURL()
		p := &v1alpha1.ProxyPool{}
		getErr := plane.Client.Get(c.Context(), c.key("p"), p)
		if c.blownAt != "" || apierrors.IsNotFound(getErr) {
			return nil
		}
		if len(p.Status.Draining) > 0 {
			c.clock.Step(time.Minute)
		}
		for _, conditionType := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionComplete} {
			if found := condition.Get(p.Status.Conditions, conditionType); found.Status != metav1.ConditionTrue || found.ObservedGeneration != p.Generation {
				return errors.Join(fmt.Errorf("the pool does not settle: %+v", p.Status), err, getErr)
			}
		}
		return err
	})
	return c.blownAt != ""
}

func (c *crashes) checkURL() {
	var secret corev1.Secret
	if plane.Client.Get(c.Context(), c.key("p-pool"), &secret) != nil {
		return
	}
	if u := string(secret.Data["HTTP_PROXY"]); c.published == "" {
		c.published = u
	} else if u != c.published {
		c.Error("the URL has changed")
	}
}

// recover lets a new reconciler settle the pool. Exactly what that many members need must be left. No sweep runs, so it can hide no leak.
func (c *crashes) recover(members int) {
	c.Helper()
	c.run(-1)
	var proxies v1alpha1.ProxyList
	var secrets corev1.SecretList
	c.Must(errors.Join(plane.Client.List(c.Context(), &proxies, client.InNamespace(c.name)), plane.Client.List(c.Context(), &secrets, client.InNamespace(c.name))))
	instances, _ := filepath.Glob(filepath.Join(c.dir, "usher-*.proxy"))
	gateways, err := c.List(c.Context())
	c.Must(err)
	pools := min(members, 1)
	got := []int{len(proxies.Items), len(instances), len(c.config.Members), len(gateways), len(secrets.Items)}
	if diff := cmp.Diff([]int{members, members, members, pools, 2*members + 2*pools}, got); diff != "" {
		c.Fatalf("the Proxies, instances, members in use, gateways and Secrets (-want +got):\n%s", diff)
	}
}

func (c *crashes) addPool() *v1alpha1.ProxyPool {
	p := &v1alpha1.ProxyPool{ObjectMeta: metav1.ObjectMeta{Namespace: c.name, Name: "p"}, Spec: v1alpha1.ProxyPoolSpec{Template: v1alpha1.ProxyTemplate{Provider: c.name}}}
	c.published = ""
	c.Create(p)
	return p
}

// Each story crashes at one point of each of its operations, and reports whether any got that far.
var stories = map[string]func(c *crashes, point int) bool{
	"create, replace and delete": func(c *crashes, point int) bool {
		p := c.addPool()
		inCreate := c.run(point)
		c.recover(1)
		c.Patch(p, `{"spec": {"template": {"port": 8080}}}`)
		inReplace := c.run(point)
		c.recover(1)
		c.Tester.Delete(p)
		inDelete := c.run(point)
		c.recover(0)
		return inCreate || inReplace || inDelete
	},
	"deleted while Usher is down": func(c *crashes, point int) bool {
		p := c.addPool()
		crashed := c.run(point)
		c.Tester.Delete(p)
		c.recover(0)
		return crashed
	},
}

func TestCrashMatrix(t *testing.T) {
	t.Parallel()
	for name, story := range stories {
		t.Run(name, func(t *testing.T) {
			c := newCrashes(t)
			for point := 0; story(c, point); {
				point++
			}
			t.Log(c.points)
			for _, step := range []string{"PATCH proxypools", "PUT proxypools", "POST secrets", "PUT secrets", "POST proxies", "Ensure"} {
				if c.points["before "+step] == 0 || c.points["after "+step] == 0 {
					t.Errorf("never crashed on both sides of %s: %v", step, c.points)
				}
			}
		})
	}
}

func TestASettledPoolWritesNothingAndItsGatewayIsSweptAfterIt(t *testing.T) {
	c := newCrashes(t)
	p := c.addPool()
	c.recover(1)
	c.Must(c.reconciler().sweep(c.Context()))
	if c.run(0) {
		t.Errorf("a settled pool crashed %s", c.blownAt)
	}
	c.recover(1)
	c.Patch(p, `{"metadata": {"finalizers": null}}`)
	c.Tester.Delete(p)
	c.Must(c.reconciler().sweep(c.Context()))
	if left, err := c.List(c.Context()); err != nil || len(left) > 0 {
		t.Errorf("got the gateways %v, %v", left, err)
	}
}
