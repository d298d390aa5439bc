package webhooks

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

func configureScreened(policies *policy.Set, budgets budgetSet, room space) *registration {
	r := &registration{inputs: inputs{policies: policies, budgets: &budgets, screened: true}}
	r.mutating, r.validating = testConfigurer.configuration(mutatePath, r.inputs, room, nil), testConfigurer.configuration(validatePath, r.inputs, room, nil)
	r.widened, r.unscreened = r.validating.widened, r.validating.unscreened
	return r
}

func outlines(t *testing.T, specs ...string) *policy.Set {
	var policies []*policy.Policy
	for i, spec := range specs {
		policies = append(policies, policy.Outline(fixture.Typed[v1alpha1.Policy](t, fmt.Sprintf("{metadata: {name: p%03d}, spec: {%s}}", i, spec))))
	}
	return policy.NewSet(policies...)
}

func TestWithScreensTheAPIServerCallsExactlyWhenAPolicyIsBroken(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	seen := map[[2]bool]int{}
	for round := range 40 {
		var all []*policy.Policy
		for _, name := range []string{"a", "b", "c", "d"} {
			source := &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: randomPolicy(r, name).Spec}
			source.Spec.Validations = []v1alpha1.Validation{{Expression: pick(r,
				"object.spec == '1'", "has(oldObject.data)", "'f' in object.metadata.finalizers", "false", "[1].sum() == 0")}}
			all = append(all, policy.Compile(source))
		}
		policies := policy.NewSet(all...)
		reviewer := &review.Reviewer{Settings: settings, View: namespacesView{}, Policies: func() *policy.Set { return policies }}
		var hooks []apiServerHook
		for _, w := range configureScreened(policies, nil, usualSpace).validating.webhooks {
			hooks = append(hooks, newAPIServerHook(w))
		}
		for range 150 {
			request := randomRequest(r)
			verdict := reviewer.Validate(t.Context(), request)
			want, got := [2]bool{len(verdict.Violations)+len(verdict.Failures) > 0}, [2]bool{} // Whether there is a call, and whether one blocks.
			for _, violation := range verdict.Violations {
				want[1] = want[1] || policies.Get(violation.Policy).Blocks()
			}
			for _, h := range hooks {
				if h.isCalledFor(t, &request) {
					got = [2]bool{true, got[1] || *h.FailurePolicy == admissionregistrationv1.Fail}
				}
			}
			if seen[want]++; got != want {
				t.Fatalf("round %d: got call, blocks = %v, want %v, for %+v", round, got, want, request)
			}
		}
	}
	if min(seen[[2]bool{}], seen[[2]bool{true, false}], seen[[2]bool{true, true}]) < 100 {
		t.Errorf("the cases are lopsided: %v", seen)
	}
}

func TestAScreenSparesOnlyTheCallsForItsOwnPolicy(t *testing.T) {
	onPods := matching(`""`, "pods", "")
	screened := onPods + ", validations: [{expression: '!has(object.spec.hostPID)'}], defaults: [{path: spec.hostname, value: h}]"
	pod := func(metadata, spec string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p, %s}, spec: {containers: [{name: a, resources: {requests: {cpu: '1'}}}], %s}}", metadata, spec)
	}
	good := pod("", "hostname: a")
	for name, c := range map[string]struct {
		other, budget, object, subresource string
		mutating, validating               string
	}{
		"a good pod":         {object: good},
		"a bad pod":          {object: pod("", "hostname: a, hostPID: true"), validating: "Fail"},
		"a missing default":  {object: pod("", ""), mutating: "Fail"},
		"a template":         {object: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}}", validating: "Fail"},
		"a debug container":  {object: good, subresource: "ephemeralcontainers", mutating: "Ignore", validating: "Fail"},
		"a budget":           {object: good, budget: "limits: {cpu: 1}", validating: "Fail"},
		"an unrelated one":   {object: good, budget: "limits: {nvidia.com/gpu: 1}"},
		"a reservation":      {object: pod("annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}", "hostname: a"), mutating: "Ignore"},
		"no screen":          {object: good, other: "validations: [{expression: has(namespaceObject.spec)}]", validating: "Fail"},
		"one that warns":     {object: good, other: "validationActions: [Warn], validations: [{expression: has(namespaceObject.spec)}]", validating: "Ignore"},
		"a warning":          {object: good, other: "validationActions: [Audit], validations: [{expression: 'false'}]", validating: "Ignore"},
		"a default for each": {object: good, other: "defaults: [{path: 'spec.containers[*].name', value: a}]", mutating: "Fail"},
	} {
		t.Run(name, func(t *testing.T) {
			specs, budgets := []string{screened}, budgetSet(nil)
			if c.other != "" {
				specs = append(specs, onPods+", "+c.other)
			}
			if c.budget != "" {
				budgets = budgetsOf(t, c.budget)
			}
			request := fixture.Request(t, c.object, "")
			if c.subresource != "" {
				request = fixture.Request(t, c.object, pod("", ""))
				request.SubResource = c.subresource
			}
			r := configureScreened(outlines(t, specs...), budgets, usualSpace)
			if m, v := strictestCall(t, r.mutating, nil, &request), strictestCall(t, r.validating, nil, &request); m != c.mutating || v != c.validating {
				t.Errorf("got the calls %q and %q, want %q and %q", m, v, c.mutating, c.validating)
			}
		})
	}
}

func TestScreensThatDoNotFitAreGivenUpFirst(t *testing.T) {
	rule := `, validations: [{expression: "object.metadata.name != 'bad-#' && object.metadata.name != '` + strings.Repeat("x", 3000) + `'"}]`
	policies := outlines(t, append(numbered(100, matching(`""`, "secrets", "namespaceSelector: {matchLabels: {team: t#}}")+rule),
		numbered(20, matching(`""`, "configmaps", "")+rule)...)...)
	for _, size := range []int{maxConfigurationSize, 200 << 10, 40 << 10} {
		room := spaceFor(size, make([]byte, 600))
		r := configureScreened(policies, nil, room)
		if used := room.usedBy(r.validating); used > size || len(r.widened) > 0 {
			t.Errorf("%d of %d bytes are used, and %d policies widened", used, size, len(r.widened))
		}
		reasons := map[string]int{}
		for i, p := range policies.All() {
			reason, _ := r.screening(p)
			if reasons[reason]++; i%19 > 0 {
				continue
			}
			kind, namespace := map[bool]string{true: "Secret", false: "ConfigMap"}[i < 100], labels.Set{"team": fmt.Sprint("t", i)}
			call := func(name string) string {
				return strictestCall(t, r.validating, namespace, new(fixture.Request(t, fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}}", kind, name), "")))
			}
			if call(fmt.Sprint("bad-", i%100)) != "Fail" || i < 100 && (call("good") == "") != (reason == v1alpha1.ReasonScreened) {
				t.Errorf("in %d bytes, the calls for %s do not go with its reason %s", size, p.Name, reason)
			}
		}
		if last, _ := r.screening(policies.Get("p119")); len(reasons) != 2 || (last == v1alpha1.ReasonScreened) != (size > 100<<10) {
			t.Errorf("in %d bytes the reasons are %v, and that of a policy for all namespaces is %s", size, reasons, last)
		}
	}
}

func TestAnEditIsUnpublishedUntilItsProbeIsAnswered(t *testing.T) {
	ready := func(generation int64, reason string) []metav1.Condition {
		return []metav1.Condition{{Type: v1alpha1.ConditionReady, ObservedGeneration: generation, Reason: reason}}
	}
	for i, c := range []struct {
		conditions []metav1.Condition
		want       bool
	}{
		{nil, false}, {ready(1, v1alpha1.ReasonEnforced), false}, {ready(2, v1alpha1.ReasonRegistering), false},
		{ready(2, v1alpha1.ReasonEnforced), true}, {ready(2, v1alpha1.ReasonInvalid), true},
	} {
		if got := isPublished(2, c.conditions); got != c.want {
			t.Errorf("case %d: got %v", i, got)
		}
	}
}
