package policy_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/test/fixture"
)

// position is the place of an error within an expression.
var position = regexp.MustCompile("line \\d+, column \\d+, near `.*`: ")

func TestCheckSpelling(t *testing.T) {
	validation := func(expression string) string { return fmt.Sprintf("validations: [{expression: %q}]", expression) }
	defaulting := func(path, value string) string { return fmt.Sprintf("defaults: [{path: %q, value: %s}]", path, value) }
	for name, tc := range map[string]struct{ resources, fields, want string }{
		"a field":                 {"pods", validation("has(object.spec.hostNetwork)"), ""},
		"a slip":                  {"pods", validation("has(object.spec.hostNetwrok)"), `undefined field "hostNetwrok"; did you mean "hostNetwork"?`},
		"in a list":               {"pods", validation("oldObject.spec.containers.all(c, c.imag != '')"), `undefined field "imag"; did you mean "image"?`},
		"in joined lists":         {"pods", validation("(object.spec.containers + object.spec.ephemeralContainers).all(c, c.imag != '')"), `undefined field "imag"; did you mean "image"?`},
		"after orValue":           {"pods", validation("has(object.?spec.orValue({}).hostnam)"), `undefined field "hostnam"; did you mean "hostname"?`},
		"through a variable":      {"pods", "variables: [{name: s, expression: object.spec}], " + validation("has(variables.s.hostnam)"), `undefined field "hostnam"; did you mean "hostname"?`},
		"in a status":             {"pods/status", validation("has(object.status.phaze)"), `undefined field "phaze"; did you mean "phase"?`},
		"in a parameter":          {"pods", "paramKind: {apiVersion: v1, kind: ConfigMap}, " + validation("has(params.date)"), `undefined field "date"; did you mean "data"?`},
		"in a pod set's template": {"pods", validation("demand.podSets.all(s, s.count > 0 && has(s.template.spec.hostnam))"), `undefined field "hostnam"; did you mean "hostname"?`},
		"in a configuration": {
			"pods", `mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{containers: [Object.spec.containers{imag: 'a'}]}}"}}]`,
			`undefined field "imag"; did you mean "image"?`,
		},
		"any key of a map":        {"pods", validation("has(object.metadata.labels.anything)"), ""},
		"a field of one of them":  {"pods, services", validation("has(object.spec.clusterIP)"), ""},
		"anything under a star":   {`pods, "*"`, validation("has(object.nope)"), ""},
		"or on most subresources": {"pods/exec", validation("has(object.nope)"), ""},

		"a path":                     {"pods", defaulting("spec.containers[*].resources.limits.cpu", "1"), ""},
		"that leaves the schema":     {"pods", defaulting("spec.hostnam", "a"), `undefined field "spec.hostnam"; did you mean "hostname"?`},
		"that skips a list":          {"pods", defaulting("spec.containers.image", "a"), "spec.containers is a list; write spec.containers[*].image"},
		"that invents one":           {"pods", defaulting("spec[*].a", "a"), "spec is not a list"},
		"with an unquoted key":       {"pods", defaulting("metadata.labels.a.b", "a"), "metadata.labels.a has no fields; quote a key that has dots, as in labels['a.b']"},
		"a rule's path":              {"pods", `validations: [{expression: "true", fieldPath: spek}]`, `undefined field "spek"; did you mean "spec"?`},
		"a value":                    {"pods", defaulting("spec.tolerations", "[{key: a, tolerationSeconds: 1, value: null}]"), ""},
		"with an unknown field":      {"pods", defaulting("spec.tolerations", "[{kee: a}]"), `undefined field "spec.tolerations[0].kee"; did you mean "key"?`},
		"a scalar for an object":     {"pods", defaulting("spec.securityContext", "a"), `spec.securityContext takes an object or a list, not "a"`},
		"a number for a string":      {"pods", defaulting("metadata.labels.a", "1"), `metadata.labels.a takes a string; write "1" in quotes`},
		"a string for a boolean":     {"pods", defaulting("spec.hostPID", "'true'"), `spec.hostPID takes a boolean value, not "true"`},
		"a boolean for a number":     {"pods", defaulting("spec.priority", "true"), "spec.priority takes a numeric value, not true"},
		"any value without a schema": {`"*"`, defaulting("spec.priority.a", "true"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := fixture.Policy(t, "p", fmt.Sprintf(
				`{matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [%s]}]}, %s}`, tc.resources, tc.fields))
			errs, warnings, err := p.CheckSpelling(t.Context(), fixture.NewView(t))
			if err != nil || len(warnings)+len(p.Errors) > 0 || len(errs) > 1 {
				t.Fatalf("got %v, %v, %q and %v", p.Errors, errs, warnings, err)
			}
			got := ""
			if len(errs) > 0 {
				got = position.ReplaceAllString(errs[0].Detail, "")
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
