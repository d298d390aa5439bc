package webhooks

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestWebhooksFollowTheGovernedKinds(t *testing.T) {
	widgets := schema.GroupResource{Group: "example.com", Resource: "widgets"}
	validate := func(context.Context, *review.Review) error { return nil }
	mutate := func(_ context.Context, _ *review.Review, object map[string]any) (map[string]any, error) {
		return object, nil
	}
	budgets := budgetSet{"a": {Spec: v1alpha1.BudgetSpec{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}}}}
	everywhere := func(rule string) []string {
		return []string{rule + " in kubernetes.io/metadata.name notin (kube-system)", rule + " in kubernetes.io/metadata.name in (kube-system)"}
	}
	for name, tc := range map[string]struct {
		kind review.Kind
		want []string
	}{
		"nothing to do": {review.Kind{Resource: widgets}, nil},
		"rules":         {review.Kind{Resource: widgets, Validate: validate}, everywhere("validating Fail [CREATE UPDATE] [widgets]")},
		"defaults":      {review.Kind{Resource: widgets, Mutate: mutate}, everywhere("mutating Fail [CREATE UPDATE] [widgets]")},
		"a warning on a subresource": {
			review.Kind{Resource: widgets, Validate: validate, Validating: []review.Match{{Subresource: "scale", Optional: true}}},
			everywhere("validating Ignore [CREATE UPDATE] [widgets/scale]"),
		},
		"a charge": {
			review.Kind{Resource: widgets, Charge: validate, Validating: []review.Match{{PerBudget: func(*v1alpha1.Budget) string { return "" }}}},
			[]string{"validating Fail [CREATE UPDATE] [widgets] in team=a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			desired := configurer{address: testConfigurer.address, settings: review.Settings{Kinds: []review.Kind{tc.kind}}}.both(policy.NewSet(), budgets)
			var got []string
			for phase, configured := range map[string]configuration{"mutating": desired.mutating, "validating": desired.validating} {
				for _, w := range configured.webhooks {
					for _, rule := range w.Rules {
						got = append(got, fmt.Sprintf("%s %s %v %v in %s", phase, *w.FailurePolicy, rule.Operations, rule.Resources, metav1.FormatLabelSelector(w.NamespaceSelector)))
					}
				}
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func budgetsOf(t *testing.T, specs ...string) budgetSet {
	budgets := budgetSet{}
	for i, spec := range specs {
		budgets[fmt.Sprint(i)] = fixture.Typed[v1alpha1.Budget](t, "spec: {"+spec+"}")
	}
	return budgets
}

func configureBudgets(t *testing.T, specs ...string) registration {
	return testConfigurer.both(policy.NewSet(), budgetsOf(t, specs...))
}

func TestWhichPodsReachUsherForABudget(t *testing.T) {
	pod := func(metadata string, spec ...string) string {
		return "{apiVersion: v1, kind: Pod, metadata: " + fixture.Mapping("name: p", metadata) + ", spec: " + fixture.Mapping(spec...) + "}"
	}
	asking := func(name string) string {
		return "containers: [{name: a}, {resources: {requests: {" + name + ": '1'}}}]"
	}
	const (
		gpus, cpus = "limits: {nvidia.com/gpu: 1}", "limits: {cpu: 1}"
		class      = "limits: {gpuclass.usher.dev/h100: 1}"
		queued     = "schedulingGates: [{name: queue}]"
		ownGate    = "schedulingGates: [{name: usher.dev/reservation}]"
	)
	gpu, cpu := asking("nvidia.com/gpu"), asking("cpu")
	configured := map[string][]apiServerHook{}
	for name, tc := range map[string]struct{ budget, old, pod, subresource, want string }{
		"one that asks":                {budget: gpus, pod: pod("", gpu), want: "Fail"},
		"under Warn":                   {budget: gpus + ", validationActions: [Warn]", pod: pod("", gpu), want: "Ignore"},
		"in an init container":         {budget: gpus, pod: pod("", cpu, "initContainers: [{resources: {requests: {nvidia.com/gpu: '1'}}}]"), want: "Fail"},
		"for the whole pod":            {budget: cpus, pod: pod("", gpu, "resources: {requests: {cpu: '1'}}"), want: "Fail"},
		"as overhead":                  {budget: cpus, pod: pod("", gpu, "overhead: {cpu: '1'}"), want: "Fail"},
		"by a claim":                   {budget: gpus, pod: pod("", cpu, "resourceClaims: [{name: c}]"), want: "Fail"},
		"by the name of a DeviceClass": {budget: gpus, pod: pod("", asking("deviceclass.resource.kubernetes.io/gpu")), want: "Fail"},
		"any device, for a class":      {budget: class, pod: pod("", asking("amd.com/gpu")), want: "Fail"},
		"any pod, for a count":         {budget: "limits: {pods: 1}", pod: pod(""), want: "Fail"},
		"a resize":                     {budget: cpus, old: pod("", gpu), pod: pod("", cpu), subresource: "resize", want: "Fail"},
		"a lifted gate":                {budget: gpus, old: pod("", gpu, queued), pod: pod("", gpu, ownGate), want: "Fail"},
		"a move to a request":          {budget: gpus, old: pod("", gpu), pod: pod("annotations: {autoscaling.x-k8s.io/consume-provisioning-request: r}", gpu), want: "Fail"},

		"not one that asks for nothing limited": {budget: gpus, pod: pod("", cpu)},
		"nor for another device":                {budget: gpus, pod: pod("", asking("amd.com/gpu"))},
		"nor for no device, under a class":      {budget: class, pod: pod("", cpu)},
		"nor a claim, with no limit on devices": {budget: cpus, pod: pod("", gpu, "resourceClaims: [{name: c}]")},
		"nor any, with a limit on proxies":      {budget: "limits: {usher.dev/proxies: 1}", pod: pod("", gpu)},
		"nor a queued one":                      {budget: gpus, pod: pod("", gpu, queued)},
		"nor a new label":                       {budget: gpus, old: pod("", gpu), pod: pod("labels: {a: b}", gpu)},
		"nor the lifting of Usher's gate":       {budget: gpus, old: pod("", gpu, ownGate), pod: pod("", gpu)},
		"nor an exempt one":                     {budget: gpus, pod: pod("namespace: listed", gpu)},
	} {
		if configured[tc.budget] == nil {
			for _, w := range configureBudgets(t, tc.budget).validating.webhooks {
				configured[tc.budget] = append(configured[tc.budget], newAPIServerHook(w))
			}
		}
		request, got := fixture.Request(t, tc.pod, tc.old), ""
		request.SubResource = tc.subresource
		for _, hook := range configured[tc.budget] {
			if hook.isCalledFor(t, &request) {
				got += string(*hook.FailurePolicy)
			}
		}
		if got != tc.want {
			t.Errorf("%s: the webhooks that are called have the failure policies %q, want %q", name, got, tc.want)
		}
	}
}

func TestTheBudgetsOfTeamsShareTheirWebhooks(t *testing.T) {
	var specs []string
	for i := range 200 {
		specs = append(specs, fmt.Sprintf("namespaceSelector: {matchLabels: {team: t%d}}, limits: {nvidia.com/gpu: %[1]d}", i))
	}
	one, all := configureBudgets(t, specs[0]).validating.webhooks, configureBudgets(t, specs...).validating.webhooks
	if len(all) != len(one) {
		t.Fatalf("200 budgets have %d webhooks, and one has %d", len(all), len(one))
	}
	if widened := configureBudgets(t, specs[0]).validating.widened; len(widened) > 0 {
		t.Errorf("a budget's webhooks match more than it does: %v", widened)
	}
	teams := 0
	for _, w := range all {
		for _, in := range w.NamespaceSelector.MatchExpressions {
			if in.Key == "team" {
				teams += len(in.Values)
			}
		}
	}
	if teams != 2*200 {
		t.Errorf("the two webhooks of the budgets select %d teams together", teams)
	}
}
