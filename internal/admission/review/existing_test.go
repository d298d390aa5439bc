package review_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

// The outcomes of a request under one rule.
const (
	passes  = ""
	warns   = "Warn " + review.AlreadyBroken + "m (policy a, rule r)"
	refused = "Deny m (policy a, rule r)"
)

// ruleOf is the validations of a policy with one rule, and further fields of that rule.
func ruleOf(expression string, fields ...string) string {
	return "validations: [" + fixture.Mapping(append(fields, fmt.Sprintf("name: r, message: m, expression: %q", expression))...) + "]"
}

// outcome is a verdict without its field paths.
func outcome(verdict review.Verdict) string {
	for i := range verdict.Violations {
		verdict.Violations[i].FieldPath = ""
	}
	return strings.Join(fixture.Lines(verdict), "\n")
}

func TestAViolationIsOldOnlyIfAllThatItsRuleReadsIsUnchanged(t *testing.T) {
	const (
		legacy, prod   = "metadata: {labels: {tier: legacy}}", "metadata: {labels: {tier: prod}}"
		legacyAndOther = "metadata: {labels: {tier: legacy, other: x}}"
		isDev          = "object.metadata.labels.tier == 'dev'"
		withParam      = "paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: p}, "
	)
	param := "{apiVersion: v1, kind: ConfigMap, metadata: {name: p}, data: {key: tier}}"
	viaVariable := `variables: [{name: ok, expression: "` + isDev + `"}], ` + ruleOf("variables.ok")
	viaCondition := `matchConditions: [{name: c, expression: "object.metadata.labels.tier != 'dev'"}], ` + ruleOf("object.spec.size < 3")
	viaSelector := "matchConstraints: {objectSelector: {matchExpressions: [{key: tier, operator: Exists}]}}, " + ruleOf("object.spec.size < 3")
	viaParam := withParam + ruleOf("object.metadata.labels[params.data.key] == 'dev'")
	allSmall := ruleOf("object.spec.items.all(i, i.size < 3)")
	for name, tc := range map[string]struct{ policy, old, object, want string }{
		"one bad label for another":    {ruleOf(isDev), legacy, prod, refused},
		"another label":                {ruleOf(isDev), legacy, legacyAndOther, warns},
		"a field that it leaves alone": {ruleOf(isDev), legacy + ", spec: {a: 1}", legacy + ", spec: {a: 2}", warns},
		"more than its fieldPath": {
			ruleOf(isDev+" || object.spec.size < 3", "fieldPath: spec.size"), legacy + ", spec: {size: 3}", prod + ", spec: {size: 3}", refused},
		"its fieldPath, though it reads less": {ruleOf("object.spec.size < 3", "fieldPath: spec"), "spec: {size: 3}", "spec: {size: 3, a: 1}", refused},
		"through a variable":                  {viaVariable, legacy, prod, refused},
		"past a variable":                     {viaVariable, legacy, legacyAndOther, warns},
		"through a match condition":           {viaCondition, legacy + ", spec: {size: 3}", prod + ", spec: {size: 3}", refused},
		"past a match condition":              {viaCondition, legacy + ", spec: {size: 3}", legacyAndOther + ", spec: {size: 3}", warns},
		"through the selector":                {viaSelector, legacy + ", spec: {size: 3}", prod + ", spec: {size: 3}", refused},
		"out of the selector":                 {viaSelector, legacy + ", spec: {size: 3}", "metadata: {}, spec: {size: 3}", warns},
		"by a key from the parameters":        {viaParam, legacy, prod, refused},
		"past a key from the parameters":      {viaParam, legacy, legacyAndOther, warns},
		"against the namespace":               {ruleOf("object.metadata.labels.tier == namespaceObject.metadata.labels.tier"), legacy, prod, refused},
		"after the part that decides":         {ruleOf("object.spec.a < 3 && object.spec.b < 3"), "spec: {a: 3, b: 1}", "spec: {a: 3, b: 3}", refused},
		"a second bad element":                {allSmall, "spec: {items: [{size: 3}, {size: 1}]}", "spec: {items: [{size: 3}, {size: 3}]}", refused},
		"a new bad element":                   {allSmall, "spec: {items: [{size: 3}]}", "spec: {items: [{size: 3}, {size: 3}]}", refused},
		"another field of an element":         {allSmall, "spec: {items: [{size: 3}]}", "spec: {items: [{size: 3, a: 1}]}", warns},
		"what a list only counts":             {ruleOf("size(object.spec.l) < 1"), "spec: {l: [{a: 1}]}", "spec: {l: [{a: 2}]}", warns},
		"an element of a list of scalars":     {ruleOf("'a' in object.spec.l"), "spec: {l: [b]}", "spec: {l: [c]}", refused},
		"inside what must be absent":          {ruleOf("!has(object.spec.host)"), "spec: {host: {path: /tmp}}", "spec: {host: {path: /}}", refused},
		"inside what is compared whole":       {ruleOf("object.spec.m == {'a': 1}"), "spec: {m: {a: 2}}", "spec: {m: {a: 3}}", refused},
		"or is compared with":                 {ruleOf("{'a': 1} == object.spec.m"), "spec: {m: {a: 2}}", "spec: {m: {a: 3}}", refused},
		"a new key where it reads all":        {ruleOf("object.metadata.labels.all(k, k.contains('/'))"), legacy, legacyAndOther, refused},
		"a first label":                       {ruleOf("has(object.metadata.labels) && 'team' in object.metadata.labels"), "metadata: {}", legacy, warns},
		"a last label":                        {ruleOf("object.metadata.?labels[?'team'].hasValue()"), legacy, "metadata: {}", warns},
		"behind optionals": {
			ruleOf("[object.?spec].all(s, s.?size.orValue(0) < 3) && object.?spec.optMap(s, s.size < 3).orValue(true)"), "spec: {size: 3}", "spec: {size: 3, a: 1}", warns},
		"whichever object there is": {
			`variables: [{name: any, expression: "object != null ? object : oldObject"}], ` + ruleOf("variables.any.spec.size < 3"), "spec: {size: 3}", "spec: {size: 3, a: 1}", warns},
		"kubectl's copy of the manifest": {
			ruleOf("object.metadata.annotations.all(k, object.metadata.annotations[k] != 'bad')"), "metadata: {annotations: {a: bad}}",
			"metadata: {annotations: {a: bad, kubectl.kubernetes.io/last-applied-configuration: x}}", warns},

		"a frozen namespace stays frozen": {ruleOf("namespaceObject.metadata.labels.tier != 'gold'"), "spec: {a: 1}", "spec: {a: 2}", refused},
		"an object stays locked to some users": {
			ruleOf("!has(object.spec.locked) || request.userInfo.username == 'root'"), "spec: {locked: true, a: 1}", "spec: {locked: true, a: 2}", refused},
		"or to all, by a policy on updates alone": {
			"matchConstraints: {resourceRules: [{apiGroups: ['*'], apiVersions: [v1], operations: [UPDATE], resources: [widgets]}]}, " + ruleOf("!has(object.spec.locked)"),
			"spec: {locked: true, a: 1}", "spec: {locked: true, a: 2}", refused},
		"what costs too much to trace reads everything": {
			ruleOf("object.spec.size < 3 && lists.range(900).all(i, object.spec.text.contains('z') || true)"),
			legacy + ", spec: {size: 3, text: " + strings.Repeat("a", 20000) + "}", prod + ", spec: {size: 3, text: " + strings.Repeat("a", 20000) + "}", refused},
	} {
		t.Run(name, func(t *testing.T) {
			request := fixture.Request(t, fixture.Widget(tc.object), fixture.Widget(tc.old))
			if got := outcome(newReviewer(t, []string{"{" + tc.policy + "}"}, param).Validate(t.Context(), request)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestAnOldViolationInATemplate(t *testing.T) {
	deployment := func(tier, image string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {
			template: {metadata: {labels: {tier: %s}}, spec: {containers: [{name: a, image: %s}]}}}}`, tier, image)
	}
	reviewer := newReviewer(t, []string{fixture.PolicyOn("pods", "CREATE", ruleOf("object.metadata.labels.tier == 'dev'"))})
	for object, want := range map[string]string{
		deployment("prod", "a"):   refused,
		deployment("legacy", "b"): warns + "\nwarning its new pods will be refused by policy a",
	} {
		if got := outcome(reviewer.Validate(t.Context(), fixture.Request(t, object, deployment("legacy", "a")))); got != want {
			t.Errorf("%s: got %q, want %q", object, got, want)
		}
	}
}

func TestADemandThatCannotBeWorkedOutReadsTheWholeSpec(t *testing.T) {
	const failure = "could not be evaluated: listing the LimitRanges of namespace team: the API server is away (policy a, rule r)"
	reviewer := newReviewer(t, []string{onDeployments(ruleOf("demand.resources.cpu.asInteger() <= 6"))})
	reviewer.View.(*fixture.View).Errors = map[string]error{"LimitRange": fixture.ErrAway}
	for object, want := range map[string]string{
		replicated(7): "Deny " + failure,
		strings.Replace(replicated(6), "web", "api", 1): "Warn " + review.AlreadyBroken + failure,
	} {
		if got := outcome(reviewer.Validate(t.Context(), fixture.Request(t, object, replicated(6)))); got != want {
			t.Errorf("%s: got %q, want %q", object, got, want)
		}
	}
}
