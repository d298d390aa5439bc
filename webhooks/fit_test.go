package webhooks

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubernetes/pkg/apis/admissionregistration"
	admissionregistrationconversion "k8s.io/kubernetes/pkg/apis/admissionregistration/v1"
	"k8s.io/kubernetes/pkg/apis/admissionregistration/validation"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/test/fixture"
)

// strictestCall is the failure policy of the strictest webhook that the API server calls, or "".
func strictestCall(t *testing.T, c configuration, namespace labels.Set, request *policy.Request) (strictest string) {
	for _, w := range c.webhooks {
		if strictest != "Fail" && newAPIServerHook(w).isCalledIn(t, namespace, request) {
			strictest = string(*w.FailurePolicy)
		}
	}
	return strictest
}

// numbered replaces # in a text with each number below count.
func numbered(count int, text string) (texts []string) {
	for i := range count {
		texts = append(texts, strings.ReplaceAll(text, "#", fmt.Sprint(i)))
	}
	return texts
}

func policiesOf(t *testing.T, specs ...string) *policy.Set {
	var policies []*policy.Policy
	for i, spec := range specs {
		policies = append(policies, policy.Outline(fixture.Typed[v1alpha1.Policy](t,
			fmt.Sprintf("{metadata: {name: p%d}, spec: {podTemplates: Ignore, validations: [{expression: 'false'}], %s}}", i, spec))))
	}
	return policy.NewSet(policies...)
}

func matching(group, resource, more string) string {
	return fmt.Sprintf("matchConstraints: {resourceRules: [{apiGroups: [%s], apiVersions: [v1], operations: [CREATE], resources: [%s]}], %s}", group, resource, more)
}

func TestManyPoliciesAndBudgetsFit(t *testing.T) {
	if testing.Short() {
		t.Skip("it works up to the limits, which takes seconds")
	}
	const gpus = ", limits: {nvidia.com/gpu: 1}"
	pod := fixture.Request(t, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{resources: {requests: {nvidia.com/gpu: '1'}}}]}}", "")
	onPods := func(more string) string { return matching(`""`, "pods", more) }
	longCondition := `, matchConditions: [{name: c, expression: "request.userInfo.username != '#` + strings.Repeat("x", 3500) + `'"}]`
	for name, tc := range map[string]struct {
		budgets, policies []string
		// selected has a pod refused while Usher is down, and spared has not.
		selected, spared labels.Set
		want             widening
	}{
		"budgets by two labels": {
			budgets:  numbered(500, "namespaceSelector: {matchLabels: {team: t#, env: prod}}"+gpus),
			selected: labels.Set{"team": "t499", "env": "prod"}, spared: labels.Set{"team": "t499"},
		},
		"policies of teams": {
			policies: numbered(500, onPods("namespaceSelector: {matchExpressions: [{key: team, operator: In, values: [t#, u#]}]}")),
			selected: labels.Set{"team": "u499"}, spared: labels.Set{"team": "v"},
		},
		"over 128 webhooks": {
			budgets:  numbered(70, "namespaceSelector: {matchLabels: {t#: 'yes'}}"+gpus),
			selected: labels.Set{"t69": "yes"}, spared: labels.Set{"t69": "no"},
		},
		"a label for each budget": {
			budgets:  numbered(150, "namespaceSelector: {matchLabels: {t#: 'yes'}}"+gpus),
			selected: labels.Set{"t149": "yes"}, spared: labels.Set{"t149": "no"}, want: optionalUnselected,
		},
		"two values of its own for each": {
			budgets:  numbered(350, "namespaceSelector: {matchLabels: {team: t#, site: s#}}"+gpus),
			selected: labels.Set{"team": "t349", "site": "s349"}, spared: labels.Set{"team": "other", "site": "other"}, want: selectedByOneLabel,
		},
		"too many labels": {
			budgets:  numbered(350, "namespaceSelector: {matchLabels: {t#: 'yes'}}"+gpus),
			selected: labels.Set{"t349": "yes"}, want: unselected,
		},
		"long conditions of teams": {
			policies: numbered(300, onPods("namespaceSelector: {matchLabels: {team: t#}}")+longCondition),
			selected: labels.Set{"team": "t299"}, spared: labels.Set{"team": "other"}, want: withoutLongConditions,
		},
		"a condition for each team": {
			policies: numbered(400, onPods("namespaceSelector: {matchLabels: {team: t#}}")+`, matchConditions: [{name: c, expression: "request.userInfo.username != '#'"}]`),
			selected: labels.Set{"team": "t399"}, spared: labels.Set{"team": "other"}, want: selectedUnconditional,
		},
		"other resources for each team": {
			policies: numbered(450, matching(`""`, "pods, r#", "namespaceSelector: {matchLabels: {team: t#}}")),
			selected: labels.Set{"team": "t449"}, spared: labels.Set{"team": "other"}, want: selectedPooled,
		},
	} {
		t.Run(name, func(t *testing.T) {
			budgets := budgetsOf(t, tc.budgets...)
			c := testConfigurer.configuration(validatePath, inputs{policies: policiesOf(t, tc.policies...), budgets: &budgets}, usualSpace, nil)
			if used := usualSpace.usedBy(c); used > maxConfigurationSize {
				t.Errorf("%d webhooks take %d bytes", len(c.webhooks), used)
			}
			if got := slices.Max(append(slices.Collect(maps.Values(c.widened)), 0)); got != tc.want {
				t.Errorf("the greatest widening is %d, want %d", got, tc.want)
			}
			if tc.want > 0 && len(c.widened) != len(tc.budgets)+len(tc.policies) {
				t.Errorf("only %d are told", len(c.widened))
			}
			if got := strictestCall(t, c, tc.selected, &pod); got != "Fail" {
				t.Errorf("a selected pod has the call %q", got)
			}
			if tc.spared != nil && strictestCall(t, c, tc.spared, &pod) == "Fail" {
				t.Error("an outage would refuse a pod that nothing selects")
			}
		})
	}
}

func TestConditionsThatOutgrowAWebhookGetAnother(t *testing.T) {
	c := configure(policiesOf(t, numbered(30, matching(`""`, "pods", "")+
		`, matchConditions: [{name: c, expression: "request.userInfo.username in ['u#', '`+strings.Repeat("x", 3500)+`']"}]`)...)).validating
	pod := fixture.Request(t, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {}}", "")
	for user, want := range map[string]string{"u0": "Fail", "u29": "Fail", "other": ""} {
		if pod.UserInfo.Username = user; strictestCall(t, c, nil, &pod) != want || len(c.widened) > 0 {
			t.Errorf("%s has the call %q, want %q; widened are %v", user, strictestCall(t, c, nil, &pod), want, c.widened)
		}
	}
	wantValid(t, c)
}

// wantValid asks the API server's own validation.
func wantValid(t *testing.T, c configuration) {
	t.Helper()
	stored, withLease := emptyConfiguration(validatePath), testConfigurer
	stored.SetName("usher")
	withLease.lease.Namespace = "usher-system"
	withLease.fill(stored, c, paths{}.staged(), nil)
	var internal admissionregistration.ValidatingWebhookConfiguration
	if err := admissionregistrationconversion.Convert_v1_ValidatingWebhookConfiguration_To_admissionregistration_ValidatingWebhookConfiguration(
		stored.Object.(*admissionregistrationv1.ValidatingWebhookConfiguration), &internal, nil); err != nil {
		t.Fatal(err)
	}
	if errs := validation.ValidateValidatingWebhookConfiguration(&internal); len(errs) > 0 {
		t.Errorf("%.2000v", errs)
	}
}

// However little room there is, no call is lost, none blocks less, and an exempt request stays exempt.
func TestNoFallBackLosesACall(t *testing.T) {
	r, steps := rand.New(rand.NewPCG(3, 4)), []widening{}
	for step := optionalUnselected; int(step) < len(fallbacks); step++ {
		steps = append(steps, step)
		for round := range 3 {
			policies := policy.NewSet(randomPolicy(r, "a"), randomPolicy(r, "b"), randomPolicy(r, "c"), randomPolicy(r, "d"))
			reviewer := &review.Reviewer{Settings: settings, View: namespacesView{}, Policies: func() *policy.Set { return policies }}
			needs, _ := widen(validatingNeeds(settings.Kinds, inputs{policies: policies, budgets: &budgetSet{}}), steps)
			planned, _ := plan(needs)
			c := configuration{webhooks: testConfigurer.webhooksOf(validatePath, planned)}
			if round == 0 {
				wantValid(t, c)
			}
			var hooks []apiServerHook
			for _, w := range c.webhooks {
				hooks = append(hooks, newAPIServerHook(w))
			}
			for range 100 {
				request := randomRequest(r)
				called := slices.DeleteFunc(slices.Clone(hooks), func(h apiServerHook) bool { return !h.isCalledFor(t, &request) })
				blocks := slices.ContainsFunc(called, func(h apiServerHook) bool { return *h.FailurePolicy == admissionregistrationv1.Fail })
				for _, violation := range reviewer.Validate(t.Context(), request).Violations {
					if len(called) == 0 || policies.Get(violation.Policy).Blocks() && !blocks {
						t.Fatalf("step %d loses the call of %s for %+v", step, violation.Policy, request)
					}
				}
				if len(called) > 0 && settings.Exemptions.Cover(&request) {
					t.Fatalf("step %d calls for the exempt %+v", step, request)
				}
			}
		}
	}
}

func TestMergedSelectorsSelectTheSame(t *testing.T) {
	r, merges := rand.New(rand.NewPCG(5, 6)), 0
	selectsAny := func(needs []*need, set labels.Set) bool {
		return slices.ContainsFunc(needs, func(n *need) bool {
			parsed, _ := metav1.LabelSelectorAsSelector(n.namespaces)
			return parsed.Matches(set)
		})
	}
	for range 300 {
		needs := make([]need, 5)
		var before []*need
		for i := range needs {
			needs[i] = need{shares: true, namespaces: &metav1.LabelSelector{MatchLabels: map[string]string{"a": pick(r, "1", "2", "3")}}}
			for range r.IntN(3) {
				needs[i].namespaces.MatchExpressions = append(needs[i].namespaces.MatchExpressions, requirement{
					Key: pick(r, "a", "b", "b"), Operator: pick[metav1.LabelSelectorOperator](r, "In", "In", "NotIn"), Values: []string{pick(r, "1", "2"), pick(r, "1", "3")},
				})
			}
			before = append(before, &need{namespaces: needs[i].namespaces.DeepCopy()})
		}
		merged := mergeNeeds(needs)
		merges += len(needs) - len(merged)
		for i := range 16 {
			if set := (labels.Set{"a": fmt.Sprint(i / 4), "b": fmt.Sprint(i % 4)}); selectsAny(before, set) != selectsAny(merged, set) {
				t.Fatalf("merging changes the answer for %v", set)
			}
		}
		for i := range needs {
			if diff := cmp.Diff(before[i].namespaces, needs[i].namespaces); diff != "" {
				t.Fatalf("a policy's own selector was edited:\n%s", diff)
			}
		}
	}
	if merges < 200 {
		t.Errorf("only %d were merged", merges)
	}
}

func TestNoWebhookSelectsTheBuiltInKindsOfKubeSystem(t *testing.T) {
	both := testConfigurer.both(policiesOf(t,
		matching(`"", example.com`, "pods, widgets", ""),
		matching("apps", "deployments", "namespaceSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}"),
	), budgetsOf(t, "limits: {cpu: 1}"))
	for _, w := range slices.Concat(both.validating.webhooks, both.mutating.webhooks) {
		parsed, _ := metav1.LabelSelectorAsSelector(w.NamespaceSelector)
		for _, rule := range w.Rules {
			if parsed.Matches(labels.Set{corev1.LabelMetadataName: "kube-system"}) && slices.Contains(kinds.BuiltInGroups, rule.APIGroups[0]) {
				t.Errorf("%s has %v in kube-system", w.Name, rule.Resources)
			}
		}
	}
	wantValid(t, both.validating)
}
