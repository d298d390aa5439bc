package check

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/rules"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

const (
	secretValue    = "hunter2"
	configMapRules = `resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]`
)

// substituted returns objects that a deployer has put a Secret's value in, for each ${NAME}.
func substituted(text, value string) *manifest.Input {
	input := manifest.Parse("a.yaml", []byte(text))
	for i, entry := range input.Entries {
		input.Entries[i].Object = entry.Object.WithJSON([]byte(strings.ReplaceAll(string(entry.Object.JSON), "${NAME}", value)))
	}
	input.Secrets = []string{value}
	input.SetTarget(manifest.Target{Name: value, Scope: value})
	return input
}

// expectHidden fails if a format shows the secret, or the text lacks one of the parts.
func expectHidden(t *testing.T, r *report.Report, secret string, parts ...string) {
	t.Helper()
	for _, format := range report.FormatNames() {
		var out strings.Builder
		if err := report.Write(&out, format, r, report.Options{}); err != nil {
			t.Fatal(err)
		}
		isMissing := func(part string) bool { return !strings.Contains(out.String(), part) }
		if strings.Contains(out.String(), secret) || format == "text" && slices.ContainsFunc(parts, isMissing) {
			t.Errorf("as %s:\n%s", format, &out)
		}
	}
}

func TestASubstitutedSecretIsInNoPartOfAReport(t *testing.T) {
	o := Options{Explain: true, Context: manifest.Parse("platform.yaml", []byte(`
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: never}, spec: {validations: [{expression: "false"}], matchConstraints: {`+configMapRules+`}}}
---
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: gold}, spec: {validations: [{expression: "false"}],
  matchConstraints: {namespaceSelector: {matchLabels: {tier: gold}}, `+configMapRules+`}}}
---
{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: all}, spec: {namespaceSelector: {}, limits: {cpu: 1}}}
`)).Entries}
	base := &Base{Options: o, Input: substituted(`{apiVersion: v1, kind: Namespace, metadata: {name: "${NAME}"}}`, secretValue)}
	r, err := RunChange(t.Context(), substituted(`
{apiVersion: v1, kind: Namespace, metadata: {name: "${NAME}", labels: {tier: silver}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "${NAME}", namespace: "${NAME}"}}
`, secretValue), o, base)
	if err != nil {
		t.Fatal(err)
	}
	if len(r.Errors) > 0 || len(r.Budgets) != 1 || len(r.Change.Rules) != 1 || len(r.Change.Lifted) > 0 {
		t.Errorf("want a budget, a changed rule and nothing lifted, and got the errors %q, the budgets %+v and %+v", r.Errors, r.Budgets, r.Change)
	}
	expectHidden(t, r, secretValue, "does not select namespace (hidden)")
}

func TestASubstitutedSecretIsInTheNameOfNoRule(t *testing.T) {
	r, err := Run(t.Context(), substituted(`
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: "${NAME}"}, spec: {validations: [{name: "no-${NAME}", expression: "false"}], matchConstraints: {`+configMapRules+`}}}
---
{apiVersion: usher.dev/v1alpha1, kind: PolicyException, metadata: {name: "${NAME}"}, spec: {policy: "${NAME}", namespaces: [free], reason: a, expiresAt: "2999-01-01T00:00:00Z"}}
---
{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: "${NAME}"}, spec: {namespaceSelector: {}, limits: {"${NAME}.com/gpu": 1}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {"${NAME}": a}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: free}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, resources: {limits: {"${NAME}.com/gpu": 2}}}]}}
---
{apiVersion: "${NAME}.com/v1", kind: Thing, metadata: {name: a}}
`, secretValue), Options{Settings: review.Settings{Kinds: rules.List(rules.Options{Features: rules.AllFeatures})}, Explain: true, KeepObjects: true})
	if err != nil {
		t.Fatal(err)
	}
	expectHidden(t, r, secretValue, "(policy (hidden), rule no-(hidden))", "by PolicyException (hidden)", "(budget (hidden))", "Policy (hidden): met 2 objects")
}

// A Secret may hold a common word. Masking it there would rename a rule, and tell the reader the value.
func TestANameThatNoSecretWentIntoIsShown(t *testing.T) {
	input := substituted(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "${NAME}"}}`, "config")
	r, err := Run(t.Context(), input, Options{Context: manifest.Parse("platform.yaml", []byte(`
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: config-maps}, spec: {validations: [{name: no-config, expression: "false"}], matchConstraints: {`+configMapRules+`}}}
`)).Entries})
	if err != nil {
		t.Fatal(err)
	}
	expectHidden(t, r, "default/config", "ConfigMap default/(hidden)", "(policy config-maps, rule no-config)")
}

// A field that a report gains fails here until it is hidden, or is listed as one that no Secret goes into.
func TestEachTextOfAReportIsHidden(t *testing.T) {
	const pin = "4711"
	shown := []string{
		"Location.File", "Change.Ref", "Change.Commit", "Result.Change", "RuleChange.Change", "Violation.Action", "Line.Period",
		"Policy.Kind", "Explanation.Operation", "PolicyMatch.Cause",
	}
	var fill func(value reflect.Value)
	fill = func(value reflect.Value) {
		switch value.Kind() {
		case reflect.String:
			value.SetString(pin)
		case reflect.Pointer:
			value.Set(reflect.New(value.Type().Elem()))
			fill(value.Elem())
		case reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
			fill(value.Index(0))
		case reflect.Struct:
			for field, inner := range value.Fields() {
				if inner.CanSet() && !slices.Contains(shown, value.Type().Name()+"."+field.Name) {
					fill(inner)
				}
			}
		}
	}
	r := &report.Report{}
	fill(reflect.ValueOf(r).Elem())
	r.Results[0].Object = []byte(`{"4711": ["4711", 4711]}`)
	new(run).hideSubstituted(r, &manifest.Input{Secrets: []string{pin}})
	expectHidden(t, r, pin)
}
