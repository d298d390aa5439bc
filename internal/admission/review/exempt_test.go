package review_test

import (
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

// requireReach checks that a policy's default and its rule reach a request just if want is set, and that
// condition, by which the API server decides whether to call Usher, says the same.
func requireReach(t *testing.T, exemptions review.Exemptions, condition string, request policy.Request, want bool) {
	t.Helper()
	reviewer := newReviewer(t, []string{`{existingViolations: Deny, defaults: [{path: marked, value: true}], validations: [{expression: "false"}]}`})
	reviewer.Exemptions = exemptions
	if mutated, _ := reviewer.Mutate(t.Context(), request); (mutated["marked"] != nil) != want {
		t.Errorf("mutation gives %v", mutated)
	}
	if verdict := reviewer.Validate(t.Context(), request); verdict.Denied() != want {
		t.Errorf("validation gives %q", fixture.Lines(verdict))
	}

	env, err := cel.NewEnv(cel.OptionalTypes(), library.Authz(), cel.Variable("authorizer", library.AuthorizerType),
		cel.Variable("request", cel.DynType), cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType))
	if err != nil {
		t.Fatal(err)
	}
	checked, issues := env.Compile(condition)
	if issues.Err() != nil {
		t.Fatal(issues.Err())
	}
	program, err := env.Program(checked)
	if err != nil {
		t.Fatal(err)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&request.AdmissionRequest)
	if err != nil {
		t.Fatal(err)
	}
	if got, _, err := program.Eval(map[string]any{"request": fields, "object": request.Object, "oldObject": request.OldObject}); err != nil || got.Value() != want {
		t.Errorf("the match condition gives %v and %v", got, err)
	}
}

func TestExemptions(t *testing.T) {
	exemptions := review.Exemptions{Namespaces: []string{"ops"}}
	// Each key is a group, resource, subresource and namespace.
	for key, reached := range map[string]bool{
		",pods,,team":                     true,
		",pods,status,team":               true,
		",namespaces,,":                   true,
		"usher.dev,budgets,,":             true,
		"example.com,widgets,,ops":        true,
		"example.com,nodes,,":             true,
		"example.com,widgets,status,team": true,
		"usher.dev,proxies,,kube-system":  true,

		",pods,,kube-system":               false,
		"apps,deployments,,ops":            false,
		",nodes,,":                         false,
		",nodes,status,":                   false,
		",namespaces,finalize,":            false,
		"coordination.k8s.io,leases,,team": false,
		"usher.dev,policies,,":             false,
		"usher.dev,policyexceptions,,":     false,
		"usher.dev,budgets,status,":        false,

		"authorization.k8s.io,subjectaccessreviews,,":                    false,
		"admissionregistration.k8s.io,validatingwebhookconfigurations,,": false,
	} {
		t.Run(key, func(t *testing.T) {
			parts, request := strings.Split(key, ","), fixture.Request(t, namedWidget, "")
			request.Resource = metav1.GroupVersionResource{Group: parts[0], Version: "v1", Resource: parts[1]}
			request.SubResource, request.Namespace = parts[2], parts[3]
			requireReach(t, exemptions, exemptions.Condition(), request, reached)
		})
	}
}

func TestOnlyUshersOwnReportsAreExempt(t *testing.T) {
	// Each key is a group, resource and name.
	for key, reached := range map[string]bool{
		"openreports.io,reports,usher": false, "openreports.io,clusterreports,usher": false, "openreports.io,reports,trivy": true, "example.com,reports,usher": true,
	} {
		t.Run(key, func(t *testing.T) {
			parts, request := strings.Split(key, ","), fixture.Request(t, namedWidget, "")
			request.Resource, request.Name = metav1.GroupVersionResource{Group: parts[0], Version: "v1alpha1", Resource: parts[1]}, parts[2]
			requireReach(t, review.Exemptions{}, review.Exemptions{}.Condition(), request, reached)
		})
	}
}

func TestBookkeepingIsBeyondEveryPolicy(t *testing.T) {
	old := fixture.Widget("metadata: {name: w, labels: {a: b}, finalizers: [f]}, spec: {a: 1}")
	for name, tc := range map[string]struct {
		from, to string
		reached  bool
	}{
		"no change":           {"", "", false},
		"a finalizer removed": {", finalizers: [f]", "", false},
		"an owner added":      {"name: w", "name: w, ownerReferences: [{uid: u}], resourceVersion: '2'", false},
		"a label changed":     {"{a: b}", "{a: c}", true},
		"an annotation added": {"name: w", "name: w, annotations: {a: b}", true},
		"a field changed":     {"{a: 1}", "{a: 2}", true},
		"a field added":       {"spec:", "status: {}, spec:", true},
		"a field removed":     {", spec: {a: 1}", "", true},
	} {
		t.Run(name, func(t *testing.T) {
			requireReach(t, review.Exemptions{}, review.NotBookkeeping, fixture.Request(t, strings.Replace(old, tc.from, tc.to, 1), old), tc.reached)
		})
	}
}
