// Package screentest puts a request to a policy's screen, by the API server's own matcher, and to the policy itself.
package screentest

import (
	"encoding/json"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/admission"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/policy/screen"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/test/fixture"
)

// Write is a request to create an object, or with Old to update it, or with only Old to delete it.
type Write struct {
	Resource    schema.GroupVersionResource
	Object, Old runtime.Object
	Groups      []string
}

const namespace, name, username = "team", "a", "ada"

func (w Write) operation() admissionv1.Operation {
	switch {
	case w.Old == nil:
		return admissionv1.Create
	case w.Object == nil:
		return admissionv1.Delete
	}
	return admissionv1.Update
}

// attributes are the write as the API server has it.
func (w Write) attributes() *admission.VersionedAttributes {
	return &admission.VersionedAttributes{
		Attributes: admission.NewAttributesRecord(w.Object, w.Old, schema.GroupVersionKind{}, namespace, name, w.Resource, "",
			admission.Operation(w.operation()), nil, false, &user.DefaultInfo{Name: username, Groups: w.Groups}),
		VersionedObject: admission.NewLazyObject(w.Object), VersionedOldObject: admission.NewLazyObject(w.Old),
	}
}

// Request is the write as Usher gets it.
func (w Write) Request(t testing.TB) policy.Request {
	t.Helper()
	decoded := func(object runtime.Object) (fields map[string]any) {
		encoded, err := json.Marshal(object)
		if err == nil {
			err = utiljson.Unmarshal(encoded, &fields)
		}
		if err != nil {
			t.Fatal(err)
		}
		return fields
	}
	return policy.Request{Object: decoded(w.Object), OldObject: decoded(w.Old), AdmissionRequest: admissionv1.AdmissionRequest{
		Resource: metav1.GroupVersionResource(w.Resource), Operation: w.operation(), Namespace: namespace, Name: name, DryRun: new(false),
		UserInfo: authenticationv1.UserInfo{Username: username, Groups: w.Groups},
	}}
}

// Matcher is a webhook with one match condition.
type Matcher struct {
	compiled  plugincel.ConditionEvaluator
	matcher   matchconditions.Matcher
	cluster   view.View
	Condition string
}

var compiler = plugincel.NewConditionCompiler(environment.MustBaseEnvSet(screen.OldestKubernetes))

// NewMatcher compiles the condition of some screens as an API server does.
func NewMatcher(t testing.TB, screens ...*screen.Screen) Matcher {
	t.Helper()
	var entries []screen.Entry
	for _, s := range screens {
		entries = append(entries, screen.Entry{When: "true", Screen: s})
	}
	condition := screen.Condition(entries)
	compiled := compiler.CompileCondition([]plugincel.ExpressionAccessor{&matchconditions.MatchCondition{Name: "c", Expression: condition}},
		plugincel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.NewExpressions)
	if errs := compiled.CompilationErrors(); len(errs) > 0 {
		t.Fatalf("%v\n%s", errs, condition)
	}
	return Matcher{compiled, matchconditions.NewMatcher(compiled, new(admissionregistrationv1.Fail), "webhook", "validating", "usher"), fixture.NewView(t), condition}
}

// Passes reports whether the API server would not call the webhook. It fails the test if the condition fails.
func (m Matcher) Passes(t testing.TB, w Write) bool {
	t.Helper()
	result := m.matcher.Match(t.Context(), w.attributes(), nil, nil)
	if result.Error != nil {
		t.Fatalf("the API server refuses the request: %v\nobject: %v\nold: %v", result.Error, w.Object, w.Old)
	}
	return !result.Matches
}

// Cost is what the API server counts for the condition.
func (m Matcher) Cost(t testing.TB, w Write) int {
	t.Helper()
	const budget = celconfig.RuntimeCELCostBudgetMatchConditions
	attributes := w.attributes()
	request := plugincel.CreateAdmissionRequest(attributes, metav1.GroupVersionResource(w.Resource), metav1.GroupVersionKind{})
	_, left, err := m.compiled.ForInput(t.Context(), attributes, request, plugincel.OptionalVariableBindings{}, nil, budget)
	if err != nil {
		t.Fatal(err)
	}
	return int(budget - left)
}

// Judge reports whether a policy's validations find nothing in a write, and whether their screen passes it. It fails the
// test if only the second holds.
func (m Matcher) Judge(t testing.TB, p *policy.Policy, w Write) (admitted, passed bool) {
	t.Helper()
	r := w.Request(t)
	findings := p.Validate(t.Context(), policy.NewInput(r, m.cluster, nil)).Findings
	admitted, passed = len(findings) == 0, m.Passes(t, w)
	if passed && !admitted {
		t.Fatalf("the screen passes what Usher does not: %+v\npolicy: %+v\nscreen: %s\nobject: %v\nold: %v", findings, p.Spec, m.Condition, r.Object, r.OldObject)
	}
	return admitted, passed
}
