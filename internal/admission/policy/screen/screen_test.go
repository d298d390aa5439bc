package screen_test

import (
	"fmt"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/test/screentest"
)

var (
	pods    = corev1.SchemeGroupVersion.WithResource("pods")
	widgets = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
)

// policyOn has the spec in YAML, and then a rule for each expression.
func policyOn(t *testing.T, resource schema.GroupVersionResource, spec string, expressions ...string) *v1alpha1.Policy {
	t.Helper()
	p := &v1alpha1.Policy{}
	p.Spec.MatchConstraints.ResourceRules = []v1alpha1.ResourceRule{{
		APIGroups: []string{resource.Group}, APIVersions: []string{resource.Version}, Resources: []string{resource.Resource},
		Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update},
	}}
	if err := yaml.UnmarshalStrict([]byte(spec), &p.Spec); err != nil {
		t.Fatal(err)
	}
	for _, expression := range expressions {
		p.Spec.Validations = append(p.Spec.Validations, v1alpha1.Validation{Expression: expression})
	}
	return p
}

func screened(t *testing.T, source *v1alpha1.Policy) (*policy.Policy, screentest.Matcher) {
	t.Helper()
	p := policy.Compile(source)
	if p.Screens().Validations == nil {
		t.Fatalf("not screened: %s %v", p.Screens().Obstacle, p.Errors)
	}
	return p, screentest.NewMatcher(t, p.Screens().Validations)
}

func widget(t *testing.T, spec string) screentest.Write {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := utilyaml.Unmarshal([]byte("{apiVersion: example.com/v1, kind: Widget, spec: "+spec+"}"), &object.Object); err != nil {
		t.Fatal(err)
	}
	return screentest.Write{Resource: widgets, Object: object}
}

func TestWhatPassesAndWhatGoesToUsher(t *testing.T) {
	for _, c := range []struct {
		spec, rule   string
		passes, goes []string
	}{
		{"", "object.spec.size < 5", []string{"{size: 4}", "{size: 4.5}"}, []string{"{size: 5}", "{}", "{size: four}", "{size: null}", "[]", "null"}},
		{"", "object.spec.a == 1 || object.spec.b == 1", []string{"{a: 1}", "{b: 1}"}, []string{"{}", "{a: 2}"}},
		{"", "!(object.spec.a == 1 && object.spec.b == 1)", []string{"{a: 2}", "{b: 2}"}, []string{"{}", "{a: 1}"}},
		{"", "object.spec.?a.?b.orValue(true)", []string{"{}", "{a: {b: true}}"}, []string{"{a: []}", "{a: {b: 1}}", "{a: {b: false}}"}},
		{"", "object.spec.a * 2 / object.spec.b > 0", []string{"{a: 1, b: 1}"}, []string{"{a: 1, b: 0}", "{a: 9223372036854775807, b: 1}"}},
		{"", "object.spec.l.exists(e, e.ok)", []string{"{l: [{}, {ok: true}]}"}, []string{"{l: []}", "{l: [1]}", "{l: 1}"}},
		{"", "size(object.spec.l.filter(e, e.bad)) == 0", []string{"{l: []}", "{l: [{bad: false}]}"}, []string{"{l: [{}]}", "{l: [{bad: true}]}"}},
		{"", "object.spec.l[1] == 'b'", []string{"{l: [a, b]}"}, []string{"{l: [a]}", "{l: {a: b}}"}},
		{"", "quantity(object.spec.q).isLessThan(quantity('1Gi'))", []string{"{q: 500Mi}"}, []string{"{q: 2Gi}", "{q: much}", "{q: '1e-999999999'}", "{q: 1}"}},
		{"", "oldObject.?spec.?a.orValue(0) <= object.spec.a", []string{"{a: 1}"}, []string{"{a: -1}"}},
		{"", "object.spec.ok || authorizer.path('/').check('get').allowed()", []string{"{ok: true}"}, []string{"{ok: false}"}},
		{"matchConditions: [{name: c, expression: object.spec.judged}]", "object.spec.ok",
			[]string{"{judged: false}", "{judged: true, ok: true}"}, []string{"{ok: true}", "{judged: true, ok: false}"}},
		// The loop's variables would capture what the policy's variables read, and each other.
		{"variables: [{name: limit, expression: object.spec.limit}]", "object.spec.l.all(object, object.spec.limit < variables.limit)",
			[]string{"{limit: 2, l: [{spec: {limit: 1}}]}"}, []string{"{limit: 1, l: [{spec: {limit: 1}}]}"}},
		{"variables: [{name: big, expression: 'object.spec.l.filter(x, x > 1)'}]", "variables.big.all(a, variables.big.all(b, a == b))",
			[]string{"{l: [1, 2, 2]}"}, []string{"{l: [2, 3]}", "{l: [a]}"}},
		{"variables: [{name: ok, expression: 'true'}]", "object.spec.l.all(variables, variables.ok)", []string{"{l: [{ok: true}]}"}, []string{"{l: [{ok: false}]}"}},
	} {
		t.Run(c.rule, func(t *testing.T) {
			_, m := screened(t, policyOn(t, widgets, c.spec, c.rule))
			for want, specs := range map[bool][]string{true: c.passes, false: c.goes} {
				for _, spec := range specs {
					if got := m.Passes(t, widget(t, spec)); got != want {
						t.Errorf("%s passes: %v\n%s", spec, got, m.Condition)
					}
				}
			}
		})
	}
}

func TestWhyAPolicyIsNotScreened(t *testing.T) {
	doubling := "variables:\n- {name: v0, expression: object.metadata.name}\n"
	for i := range 40 {
		doubling += fmt.Sprintf("- {name: v%d, expression: variables.v%d + variables.v%[2]d}\n", i+1, i)
	}
	const deletes = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: [pods]}]}"
	for _, c := range []struct{ spec, rule, want string }{
		{"", "object.spec.", "does not compile"},
		{"{paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: a}}", "true", "parameters"},
		{"auditAnnotations: [{key: a, valueExpression: \"'b'\"}]", "true", "audit annotations"},
		{"", "namespaceObject.metadata.name == 'a'", "validations[0]: it uses namespaceObject"},
		{"", "size(demand.podSets) == 1", "uses demand"},
		{"", "object.spec.a ? has(object.spec.?b.c) : false", "write hasValue() there"},
		{"", "authorizer.path('/').check('get').allowed() || true", "uses authorizer"},
		{"matchConditions: [{name: c, expression: has(namespaceObject.metadata)}]", "true", "match condition c"},
		{"", "request.resource.version == 'v1'", "field version of request"},
		{"", "dyn(request).size() > 0", "other than by its fields"},
		{deletes, "request.name != 'a'", "field name of request"},
		{"", "object.metadata.labels.all(k, v, v != '')", "two variables"},
		{"", "[2, 1].sort() == [1, 2]", "calls sort"},
		{"", "object.metadata.labels.map(k, k)[0] == 'a'", "order of a map's keys"},
		{"", "object.spec == oldObject.spec", "whole objects"},
		{"", "object.metadata.name.matches(object.metadata.namespace)", "pattern"},
		{doubling, "variables.v40 != ''", "too long"},
		{"", strings.Repeat("object.spec.containers.all(c, ", 7) + "c.name != ''" + strings.Repeat(")", 7), "cost"},
		{"defaults: [{path: 'spec.containers[*].workingDir', value: /}]", "true", "only its validations are screened: the default for spec.containers[*]"},
		{"defaults: [{path: 'spec.containers[0].workingDir', value: /}]", "true", "inside a list"},
		{"mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[]'}}]", "true", "it has mutations"},
	} {
		if is, why := policy.Outline(policyOn(t, pods, c.spec, c.rule)).Screens().Describe(); is || !strings.Contains(why, c.want) {
			t.Errorf("%s: got %v, %q; want %q", c.rule, is, why, c.want)
		}
	}
}

func TestADefaultPassesOnlyWhereItIsSet(t *testing.T) {
	p := policy.Compile(policyOn(t, widgets, `
matchConditions: [{name: c, expression: object.spec.judged}]
defaults: [{path: spec.a.b, value: 1}, {path: 'spec["x/y"]', expression: namespaceObject.metadata.name}]`))
	m := screentest.NewMatcher(t, p.Screens().Defaults)
	for spec, want := range map[string]bool{
		"{judged: true, a: {b: 0}, x/y: ''}": true, "{judged: true, a: {b: []}, x/y: false}": true,
		"{judged: true, a: {b: null}, x/y: z}": false, "{judged: true, a: 1, x/y: z}": false, "{judged: true, a: {b: 2}}": false,
		"{a: {b: 2}, x/y: z}": false, "{judged: false}": false,
	} {
		if got := m.Passes(t, widget(t, spec)); got != want {
			t.Errorf("%s passes: %v", spec, got)
		}
	}
}

// Each rule is met at every size, until Usher runs out of cost. No size may make the API server do so.
func TestLargeObjectsGoToUsherBeforeTheyCostTooMuch(t *testing.T) {
	repeat := func(n int, element string) string { return "[" + strings.Repeat(element+", ", n) + "]" }
	for rule, spec := range map[string]func(n int) string{
		"object.spec.l.all(a, object.spec.l.all(b, a == b))": func(n int) string { return "{l: " + repeat(n, "1") + "}" },
		"object.spec.l.all(a, a.m.all(b, a.m.all(c, b == c)))": func(n int) string {
			return "{l: " + repeat(min(n, 16), "{m: "+repeat(n, "1")+"}") + "}"
		},
		"object.spec.l.all(a, !a.contains(a + 'b'))": func(n int) string { return "{l: " + repeat(min(n, 16), strings.Repeat("a", 8*n)) + "}" },
		"object.spec.m.all(k, !object.spec.m[k].contains(k))": func(n int) string {
			return fmt.Sprintf("{m: {? %s : %s}}", strings.Repeat("k", 16*n), strings.Repeat("v", 16*n))
		},
		// Usher's cost runs out in the first alternative, though the second is true.
		"object.spec.s.contains(object.spec.s + 'b') || true": func(n int) string { return "{s: " + strings.Repeat("a", 16*n) + "}" },
	} {
		t.Run(rule, func(t *testing.T) {
			_, m := screened(t, policyOn(t, widgets, "", rule))
			for n := 1; n <= 2048; n *= 2 {
				if passed := m.Passes(t, widget(t, spec(n))); n == 1 && !passed || n == 2048 && passed {
					t.Errorf("size %d passes: %v\n%s", n, passed, m.Condition)
				}
			}
		})
	}
}

func TestScreensShareAConditionWithinItsCost(t *testing.T) {
	var entries []screen.Entry
	for i := 0; screen.CanShare(entries); i++ {
		p, _ := screened(t, policyOn(t, pods, "", fmt.Sprintf("object.spec.containers.all(a, object.spec.containers.all(b, object.spec.containers.all(c, c.name != '%d')))", i)))
		if entries = append(entries, screen.Entry{When: "true", Screen: p.Screens().Validations}); i > 100 {
			t.Fatal("any number share a condition")
		}
	}
	var screens []*screen.Screen
	for _, e := range entries[1:] {
		screens = append(screens, e.Screen)
	}
	m := screentest.NewMatcher(t, screens...)
	for containers, want := range map[int]bool{16: true, 17: false, 200: false} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, containers)}}
		if got := m.Passes(t, screentest.Write{Resource: pods, Object: pod}); got != want {
			t.Errorf("with %d screens, %d containers pass: %v", len(screens), containers, got)
		}
	}
}
