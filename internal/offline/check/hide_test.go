package check

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

func TestASubstitutedSecretIsInNoPartOfAReport(t *testing.T) {
	const secret = "hunter2"
	const rules = `resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]`
	deployed := func(text string) *manifest.Input {
		input := manifest.Parse("a.yaml", []byte(strings.ReplaceAll(text, "${NAME}", secret)))
		input.Secrets = []string{secret}
		input.SetTarget(manifest.Target{Name: secret, Scope: secret})
		return input
	}
	o := Options{Explain: true, Context: manifest.Parse("platform.yaml", []byte(`
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: never}, spec: {validations: [{expression: "false"}], matchConstraints: {`+rules+`}}}
---
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: gold}, spec: {validations: [{expression: "false"}],
  matchConstraints: {namespaceSelector: {matchLabels: {tier: gold}}, `+rules+`}}}
---
{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: all}, spec: {namespaceSelector: {}, limits: {cpu: 1}}}
`)).Entries}
	base := &Base{Options: o, Input: deployed(`{apiVersion: v1, kind: Namespace, metadata: {name: "${NAME}"}}`)}
	r, err := RunChange(t.Context(), deployed(`
{apiVersion: v1, kind: Namespace, metadata: {name: "${NAME}", labels: {tier: silver}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "${NAME}", namespace: "${NAME}"}}
`), o, base)
	if err != nil {
		t.Fatal(err)
	}
	if len(r.Errors) > 0 || len(r.Budgets) != 1 || len(r.Change.Rules) != 1 || len(r.Change.Lifted) > 0 {
		t.Errorf("want a budget, a changed rule and nothing lifted, and got the errors %q, the budgets %+v and %+v", r.Errors, r.Budgets, r.Change)
	}
	for _, format := range report.FormatNames() {
		var out strings.Builder
		if err := report.Write(&out, format, r, report.Options{}); err != nil {
			t.Fatal(err)
		}
		if text := out.String(); strings.Contains(text, secret) || format == "text" && !strings.Contains(text, "does not select namespace (hidden)") {
			t.Errorf("as %s:\n%s", format, text)
		}
	}
}
