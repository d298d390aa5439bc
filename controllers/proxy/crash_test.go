package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/providers/standin"
)

var errCrashed = errors.New("the process has crashed")

// fuse ends a process at one of the points before and after its steps. From then on, nothing that
// the process does has any effect.
type fuse struct {
	mu sync.Mutex
	// left counts the points to pass. When it is negative, the fuse is not armed.
	left int
	// blownAt names the point.
	blownAt string
	// creates counts the calls that can add an instance.
	creates int
}

func (f *fuse) arm(points int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left, f.blownAt = points, ""
}

func (f *fuse) blown() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.blownAt
}

func (f *fuse) survives(point string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left--
	if f.left == -1 && f.blownAt == "" {
		f.blownAt = point
	}
	return f.blownAt == ""
}

func fused[T any](f *fuse, step string, do func() (T, error)) (none T, _ error) {
	if f.survives("before " + step) {
		if result, err := do(); f.survives("after " + step) {
			return result, err
		}
	}
	return none, errCrashed
}

// cloudFault makes a step of each write to a cloud, of which one provider call makes several.
func (f *fuse) cloudFault(operation string) standin.Fault {
	switch {
	case strings.HasPrefix(operation, "GET") || strings.HasPrefix(operation, "Describe"):
	case !f.survives("before " + operation):
		return standin.Dropped
	case !f.survives("after " + operation):
		return standin.ReplyLost
	}
	return standin.Served
}

// fusedTransport makes a step of each write to the API server.
type fusedTransport struct {
	*fuse
	next http.RoundTripper
}

func (t fusedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return t.next.RoundTrip(r)
	}
	_, path, _ := strings.Cut(r.URL.Path, "/namespaces/")
	return fused(t.fuse, r.Method+" "+strings.Split(path+"/", "/")[1], func() (*http.Response, error) { return t.next.RoundTrip(r) })
}

// fusedProvider makes a step of each provider call.
type fusedProvider struct {
	provider.Provider
	*fuse
}

func (p fusedProvider) Create(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	p.creates++
	return fused(p.fuse, "Create", func() (provider.Instance, error) { return p.Provider.Create(ctx, spec) })
}

func (p fusedProvider) Get(ctx context.Context, name string) (provider.Instance, error) {
	return fused(p.fuse, "Get", func() (provider.Instance, error) { return p.Provider.Get(ctx, name) })
}

func (p fusedProvider) List(ctx context.Context) ([]provider.Instance, error) {
	return fused(p.fuse, "List", func() ([]provider.Instance, error) { return p.Provider.List(ctx) })
}

func (p fusedProvider) Delete(ctx context.Context, name string) error {
	_, err := fused(p.fuse, "Delete", func() (struct{}, error) { return struct{}{}, p.Provider.Delete(ctx, name) })
	return err
}

// crashes is a simulation whose Usher can crash. No sweep runs, so it can hide no leak.
type crashes struct {
	*simulation
	fuse   *fuse
	client client.Client
	points map[string]int
}

func newCrashes(t *testing.T, kind v1alpha1.ProxyProviderType) *crashes {
	c := &crashes{simulation: newSimulation(t, kind), fuse: &fuse{left: -1}, points: map[string]int{}}
	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fusedTransport{c.fuse, next} })
	var err error
	c.client, err = client.New(config, client.Options{Scheme: plane.Scheme, Mapper: plane.Client.RESTMapper()})
	c.Must(err)
	c.options.wrapProvider = func(p provider.Provider) provider.Provider { return fusedProvider{p, c.fuse} }
	if c.cloud != nil {
		c.cloud.Set(func(s *standin.Settings) { s.Fault = c.fuse.cloudFault })
	}
	return c
}

// run starts an Usher, and reports whether it crashed at the given point before the Proxy settled.
// No time passes after a crash, so the next Usher meets a cloud whose reads still lag.
func (c *crashes) run(p *v1alpha1.Proxy, point int) (crashed bool) {
	c.Helper()
	c.fuse.arm(point)
	c.restart(c.client)
	controlplane.Eventually(c.T, func() error {
		for range 10 {
			creates := c.fuse.creates
			wait := c.pass(p)
			if c.fuse.creates > creates && len(c.instances()) > 1 {
				c.Fatalf("%v exist at once", c.instances())
			}
			if c.fuse.blown() != "" || c.settled(p) {
				return nil
			}
			if wait > 0 {
				c.advance(max(wait, 30*time.Second))
			}
			if wait > 0 && c.pp.Spec.Type == v1alpha1.ProviderLocal {
				break // A real process takes real time to start.
			}
		}
		return fmt.Errorf("the Proxy does not settle: %+v", c.get(p).Status)
	})
	if at := c.fuse.blown(); at != "" {
		c.points[at]++
		c.Log("crashed", at)
	}
	return c.fuse.blown() != ""
}

func (c *crashes) settled(p *v1alpha1.Proxy) bool {
	c.Helper()
	current := &v1alpha1.Proxy{}
	err := c.proxies.client.Get(c.Context(), client.ObjectKeyFromObject(p), current)
	c.Must(client.IgnoreNotFound(err))
	return err != nil || summary(current) == running
}

// instances looks behind the provider, and gives the names of those that exist.
func (c *crashes) instances() (names []string) {
	switch c.pp.Spec.Type {
	case v1alpha1.ProviderLocal:
		entries, _ := os.ReadDir(c.options.LocalDir)
		for _, entry := range entries {
			names = append(names, strings.TrimSuffix(entry.Name(), ".proxy"))
		}
	case v1alpha1.ProviderKubernetes:
		names = c.stored("Pod")
	default:
		for _, m := range c.cloud.Machines() {
			names = append(names, m.Name)
		}
	}
	return names
}

// parts counts what exists beside the instances, and says how many of them one instance has.
func (c *crashes) parts() (count, each int) {
	switch c.pp.Spec.Type {
	case v1alpha1.ProviderLocal:
		return 0, 0
	case v1alpha1.ProviderKubernetes:
		return len(c.stored("Service")) + len(c.stored("Secret", client.HasLabels{provider.InstallationLabel})), 2
	}
	return c.cloud.Firewalls(), 1
}

func (c *crashes) stored(kind string, match ...client.ListOption) (names []string) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind + "List"}}
	c.Must(plane.Client.List(c.Context(), list, append(match, client.InNamespace(c.name))...))
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names
}

// recover lets a new Usher settle the Proxy. Exactly its instance must be left, or nothing.
func (c *crashes) recover(p *v1alpha1.Proxy, attempts ...int64) {
	c.Helper()
	c.run(p, -1)
	var want []string
	if len(attempts) > 0 {
		p = c.get(p)
		if !slices.Contains(attempts, p.Status.Attempt) || p.Status.SpecHash != specHash(&p.Spec) || p.Status.Port != p.Spec.Port {
			c.Fatalf("got %+v, want attempt %d of the current spec", p.Status, attempts)
		}
		want = []string{instanceName(p)}
	} else if c.exists(p) || len(c.stored("Secret", client.MatchingLabels{"app.kubernetes.io/managed-by": "usher"})) > 0 {
		c.Fatal("the Proxy or one of its Secrets is left")
	}
	parts, each := c.parts()
	if diff := cmp.Diff(want, c.instances(), cmpopts.EquateEmpty()); diff != "" || parts != each*len(want) {
		c.Fatalf("got %d parts, want %d; instances (-want +got):\n%s", parts, each*len(want), diff)
	}
}

func (c *crashes) changePort(p *v1alpha1.Proxy) { c.patch(p, `{"spec": {"port": 8080}}`) }

// Each story crashes at one point of each of its operations, and reports whether any got that far.
var stories = map[string]func(c *crashes, point int) bool{
	"create, replace and delete": func(c *crashes, point int) bool {
		p := c.addSimulated()
		inCreate := c.run(p, point)
		c.recover(p, 1)
		c.changePort(p)
		inReplace := c.run(p, point)
		c.recover(p, 2)
		c.delete(p)
		inDelete := c.run(p, point)
		c.recover(p)
		return inCreate || inReplace || inDelete
	},
	"deleted while Usher is down": func(c *crashes, point int) bool {
		p := c.addSimulated()
		crashed := c.run(p, point)
		c.delete(p)
		c.recover(p)
		return crashed
	},
	"changed while Usher is down": func(c *crashes, point int) bool {
		p := c.addSimulated()
		crashed := c.run(p, point)
		c.changePort(p)
		c.recover(p, 1, 2)
		c.delete(p)
		c.recover(p)
		return crashed
	},
}

// creations are steps that each story must have crashed around, lest the fuse miss a kind of step.
var creations = map[v1alpha1.ProxyProviderType][]string{
	v1alpha1.ProviderLocal:      nil,
	v1alpha1.ProviderKubernetes: {"POST services", "POST pods"},
	v1alpha1.ProviderHetzner:    {"POST /firewalls", "POST /servers"},
	v1alpha1.ProviderEC2:        {"CreateSecurityGroup", "AuthorizeSecurityGroupIngress", "RunInstances"},
}

func TestCrashMatrix(t *testing.T) {
	t.Parallel()
	for kind, steps := range creations {
		for name, story := range stories {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				// Local's rows have every step of the reconciler. The others add their providers' own.
				if kind != v1alpha1.ProviderLocal && os.Getenv("USHER_TEST_PROVIDERS") == "" {
					t.Skip("this row is slow; run make test-providers")
				}
				c := newCrashes(t, kind)
				for point := 0; story(c, point); {
					point++
				}
				for _, step := range slices.Concat(steps, []string{"PATCH proxies", "PUT proxies", "POST secrets", "List", "Create"}) {
					if c.points["before "+step] == 0 || c.points["after "+step] == 0 {
						t.Errorf("never crashed on both sides of %s: %v", step, c.points)
					}
				}
			})
		}
	}
}
