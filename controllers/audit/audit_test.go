package audit

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/test/fixture"
)

const (
	interval = time.Hour
	notBad   = `validations: [{name: good, expression: "!object.metadata.name.startsWith('bad')", message: is bad}]`
)

var start = time.Unix(1_000_000, 0)

// cluster is a liveView that serves ConfigMaps and Secrets.
type cluster struct {
	*fixture.View
	discovery.DiscoveryInterface
	store client.WithWatch
	// walks counts the audits that reached the cluster.
	walks                            int
	discoveryErr, listErr, lookupErr error
	// unlistable, if set, is the one kind of list that gets listErr.
	unlistable string
}

func (c *cluster) Client() client.Client {
	return interceptor.NewClient(c.store, interceptor.Funcs{
		List: func(ctx context.Context, store client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if c.unlistable != "" && c.unlistable != list.GetObjectKind().GroupVersionKind().Kind {
				return store.List(ctx, list, options...)
			}
			return errors.Join(c.listErr, store.List(ctx, list, options...))
		},
	})
}

func (c *cluster) Lookup(ctx context.Context, q lookup.Query) (*lookup.Objects, error) {
	if c.lookupErr != nil {
		return nil, c.lookupErr
	}
	return c.View.Lookup(ctx, q)
}

func (c *cluster) Discovery() discovery.DiscoveryInterface { return c }

func (c *cluster) ServerGroupsAndResources() ([]*metav1.APIGroup, []*metav1.APIResourceList, error) {
	c.walks++
	return nil, []*metav1.APIResourceList{{GroupVersion: "v1", APIResources: []metav1.APIResource{
		{Name: "configmaps", Kind: "ConfigMap", Namespaced: true, Verbs: []string{"list"}},
		{Name: "secrets", Kind: "Secret", Namespaced: true, Verbs: []string{"list"}},
	}}}, c.discoveryErr
}

type harness struct {
	*testing.T
	auditor   *auditor
	cluster   *cluster
	clock     *clocktesting.FakeClock
	writes    int
	writeErr  error
	workloads *pod.Workloads
}

func newHarness(t *testing.T, objects ...string) *harness {
	store, scheme := fixture.Store(t, objects...), runtime.NewScheme()
	h := &harness{T: t, cluster: &cluster{View: &fixture.View{Reader: store}, store: store}, clock: clocktesting.NewFakeClock(start)}
	h.must(v1alpha1.AddToScheme(scheme))
	policies := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1alpha1.Policy{}).WithInterceptorFuncs(interceptor.Funcs{
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
			if h.writeErr != nil {
				return h.writeErr
			}
			h.writes++
			return c.Status().Patch(ctx, o, patch)
		},
	}).Build()
	h.auditor = &auditor{Options: Options{Interval: interval, Workloads: func() *pod.Workloads { return h.workloads }}, client: policies, live: h.cluster, clock: h.clock}
	return h
}

func (h *harness) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *harness) addPolicy(name, resource, fields string) *v1alpha1.Policy {
	h.Helper()
	p := &v1alpha1.Policy{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Generation: 1},
		Spec:       *fixture.Typed[v1alpha1.PolicySpec](h, fixture.PolicyOn(resource, "CREATE", fields)),
	}
	h.must(h.auditor.client.Create(h.Context(), p))
	return p
}

func (h *harness) result(p *v1alpha1.Policy) *v1alpha1.PolicyAudit {
	h.Helper()
	h.must(h.auditor.client.Get(h.Context(), client.ObjectKeyFromObject(p), p))
	return p.Status.Audit
}

func object(kind, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}}", kind, name)
}

func TestResult(t *testing.T) {
	type rules = []v1alpha1.RuleAudit
	both := []string{object("ConfigMap", "bad"), object("ConfigMap", "fine"), object("Secret", "bad")}
	for name, c := range map[string]struct {
		objects          []string
		resource, fields string
		listErr          error
		want             v1alpha1.PolicyAudit
	}{
		"with no objects": {resource: "configmaps", fields: notBad},
		"a violation is counted under its rule": {
			objects: both, resource: "configmaps, secrets", fields: notBad,
			want: v1alpha1.PolicyAudit{Checked: 3, Violations: 2, Rules: rules{{Name: "good", Violations: 2}}},
		},
		"an object counts once, and under each rule that it breaks": {
			objects: both, resource: "configmaps",
			fields: `validations: [{name: b, expression: "object.metadata.name != 'bad'"}, {name: c, expression: "true"}, {name: a, expression: "object.metadata.name == ''"}]`,
			want:   v1alpha1.PolicyAudit{Checked: 2, Violations: 2, Rules: rules{{Name: "a", Violations: 2}, {Name: "b", Violations: 1}}},
		},
		"a rule that reads the user is undecided": {
			objects: both, resource: "configmaps", fields: `validations: [{expression: "request.userInfo.username == 'alice'"}]`,
			want: v1alpha1.PolicyAudit{Checked: 2, Undecided: 2},
		},
		"so is one that fails": {
			objects: both, resource: "configmaps", fields: `failurePolicy: Ignore, validations: [{expression: "object.data.absent == 'x'"}]`,
			want: v1alpha1.PolicyAudit{Checked: 2, Undecided: 2},
		},
		"the first list that fails is named": {
			objects: both, resource: "configmaps, secrets", fields: notBad, listErr: fixture.ErrAway,
			want: v1alpha1.PolicyAudit{Incomplete: "listing configmaps: the API server is away"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, c.objects...)
			h.cluster.listErr = c.listErr
			p := h.addPolicy("p", c.resource, c.fields)
			h.must(h.auditor.auditWhatIsDue(t.Context()))
			c.want.Generation, c.want.Since = 1, metav1.NewTime(start)
			if diff := cmp.Diff(&c.want, h.result(p)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestWhenAPolicyIsAuditedAndItsStatusWritten(t *testing.T) {
	addObject := func(h *harness, _ *v1alpha1.Policy) {
		h.must(h.cluster.store.Create(h.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: fixture.Namespace, Name: "new"}}))
	}
	// Each case follows a first audit, and gives what the next poll does.
	type outcome struct {
		Walks, Writes int
		Checked       int64
		Since         time.Duration
	}
	for name, c := range map[string]struct {
		change func(*harness, *v1alpha1.Policy)
		after  time.Duration
		want   outcome
	}{
		"a new object waits for the interval": {addObject, interval - time.Second, outcome{0, 0, 1, 0}},
		"and is then counted":                 {addObject, interval, outcome{1, 1, 2, interval}},
		"the same result is not written":      {func(*harness, *v1alpha1.Policy) {}, interval, outcome{1, 0, 1, 0}},
		"a new generation is audited at once": {func(h *harness, p *v1alpha1.Policy) {
			h.result(p)
			p.Generation++
			h.must(h.auditor.client.Update(h.Context(), p))
		}, time.Second, outcome{1, 1, 1, time.Second}},
		"a new policy is audited alone": {func(h *harness, p *v1alpha1.Policy) {
			addObject(h, p)
			h.addPolicy("other", "configmaps", notBad)
		}, time.Second, outcome{1, 1, 1, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, object("ConfigMap", "fine"))
			p := h.addPolicy("p", "configmaps", notBad)
			h.must(h.auditor.auditWhatIsDue(t.Context()))
			h.cluster.walks, h.writes = 0, 0

			c.change(h, p)
			h.clock.Step(c.after)
			h.must(h.auditor.auditWhatIsDue(t.Context()))
			result := h.result(p)
			if diff := cmp.Diff(c.want, outcome{h.cluster.walks, h.writes, result.Checked, result.Since.Sub(start)}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAFailedAuditIsRepeatedAtTheNextPoll(t *testing.T) {
	for name, fail := range map[string]func(*harness, error){
		"discovery": func(h *harness, err error) { h.cluster.discoveryErr = err },
		"the write": func(h *harness, err error) { h.writeErr = err },
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, object("ConfigMap", "fine"))
			p := h.addPolicy("p", "configmaps", notBad)
			fail(h, fixture.ErrAway)
			if err := h.auditor.auditWhatIsDue(t.Context()); !errors.Is(err, fixture.ErrAway) || h.result(p) != nil {
				t.Fatalf("the error is %v, and the result %+v", err, h.result(p))
			}
			fail(h, nil)
			h.must(h.auditor.auditWhatIsDue(t.Context()))
			if result := h.result(p); result == nil || result.Checked != 1 {
				t.Errorf("the result is %+v", result)
			}
		})
	}
}

func TestADeletedPolicyLosesItsSeries(t *testing.T) {
	h := newHarness(t, object("ConfigMap", "bad"), object("ConfigMap", "fine"))
	registry := prometheus.NewRegistry()
	registry.MustRegister(checked, violations, undecided)
	wantSeries := func(want ...string) {
		t.Helper()
		h.must(h.auditor.auditWhatIsDue(t.Context()))
		families, err := registry.Gather()
		h.must(err)
		var got []string
		for _, family := range families {
			for _, m := range family.GetMetric() {
				got = append(got, fmt.Sprintf("%s %s %v", family.GetName(), m.GetLabel()[0].GetValue(), m.GetGauge().GetValue()))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
	p := h.addPolicy("counted", "configmaps", notBad)
	wantSeries("usher_audit_checked counted 2", "usher_audit_undecided counted 0", "usher_audit_violations counted 1")
	h.must(h.auditor.client.Delete(t.Context(), p))
	wantSeries()
}

func TestAChangeOfWorkloadKindsStartsARound(t *testing.T) {
	h := newHarness(t)
	h.addPolicy("p", "pods", notBad)
	var walks []int
	for _, workloads := range []*pod.Workloads{nil, nil, pod.NewWorkloads()} {
		h.workloads = workloads
		h.must(h.auditor.auditWhatIsDue(t.Context()))
		walks = append(walks, h.cluster.walks)
	}
	if diff := cmp.Diff([]int{1, 1, 2}, walks); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
