package policy_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/test/fixture"
)

const (
	aPod       = "{apiVersion: v1, kind: Pod, metadata: {name: p, labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}"
	aNamespace = "{apiVersion: v1, kind: Namespace, metadata: {name: new, labels: {tier: tin}}}"
	aClass     = "{apiVersion: usher.dev/v1alpha1, kind: GPUClass, metadata: {name: c}}"
	aRequest   = "{apiVersion: autoscaling.x-k8s.io/v1, kind: ProvisioningRequest, metadata: {name: r}}"
)

// input prepares a request in which nothing demands anything.
func input(request policy.Request, cluster view.View) *policy.Input {
	return policy.NewInput(request, cluster, func(context.Context, *policy.Request) (pod.Demand, error) { return pod.Demand{}, nil })
}

// rule is a resource rule on every group.
func rule(versions, operations, resources, more string) string {
	return fixture.Mapping(fmt.Sprintf(`apiGroups: ["*"], apiVersions: [%s], operations: [%s], resources: [%s]`, versions, operations, resources), more)
}

func resourceRules(rules string) string { return "resourceRules: [" + rules + "]" }

func TestMatches(t *testing.T) {
	const every = `"*"`
	pods, betaRequests := resourceRules(rule("v1", "CREATE", "pods", "")), resourceRules(rule("v1beta1", "CREATE", "provisioningrequests", ""))
	anything := func(more string) string { return resourceRules(rule(every, every, every, more)) }
	excluding := func(versions, resources string) string {
		return "excludeResourceRules: [" + rule(versions, every, resources, "") + "]"
	}
	const gold, tin = "namespaceSelector: {matchLabels: {tier: gold}}", "namespaceSelector: {matchLabels: {tier: tin}}"
	unknownNamespace := map[string]error{"Namespace": fixture.ErrUnknown}

	for name, tc := range map[string]struct {
		constraints, object, old, subresource string
		// requested is the version that the client used, if the API server has converted the object.
		requested string
		failing   map[string]error
		want      bool
		wantErr   error
	}{
		"a resource":               {constraints: pods, object: aPod, want: true},
		"another":                  {constraints: pods, object: aClass},
		"another operation":        {constraints: pods, old: aPod},
		"another group":            {constraints: "resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [pods]}]", object: aPod},
		"a star is no subresource": {constraints: anything(""), object: aPod, subresource: "status"},
		"a subresource":            {constraints: resourceRules(rule("v1", "CREATE", `"*/status"`, "")), object: aPod, subresource: "status", want: true},
		"any subresource, or none": {constraints: resourceRules(rule("v1", "CREATE", "pods/*", "")), object: aPod, want: true},
		"a name":                   {constraints: anything("resourceNames: [o, p]"), object: aPod, want: true},
		"another name":             {constraints: anything("resourceNames: [o]"), object: aPod},
		"namespaced":               {constraints: anything("scope: Namespaced"), object: aPod, want: true},
		"not namespaced":           {constraints: anything("scope: Namespaced"), object: aClass},
		"not cluster-scoped":       {constraints: anything("scope: Cluster"), object: aPod},
		"a Namespace is":           {constraints: anything("scope: Cluster"), object: aNamespace, want: true},

		"an equivalent version":         {constraints: betaRequests, object: aRequest, want: true},
		"a version that is not served":  {constraints: resourceRules(rule("v9", "CREATE", "pods", "")), object: aPod},
		"one that may be":               {constraints: betaRequests, object: aRequest, failing: map[string]error{fixture.Conversion: fixture.ErrUnknown}, wantErr: fixture.ErrUnknown},
		"not with Exact":                {constraints: "matchPolicy: Exact, " + betaRequests, object: aRequest},
		"unless the client used it":     {constraints: "matchPolicy: Exact, " + betaRequests, object: aRequest, requested: "v1beta1", want: true},
		"an exclusion":                  {constraints: excluding("v1", "pods"), object: aPod},
		"of something else":             {constraints: excluding("v1", "secrets"), object: aPod, want: true},
		"holds for every version":       {constraints: excluding("v1beta1", "provisioningrequests"), object: aRequest},
		"or with Exact for its own one": {constraints: "matchPolicy: Exact, " + excluding("v1beta1", "provisioningrequests"), object: aRequest, want: true},

		"an object's labels":     {constraints: "objectSelector: {matchLabels: {app: web}}", object: aPod, want: true},
		"other labels":           {constraints: "objectSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}", object: aPod},
		"the old object's":       {constraints: "objectSelector: {matchLabels: {app: web}}", old: aPod, object: "{apiVersion: v1, kind: Pod}", want: true},
		"a bad selector has all": {constraints: "objectSelector: {matchExpressions: [{key: app, operator: Near}]}", object: aPod, want: true},

		"a namespace's labels":               {constraints: gold, object: aPod, want: true},
		"another namespace's":                {constraints: tin, object: aPod},
		"a Namespace has its own":            {constraints: tin, object: aNamespace, want: true},
		"and no others":                      {constraints: gold, object: aNamespace},
		"also when it is deleted":            {constraints: tin, old: aNamespace, want: true},
		"they exempt nothing cluster-scoped": {constraints: tin, object: aClass, want: true},
		"an unreadable namespace":            {constraints: gold, object: aPod, failing: map[string]error{"Namespace": fixture.ErrAway}, wantErr: fixture.ErrAway},
		"an unknown one":                     {constraints: gold, object: aPod, failing: unknownNamespace, wantErr: fixture.ErrUnknown},
		"still has its name": {
			constraints: "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: team}}", object: aPod, failing: unknownNamespace, want: true,
		},
		"which may rule it out": {
			constraints: "namespaceSelector: {matchLabels: {a: b, kubernetes.io/metadata.name: other}}", object: aPod, failing: unknownNamespace,
		},
		"a clear no outweighs an error": {
			constraints: tin + ", " + betaRequests, object: aRequest, failing: map[string]error{fixture.Conversion: fixture.ErrUnknown},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, request := fixture.NewView(t), fixture.Request(t, tc.object, tc.old)
			cluster.Errors, request.SubResource = tc.failing, tc.subresource
			if tc.requested != "" {
				request.RequestResource = &metav1.GroupVersionResource{Group: request.Resource.Group, Version: tc.requested, Resource: request.Resource.Resource}
			}
			got, err := fixture.Policy(t, "p", "matchConstraints: {"+tc.constraints+"}").Matches(t.Context(), input(request, cluster))
			if got != tc.want || !errors.Is(err, tc.wantErr) {
				t.Errorf("got %t and %v, want %t and %v", got, err, tc.want, tc.wantErr)
			}
		})
	}
}

func TestWhatAPolicyCouldMatch(t *testing.T) {
	const validates = `validations: [{expression: "true"}]`
	type reach struct{ Pods, Templates, Deployments bool }
	for name, tc := range map[string]struct {
		spec string
		want reach
	}{
		"pod creates":       {fixture.PolicyOn("pods", "CREATE", validates), reach{Pods: true, Templates: true}},
		"pod updates":       {fixture.PolicyOn("pods", "UPDATE", validates), reach{Pods: true}},
		"deletions":         {fixture.PolicyOn(`"*"`, "DELETE", validates), reach{}},
		"templates ignored": {fixture.PolicyOn("pods", "CREATE", "podTemplates: Ignore, "+validates), reach{Pods: true}},
		"only defaults":     {fixture.PolicyOn(`"*"`, "CREATE", "defaults: [{path: a, value: b}]"), reach{Deployments: true}},
		"some names":        {"{matchConstraints: {" + resourceRules(rule("v1", "CREATE", `"*"`, "resourceNames: [a], scope: Namespaced")) + "}, " + validates + "}", reach{true, true, true}},
		"another version":   {"{matchConstraints: {" + resourceRules(rule("v2", "CREATE", `"*"`, "")) + "}, " + validates + "}", reach{}},
	} {
		p := fixture.Policy(t, "p", tc.spec)
		got := reach{p.JudgesPods(), p.JudgesTemplates(), p.CoversWrites(schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"})}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
