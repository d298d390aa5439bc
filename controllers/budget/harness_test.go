package budget

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/fixture"
)

const budgetName = "team-a"

var proxies = budget.ProxyKind.Resource

// harness has a Budget that selects the namespace "team". No watch runs: the view learns only what
// the test delivers to it.
type harness struct {
	*testing.T
	// stored is the API server as the test sees it, with none of the faults below.
	stored     client.WithWatch
	clock      *clocktesting.FakeClock
	reconciler *reconciler

	readiness   string
	switchedOff bool
	// readErr fails the look-up of a pending charge's object, and writeErr a write of the status.
	readErr, writeErr error
	reads, writes     int
}

// newHarness returns one whose view has listed nothing yet.
func newHarness(t *testing.T) *harness {
	h, scheme := &harness{T: t, clock: clocktesting.NewFakeClock(time.Unix(1_000_000, 0)), readiness: v1alpha1.ReasonEnforced}, runtime.NewScheme()
	h.must(errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), provreqv1.AddToScheme(scheme)))
	h.stored = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1alpha1.Budget{}).WithGlobalResourceVersionCounter().
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).Build()
	h.addNamespace("team", "a")
	h.create(fixture.Typed[v1alpha1.Budget](t, `
metadata: {name: team-a, generation: 1}
spec: {namespaceSelector: {matchLabels: {team: a}}, limits: {usher.dev/proxies: 2, cpu: 8}}`))
	h.restart()
	return h
}

// newCountedHarness returns one whose Budget has had its first count.
func newCountedHarness(t *testing.T) *harness {
	h := newHarness(t)
	h.listAll()
	h.reconcile()
	h.writes = 0
	return h
}

// restart replaces the controller with one that remembers nothing.
func (h *harness) restart() {
	c := interceptor.NewClient(h.stored, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
			if _, isLookUp := into.(*metav1.PartialObjectMetadata); isLookUp {
				h.reads++
				if h.readErr != nil {
					return h.readErr
				}
			}
			return c.Get(ctx, key, into)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
			if h.writeErr != nil {
				return h.writeErr
			}
			h.writes++
			return c.Status().Update(ctx, o)
		},
	})
	h.reconciler = &reconciler{client: c, view: newView(c, nil, fixture.PodFactory(c), h.clock), Options: Options{
		Readiness:   func(context.Context, *v1alpha1.Budget) (string, string) { return h.readiness, "as probed" },
		SwitchedOff: func() bool { return h.switchedOff },
	}}
}

func (h *harness) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

// create gives an object its name as its UID, unless it has one.
func (h *harness) create(object client.Object) {
	h.Helper()
	if object.GetUID() == "" {
		object.SetUID(types.UID(object.GetName()))
	}
	h.must(h.stored.Create(h.Context(), object))
}

func (h *harness) addNamespace(name, team string) *corev1.Namespace {
	h.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
	h.create(namespace)
	return namespace
}

func (h *harness) addProxy(namespace, name string) *v1alpha1.Proxy {
	h.Helper()
	proxy := &v1alpha1.Proxy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	h.create(proxy)
	return proxy
}

// store is where the watch of a resource would deliver.
func (h *harness) store(resource string) *store {
	return h.reconciler.view.storeFor(h.Context(), resource)
}

// list delivers what is stored of a resource, at the version of its newest object.
func (h *harness) list(resource string) {
	h.Helper()
	kind := watched[resource].GroupVersionKind
	list, err := h.stored.Scheme().New(kind.GroupVersion().WithKind(kind.Kind + "List"))
	h.must(err)
	h.must(h.stored.List(h.Context(), list.(client.ObjectList)))
	var objects []any
	version := "1"
	h.must(meta.EachListItem(list, func(object runtime.Object) error {
		if v := object.(client.Object).GetResourceVersion(); len(v) > len(version) || len(v) == len(version) && v > version {
			version = v
		}
		if pod, ok := object.(*corev1.Pod); !ok {
			objects = append(objects, object)
		} else if trimmed := h.store(resource).Trim(pod); trimmed != nil {
			objects = append(objects, trimmed)
		}
		return nil
	}))
	h.must(h.store(resource).Replace(objects, version))
}

func (h *harness) listAll() {
	h.Helper()
	for resource := range watched {
		h.list(resource)
	}
}

// reconcile returns the time until the next pass.
func (h *harness) reconcile() time.Duration {
	h.Helper()
	result, err := h.reconciler.Reconcile(h.Context(), requestFor(budgetName))
	h.must(err)
	return result.RequeueAfter
}

func (h *harness) budget() *v1alpha1.Budget {
	h.Helper()
	b := &v1alpha1.Budget{}
	h.must(h.stored.Get(h.Context(), client.ObjectKey{Name: budgetName}, b))
	return b
}

// wantSummary reconciles, and then checks the status.
func (h *harness) wantSummary(want string) {
	h.Helper()
	h.reconcile()
	if got := h.budget().Status.Summary; got != want {
		h.Errorf("the summary is %q, want %q", got, want)
	}
}
