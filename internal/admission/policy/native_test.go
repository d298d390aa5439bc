package policy_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/test/fixture"
)

// bound is a native policy on pods, under a binding.
func bound(t *testing.T, fields, binding string) *policy.Policy {
	t.Helper()
	native := policy.CompileNative(fixture.Typed[policy.NativePolicy](t, "{metadata: {name: native}, spec: "+fixture.PolicyOn("pods", `"*"`, fields)+"}"))
	return native.Bind(fixture.Typed[policy.NativeBinding](t, "spec: {"+binding+"}"))
}

func TestABindingNarrowsItsPolicy(t *testing.T) {
	for binding, want := range map[string]bool{
		"": true,
		"matchResources: {objectSelector: {matchLabels: {app: web}}}":                        true,
		"matchResources: {namespaceSelector: {matchLabels: {tier: tin}}}":                    false,
		"matchResources: {" + resourceRules(rule("v1", "UPDATE", "pods", "")) + "}":          false,
		"matchResources: {excludeResourceRules: [" + rule("v1", "CREATE", "pods", "") + "]}": false,
	} {
		got, err := bound(t, `validations: [{expression: "true"}]`, binding).Matches(t.Context(), input(fixture.Request(t, aPod, ""), fixture.NewView(t)))
		if got != want || err != nil {
			t.Errorf("%s: got %t and %v", binding, got, err)
		}
	}
}

func TestABindingsErrorsAreItsOwn(t *testing.T) {
	native := policy.CompileNative(fixture.Typed[policy.NativePolicy](t, `spec: {validations: [{expression: "1"}]}`))
	binding := fixture.Typed[policy.NativeBinding](t, "spec: {matchResources: {objectSelector: {matchExpressions: [{key: k, operator: Near}]}}}")
	const (
		ofPolicy  = "spec.validations[0].expression: must give bool, but gives int"
		ofBinding = `spec.matchResources.objectSelector: "Near" is not a valid label selector operator`
	)
	got := [][]string{lines(native.Bind(binding).Errors), lines(native.Errors()), lines(binding.Errors())}
	if diff := cmp.Diff([][]string{{ofPolicy, ofBinding}, {ofPolicy}, {ofBinding}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNativeValidation(t *testing.T) {
	for name, tc := range map[string]struct{ fields, binding, want string }{
		"no violation exists already": {fields: `validations: [{expression: "false", message: m}]`, want: "m"},
		"conditions see no namespace": {
			fields: `matchConditions: [{name: c, expression: "namespaceObject == null"}], validations: [{expression: "false", messageExpression: namespaceObject.metadata.name}]`,
			want:   "team",
		},
		"the binding has the parameter": {
			fields:  `paramKind: {apiVersion: usher.dev/v1alpha1, kind: GPUClass}, validations: [{expression: "false", messageExpression: params.metadata.name}]`,
			binding: "paramRef: {selector: {}}", want: "c",
		},
	} {
		result := bound(t, tc.fields, tc.binding).Validate(t.Context(), input(fixture.Request(t, aPod, aPod), fixture.NewView(t, aClass)))
		if diff := cmp.Diff([]string{tc.want}, findings(result)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestNativeMutation(t *testing.T) {
	const twoPatches = `mutations: [{patchType: JSONPatch, jsonPatch: {expression: object.nope}},
		{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'h'}]"}}]`
	for name, tc := range map[string]struct{ fields, before, after, err string }{
		"an insertion is repeated": {
			fields: fixture.JSONPatch("JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': 'a'}}"),
			before: "tolerations: [{key: a}]", after: "tolerations: [{key: a}, {key: a}]",
		},
		"a configuration is merged": {
			fields: configuration("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', image: 'b'}]}}"),
			before: "containers: [{name: a}]", after: "containers: [{name: a, image: b}]",
		},
		"unless it sets an atomic field": {
			fields: configuration("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', args: ['b']}]}}"),
			err:    "mutations[0]: a MutatingAdmissionPolicy may not set the atomic field spec.containers[0].args; use a JSONPatch",
		},
		"a failure stops the policy":   {fields: twoPatches, err: "mutations[0]: no such key: nope"},
		"or with Ignore, one mutation": {fields: "failurePolicy: Ignore, " + twoPatches, after: "hostname: h"},
	} {
		t.Run(name, func(t *testing.T) {
			requireMutation(t, bound(t, tc.fields, ""), podWith(tc.before), podWith(tc.after), tc.err)
		})
	}
}
