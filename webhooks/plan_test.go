package webhooks

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	webhookrules "k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/cel/environment"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/admission/view"
)

var settings = review.Settings{
	Exemptions: review.Exemptions{Namespaces: []string{"listed"}}, Kinds: rules.List(rules.Options{Features: rules.AllFeatures}),
}

var (
	testConfigurer = configurer{address: admissionregistrationv1.WebhookClientConfig{URL: new("https://127.0.0.1")}, settings: settings}
	// usualSpace has a CA as large as Usher's own.
	usualSpace = spaceFor(maxConfigurationSize, make([]byte, 600))
)

func (c configurer) both(policies *policy.Set, budgets budgetSet) registration {
	in := inputs{policies: policies, budgets: &budgets}
	return registration{mutating: c.configuration(mutatePath, in, usualSpace, nil), validating: c.configuration(validatePath, in, usualSpace, nil)}
}

func configure(policies *policy.Set) registration { return testConfigurer.both(policies, nil) }

func TestWebhooksAreSharedAndNarrow(t *testing.T) {
	var policies []*policy.Policy
	for i, spec := range []string{
		"matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}",
		"matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: ['*'], operations: [CREATE, DELETE], resources: [secrets]}]}\nfailurePolicy: Ignore",
		"matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets, services, nodes]}], namespaceSelector: {matchLabels: {a: b}}}",
		"matchConstraints: {resourceRules: [{apiGroups: [autoscaling], apiVersions: [v1], operations: [CREATE], resources: [horizontalpodautoscalers]}]}",
		"matchConstraints: {resourceRules: [{apiGroups: [autoscaling], apiVersions: [v2], operations: [CREATE], resources: [horizontalpodautoscalers]}]}",
	} {
		source := &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
		if err := yaml.UnmarshalStrict([]byte(spec+"\nvalidations: [{expression: 'true'}]"), &source.Spec); err != nil {
			t.Fatal(err)
		}
		policies = append(policies, policy.Compile(source))
	}
	desired := configure(policy.NewSet(policies...))

	describe := func(c configuration) (lines []string) {
		for _, w := range c.webhooks {
			var targets []string
			for _, r := range w.Rules {
				if slices.Contains([]string{"secrets", "services", "nodes", "horizontalpodautoscalers"}, r.Resources[0]) {
					targets = append(targets, fmt.Sprint(r.Resources, r.APIVersions, r.Operations))
				}
			}
			if len(targets) > 0 {
				lines = append(lines, fmt.Sprint(*w.FailurePolicy, " ", metav1.FormatLabelSelector(w.NamespaceSelector), " ", strings.Join(targets, ", ")))
			}
		}
		return lines
	}
	if diff := cmp.Diff([]string{
		"Fail kubernetes.io/metadata.name notin (kube-system) [secrets] [*] [CREATE], [horizontalpodautoscalers] [v1] [CREATE]",
		"Fail kubernetes.io/metadata.name notin (kube-system) [horizontalpodautoscalers] [v2] [CREATE]",
		"Fail a=b [services] [*] [CREATE]",
		"Ignore kubernetes.io/metadata.name notin (kube-system) [secrets] [*] [DELETE]",
	}, describe(desired.validating)); diff != "" {
		t.Errorf("validating (-want +got):\n%s", diff)
	}
	if got := describe(desired.mutating); got != nil {
		t.Errorf("nothing mutates, but the API server would call for %q", got)
	}
}

func pick[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

var (
	someResources = []string{
		"/secrets", "/nodes", "/namespaces", "/services", "coordination.k8s.io/leases", "example.com/widgets", "usher.dev/widgets", "authorization.k8s.io/x",
	}
	someNamespaces = []string{"", "a", "b", "kube-system", "listed"}
)

func randomRule(r *rand.Rand) v1alpha1.ResourceRule {
	group, resource, _ := strings.Cut(pick(r, someResources...), "/")
	return v1alpha1.ResourceRule{
		APIGroups: []string{pick(r, group, group, "*")}, APIVersions: []string{pick(r, "v1", "*")},
		Resources:     []string{pick(r, resource, resource, "*") + pick(r, "", "", "/status", "/*")},
		Operations:    []admissionregistrationv1.OperationType{pick(r, create, update, "DELETE", "*", "*")},
		ResourceNames: pick(r, nil, nil, nil, []string{"x"}),
		Scope:         pick[admissionregistrationv1.ScopeType](r, "", "", "", "Cluster", "Namespaced"),
	}
}

func randomPolicy(r *rand.Rand, name string) *policy.Policy {
	p := &v1alpha1.Policy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PolicySpec{
		MatchConstraints: v1alpha1.MatchConstraints{
			ResourceRules:        []v1alpha1.ResourceRule{randomRule(r), randomRule(r)},
			ExcludeResourceRules: pick(r, nil, nil, []v1alpha1.ResourceRule{randomRule(r)}),
			NamespaceSelector:    pick(r, nil, nil, &metav1.LabelSelector{MatchLabels: map[string]string{"name": "a"}}),
			ObjectSelector:       pick(r, nil, nil, &metav1.LabelSelector{MatchLabels: map[string]string{"name": "a"}}),
			MatchPolicy:          pick(r, admissionregistrationv1.Equivalent, ""),
		},
		MatchConditions: pick(r, nil, nil, []v1alpha1.MatchCondition{{Name: "c", Expression: "request.userInfo.username != 'root'"}}),
		FailurePolicy:   pick(r, admissionregistrationv1.Fail, admissionregistrationv1.Ignore),
		// With these, a policy has a violation exactly when it applies.
		Validations: []v1alpha1.Validation{{Expression: "false"}}, ExistingViolations: v1alpha1.ExistingViolationsDeny, PodTemplates: v1alpha1.PodTemplatesIgnore,
	}}
	return policy.Compile(p)
}

func randomRequest(r *rand.Rand) policy.Request {
	group, resource, _ := strings.Cut(pick(r, someResources...), "/")
	request := policy.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Resource: metav1.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, SubResource: pick(r, "", "", "status", "finalize"),
		Namespace: pick(r, someNamespaces...), Name: pick(r, "x", "y"), Operation: pick(r, admissionv1.Create, admissionv1.Update, admissionv1.Delete),
	}}
	request.UserInfo.Username = pick(r, "root", "tenant")
	object := func() map[string]any {
		name := pick(r, "a", "a", "b")
		if resource == "namespaces" {
			name = request.Namespace
		}
		return map[string]any{
			pick(r, "spec", "spec", "spec", "data"): pick(r, "1", "1", "1", "2"),
			"metadata":                              map[string]any{"labels": map[string]any{"name": name}, "finalizers": []any{pick(r, "f", "g")}},
		}
	}
	if request.Operation != admissionv1.Delete {
		request.Object = object()
	}
	if request.Operation != admissionv1.Create {
		request.OldObject = object()
	}
	return request
}

// namespacesView has every namespace, labelled with its name, and nothing else.
type namespacesView struct{ view.View }

func (namespacesView) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.(*corev1.Namespace).Labels = map[string]string{"name": key.Name}
	return nil
}

func (namespacesView) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return nil
}

// apiServerHook decides whether a webhook is called, with the API server's own matchers.
type apiServerHook struct {
	admissionregistrationv1.ValidatingWebhook
	conditions func() matchconditions.Matcher
}

var conditionCompiler = plugincel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))

func newAPIServerHook(w admissionregistrationv1.ValidatingWebhook) apiServerHook {
	var expressions []plugincel.ExpressionAccessor
	for _, c := range w.MatchConditions {
		expressions = append(expressions, &matchconditions.MatchCondition{Name: c.Name, Expression: c.Expression})
	}
	return apiServerHook{w, sync.OnceValue(func() matchconditions.Matcher {
		compiled := conditionCompiler.CompileCondition(expressions, plugincel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.NewExpressions)
		return matchconditions.NewMatcher(compiled, new(admissionregistrationv1.Fail), "webhook", "validating", w.Name)
	})}
}

func (h apiServerHook) isCalledFor(t *testing.T, r *policy.Request) bool {
	return h.isCalledIn(t, labels.Set{"name": r.Namespace, corev1.LabelMetadataName: r.Namespace}, r)
}

func (h apiServerHook) isCalledIn(t *testing.T, namespace labels.Set, r *policy.Request) bool {
	var objects [2]runtime.Object
	var objectLabels []labels.Set
	for i, object := range []map[string]any{r.Object, r.OldObject} {
		if object != nil {
			objects[i], objectLabels = &unstructured.Unstructured{Object: object}, append(objectLabels, (&unstructured.Unstructured{Object: object}).GetLabels())
		}
	}
	attributes := admission.NewAttributesRecord(objects[0], objects[1], schema.GroupVersionKind{}, r.Namespace, r.Name,
		r.GetResource(), r.SubResource, admission.Operation(r.Operation), nil, false, &user.DefaultInfo{Name: r.UserInfo.Username})
	selects := func(selector *metav1.LabelSelector) func(labels.Set) bool {
		parsed, _ := metav1.LabelSelectorAsSelector(selector)
		return func(set labels.Set) bool { return parsed.Matches(set) }
	}
	inNamespace := r.Namespace == "" && r.Resource.Resource != "namespaces" || selects(h.NamespaceSelector)(namespace)
	if !inNamespace || !slices.ContainsFunc(objectLabels, selects(h.ObjectSelector)) ||
		!slices.ContainsFunc(h.Rules, func(rule admissionregistrationv1.RuleWithOperations) bool {
			return (&webhookrules.Matcher{Rule: rule, Attr: attributes}).Matches()
		}) {
		return false
	}
	result := h.conditions().Match(t.Context(), &admission.VersionedAttributes{
		Attributes: attributes, VersionedObject: admission.NewLazyObject(objects[0]), VersionedOldObject: admission.NewLazyObject(objects[1]),
	}, nil, authorizerfactory.NewAlwaysDenyAuthorizer())
	if result.Error != nil {
		t.Fatalf("webhook %s: %v", h.Name, result.Error)
	}
	return result.Matches
}

// The API server must call Usher when a policy applies and at no other time, and may refuse a
// request while Usher is down only when a policy that blocks applies. This also holds the CEL
// forms of the settings.Exemptions to the Go ones.
func TestTheAPIServerCallsExactlyWhenAPolicyApplies(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	seen := map[[2]bool]int{}
	for round := range 60 {
		policies := policy.NewSet(randomPolicy(r, "a"), randomPolicy(r, "b"), randomPolicy(r, "c"), randomPolicy(r, "d"))
		reviewer := &review.Reviewer{Settings: settings, View: namespacesView{}, Policies: func() *policy.Set { return policies }}
		var hooks []apiServerHook
		for _, w := range configure(policies).validating.webhooks {
			hooks = append(hooks, newAPIServerHook(w))
		}
		for range 150 {
			request := randomRequest(r)
			var want, got [2]bool // Whether there is a call, and whether one blocks.
			for _, violation := range reviewer.Validate(t.Context(), request).Violations {
				want = [2]bool{true, want[1] || policies.Get(violation.Policy).Blocks()}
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
	if len(seen) != 3 || min(seen[[2]bool{}], seen[[2]bool{true, false}], seen[[2]bool{true, true}]) < 200 {
		t.Errorf("the cases are lopsided: %v", seen)
	}
}

func TestAConfigurationThatChangesBackGetsANewProbe(t *testing.T) {
	with, without := configure(policy.NewSet(randomPolicy(rand.New(rand.NewPCG(1, 1)), "a"))).validating, configure(policy.NewSet()).validating
	var stored metav1.ObjectMeta
	first := with.stamp(&stored)
	if again := with.stamp(&stored); again != first {
		t.Errorf("with no change, the token went from %s to %s", first, again)
	}
	if between, last := without.stamp(&stored), with.stamp(&stored); between == first || last == first {
		t.Errorf("the tokens were %s, %s and %s", first, between, last)
	}
}
