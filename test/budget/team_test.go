package budget

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// team is a namespace, and a client for it.
type team struct {
	testing.TB
	fleet     *harness.Fleet
	namespace string
	client    client.Client
	warnings  *warnings
}

// newTeam makes a namespace with the template oneGPU, which the budgets select.
func newTeam(t testing.TB, f *harness.Fleet, budgets ...*storedBudget) *team {
	t.Helper()
	var labels []string
	for _, b := range budgets {
		labels = append(labels, b.name, "yes")
	}
	tm := teamIn(t, f, f.NewNamespace(t, labels...), f.Config)
	tm.must(client.IgnoreAlreadyExists(tm.try(&corev1.ServiceAccount{ObjectMeta: named("default")})))
	tm.create(template(oneGPU, 1))
	return tm
}

func teamIn(t testing.TB, f *harness.Fleet, namespace string, config *rest.Config) *team {
	t.Helper()
	tm := &team{TB: t, fleet: f, namespace: namespace, warnings: &warnings{}}
	config = rest.CopyConfig(config)
	config.WarningHandler = tm.warnings
	c, err := client.New(config, client.Options{Scheme: f.Scheme, Mapper: f.Client.RESTMapper()})
	if err != nil {
		t.Fatal(err)
	}
	tm.client = client.NewNamespacedClient(c, namespace)
	return tm
}

// alone makes a team with a budget of GPUs to itself. The budget stays when the test ends: all of these
// share their webhooks, and each change to those has the API server compile them again.
func alone(t testing.TB, f *harness.Fleet, limit int) (*team, *storedBudget) {
	t.Helper()
	tm := newTeam(t, f)
	tm.create(budgetOn(tm.namespace, gpus(limit)))
	b := &storedBudget{t, f, tm.namespace}
	b.await("be Ready", isReady)
	return tm, b
}

// budgeted is alone, with a budget that other namespaces can join and leave.
func budgeted(t testing.TB, f *harness.Fleet, limit int) (*team, *storedBudget) {
	t.Helper()
	tm := newTeam(t, f)
	return tm, tm.limit(tm.namespace, gpus(limit))
}

// limitAlone puts the namespace under a new budget, by its name.
func (tm *team) limitAlone(limits corev1.ResourceList) *storedBudget {
	tm.Helper()
	return createBudget(tm.TB, tm.fleet, budgetOn(tm.namespace, limits))
}

// limit puts the namespace under a new budget, by a label.
func (tm *team) limit(name string, limits corev1.ResourceList) *storedBudget {
	tm.Helper()
	tm.label(name, "yes")
	return createBudget(tm.TB, tm.fleet, budgetFor(name, limits))
}

// asTenant is the team as a user who may edit workloads in the namespace, and nothing else.
func (tm *team) asTenant() *team {
	tm.Helper()
	tm.create(&rbacv1.Role{ObjectMeta: named("tenant"), Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{"", "autoscaling.x-k8s.io"}, Resources: []string{"pods", "pods/resize", "podtemplates", "provisioningrequests"}, Verbs: []string{"*"},
	}}}, &rbacv1.RoleBinding{
		ObjectMeta: named("tenant"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "tenant"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: tm.namespace}},
	})
	config, _, err := tm.fleet.User(tm.namespace)
	tm.must(err)
	tenant := teamIn(tm.TB, tm.fleet, tm.namespace, config)
	controlplane.Eventually(tm, func() error { return tenant.client.List(tm.Context(), &corev1.PodList{}) })
	return tenant
}

// in is the team within a subtest.
func (tm *team) in(t testing.TB) *team {
	sub := *tm
	sub.TB = t
	return &sub
}

func (tm *team) must(err error) {
	tm.Helper()
	if err != nil {
		tm.Fatal(err)
	}
}

func (tm *team) try(object client.Object, options ...client.CreateOption) error {
	return tm.client.Create(tm.Context(), object, options...)
}

func (tm *team) create(objects ...client.Object) {
	tm.Helper()
	for _, object := range objects {
		tm.must(tm.try(object))
	}
}

func (tm *team) delete(objects ...client.Object) {
	tm.Helper()
	for _, object := range objects {
		tm.must(tm.client.Delete(tm.Context(), object, client.GracePeriodSeconds(0)))
	}
}

func (tm *team) patch(object client.Object, format string, args ...any) error {
	return tm.client.Patch(tm.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

func (tm *team) setTemplate(name string, n int) error {
	return tm.patch(template(name, 0), `{"template": {"spec": {"containers": [{"name": "train", "image": "trainer", "resources": {"limits": {%q: %d}}}]}}}`, gpu, n)
}

// label moves the namespace into a budget with "yes", and out of it with any other value.
func (tm *team) label(budget, value string) {
	tm.Helper()
	tm.must(tm.patch(&corev1.Namespace{ObjectMeta: named(tm.namespace)}, `{"metadata": {"labels": {%q: %q}}}`, budget, value))
}

// setCondition does what a request's provisioner would.
func (tm *team) setCondition(name, condition string) {
	tm.Helper()
	stored := request(name, 1)
	stored.Namespace = tm.namespace
	tm.must(tm.fleet.Client.Status().Patch(tm.Context(), stored, client.RawPatch(types.MergePatchType, fmt.Appendf(nil,
		`{"status": {"conditions": [{"type": %q, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`, condition))))
}

// refused wants err to be Usher's refusal, with each of parts.
func (tm *team) refused(err error, parts ...string) {
	tm.Helper()
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `validate.usher.dev" denied`) {
		tm.Fatalf("want a refusal by Usher with %q, got: %v", parts, err)
	}
	harness.Contains(tm, err.Error(), parts...)
}

func (tm *team) requests() []provreqv1.ProvisioningRequest {
	tm.Helper()
	var list provreqv1.ProvisioningRequestList
	tm.must(tm.client.List(tm.Context(), &list))
	return list.Items
}

// burst tries count creates at once, and returns their errors.
func (tm *team) burst(count int, object func(i int) client.Object) []error {
	errs := make([]error, count)
	var group sync.WaitGroup
	for i := range count {
		group.Go(func() { errs[i] = tm.try(object(i)) })
	}
	group.Wait()
	return errs
}

func anyName(int) client.Object { return request("job-", 1) }

// wantAdmitted wants so many of errs to be nil, and the rest to be a limit's refusal.
func (tm *team) wantAdmitted(errs []error, want int) {
	tm.Helper()
	admitted := 0
	for _, err := range errs {
		if err == nil {
			admitted++
		} else {
			tm.refused(err, "would take")
		}
	}
	if admitted != want {
		tm.Fatalf("%d of %d were admitted, want %d", admitted, len(errs), want)
	}
}

type warnings struct {
	mu    sync.Mutex
	texts []string
}

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.texts = append(w.texts, text)
}

// take returns the warnings since the last call.
func (w *warnings) take() (text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text, w.texts = strings.Join(w.texts, "\n"), nil
	return text
}
