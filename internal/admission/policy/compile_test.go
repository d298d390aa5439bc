package policy_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/test/fixture"
)

func lines(errs field.ErrorList) (all []string) {
	for _, err := range errs {
		all = append(all, err.Field+": "+err.Detail)
	}
	return all
}

func TestCompileReportsEveryError(t *testing.T) {
	const near = `"Near" is not a valid label selector operator`
	for name, tc := range map[string]struct {
		spec string
		want []string
	}{
		"none": {`{variables: [{name: v, expression: "[{'a': quantity('1')}]"}], validations: [{expression: "variables.v[0].a.isInteger()"}]}`, nil},
		"selectors": {
			`{matchConstraints: {namespaceSelector: {matchExpressions: [{key: k, operator: Near}]}}, paramRef: {selector: {matchExpressions: [{key: k, operator: Near}]}}}`,
			[]string{"spec.matchConstraints.namespaceSelector: " + near, "spec.paramRef.selector: " + near},
		},
		"names": {
			`{variables: [{name: v, expression: "1"}, {name: v, expression: "2"}], validations: [{name: r, expression: "true"}, {name: r, expression: "true"}]}`,
			[]string{
				`spec.variables[1].name: another variable is named "v"; give each its own name`,
				`spec.validations[1].name: another rule is named "r"; give each its own name`,
			},
		},
		"result types": {
			`{matchConditions: [{name: c, expression: "1"}], validations: [{expression: "true", messageExpression: "1"}], auditAnnotations: [{key: k, valueExpression: "1"}],
			  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "1"}}, {patchType: ApplyConfiguration, applyConfiguration: {expression: "1"}}]}`,
			[]string{
				"spec.matchConditions[0].expression: must give bool, but gives int",
				"spec.mutations[0].jsonPatch.expression: must give list(JSONPatch), but gives int",
				"spec.mutations[1].applyConfiguration.expression: must give Object, but gives int",
				"spec.validations[0].messageExpression: must give string, but gives int",
				"spec.auditAnnotations[0].valueExpression: must give string, but gives int",
			},
		},
		"a misspelt variable": {
			`{variables: [{name: limit, expression: "1"}], validations: [{expression: "true &&\n variables.limt > 0"}]}`,
			[]string{"spec.validations[0].expression: line 2, column 11, near `variables.limt > 0`: undefined field \"limt\"; did you mean \"limit\"?"},
		},
		"a variable that comes later": {
			`variables: [{name: first, expression: variables.other}, {name: other, expression: "1"}]`,
			[]string{"spec.variables[0].expression: line 1, column 10, near `variables.other`: undefined field \"other\""},
		},
		"at most three for an expression": {
			`validations: [{expression: "a||b||c||d"}]`,
			[]string{
				"spec.validations[0].expression: line 1, column 1, near `a||b||c||d`: undeclared reference to 'a'",
				"spec.validations[0].expression: line 1, column 4, near `a||b||c||d`: undeclared reference to 'b'",
				"spec.validations[0].expression: line 1, column 7, near `a||b||c||d`: undeclared reference to 'c'",
			},
		},
		"defaults": {
			`defaults: [{path: metadata.name, value: a}, {path: a}, {path: a, value: 1, expression: "1"}]`,
			[]string{
				"spec.defaults[0].path: metadata.name identifies the object or belongs to the API server; default another field",
				"spec.defaults[1]: set either value or expression",
				"spec.defaults[2]: set either value or expression",
			},
		},
		"a patch of the other type": {
			`mutations: [{patchType: JSONPatch, applyConfiguration: {expression: "Object{}"}}]`,
			[]string{"spec.mutations[0]: set the one of jsonPatch and applyConfiguration that patchType names"},
		},
		"a field path with a wildcard": {
			`validations: [{expression: "true", fieldPath: "a[*].b"}]`, []string{"spec.validations[0].fieldPath: [*] works only in defaults and forEach; name the whole list"},
		},
	} {
		if diff := cmp.Diff(tc.want, lines(fixture.Policy(t, "p", tc.spec).Errors)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
