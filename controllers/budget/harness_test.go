package budget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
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
	"github.com/usher-k8s/usher/internal/capacity/budget/usagecache"
	"github.com/usher-k8s/usher/internal/capacity/pod"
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
	readErr, writeErr    error
	reads, writes, lists int
	listing              sync.Mutex
}

// newHarness returns one whose view has listed nothing yet.
func newHarness(t *testing.T) *harness {
	h, scheme := &harness{T: t, clock: clocktesting.NewFakeClock(time.Unix(1_000_000, 0)), readiness: v1alpha1.ReasonEnforced}, runtime.NewScheme()
	h.must(errors.Join(corev1.AddToScheme(scheme), batchv1.AddToScheme(scheme), resourcev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), provreqv1.AddToScheme(scheme)))
	h.stored = fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(scheme)).
		WithStatusSubresource(&v1alpha1.Budget{}, &provreqv1.ProvisioningRequest{}).WithGlobalResourceVersionCounter().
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
	h.becomeReady()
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
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			h.listing.Lock()
			h.lists++
			h.listing.Unlock()
			return c.List(ctx, list, opts...)
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
			if h.writeErr != nil {
				return h.writeErr
			}
			h.writes++
			return c.Status().Update(ctx, o)
		},
	})
	h.reconciler = &reconciler{client: c, Options: Options{
		Usage:       usagecache.New(usagecache.Options{Client: c, Clock: h.clock}),
		Workloads:   func() *pod.Workloads { return nil },
		Readiness:   func(context.Context, *v1alpha1.Budget) (string, string) { return h.readiness, "as probed" },
		MarkWidened: func(client.Object, *[]metav1.Condition) {},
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

func (h *harness) addPod(name string, cpus int, spec ...string) *corev1.Pod {
	h.Helper()
	p := fixture.Typed[corev1.Pod](h, fmt.Sprintf(`
metadata: {namespace: team, name: %s, annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
spec: %s`, name, fixture.Mapping(append(spec, fmt.Sprintf("containers: [{resources: {requests: {cpu: %d}}}]", cpus))...)))
	h.create(p)
	return p
}

// addRequest adds the request "train", which holds 4 CPUs.
func (h *harness) addRequest(owners string) *provreqv1.ProvisioningRequest {
	h.Helper()
	request := fixture.Typed[provreqv1.ProvisioningRequest](h,
		`metadata: {namespace: team, name: train, annotations: {usher.dev/demand: '{"resources": {"cpu": "4"}}'}, ownerReferences: [`+owners+`]}`)
	h.create(request)
	return request
}

// store is where the watch of a resource would deliver.
func (h *harness) store(resource string) *usagecache.Store {
	return h.reconciler.Usage.StoreFor(h.Context(), budget.KindOf(resource))
}

// list delivers what is stored of a resource, at the version of its newest object.
func (h *harness) list(resource string) {
	h.Helper()
	list := budget.KindOf(resource).NewList()
	h.must(h.stored.List(h.Context(), list))
	var objects []any
	version := "1"
	h.must(meta.EachListItem(list, func(object runtime.Object) error {
		if v := object.(client.Object).GetResourceVersion(); len(v) > len(version) || len(v) == len(version) && v > version {
			version = v
		}
		trimmed, err := h.store(resource).Transformer()(object)
		objects = append(objects, trimmed)
		return err
	}))
	h.must(h.store(resource).Replace(objects, version))
}

func (h *harness) listAll(except ...string) {
	h.Helper()
	for _, kind := range budget.Watched {
		if !slices.Contains(except, kind.Resource) {
			h.list(kind.Resource)
		}
	}
}

// becomeReady reconciles before and after the replicas have had time to learn of the budget.
func (h *harness) becomeReady() time.Duration {
	h.Helper()
	h.reconcile()
	h.clock.Step(budget.MaxStaleness)
	return h.reconcile()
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
