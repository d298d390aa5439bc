package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/offline/report"
)

func TestNothingUnderPathLiftsThePolicies(t *testing.T) {
	const holds = "of this name under --policies, which still holds"
	web, denied := workload("web", 4), []string{"web: denied"}
	with := func(policies, input string) files { return files{"p.yaml": policies, "apps/a.yaml": input} }
	nativeMost := func(most, action string) string {
		return native("Validating", "deployments", "validations: [{expression: object.spec.replicas <= "+most+"}]", "validationActions: ["+action+"]")
	}
	byParam := policyFor("most", "deployments", "paramKind: {apiVersion: v1, kind: ConfigMap}", "paramRef: {name: most, parameterNotFoundAction: Deny}",
		rule("object.spec.replicas <= int(params.data.most)"))
	live := namespaceWith("tier: live")
	keepsTier := policyFor("tier", "namespaces", rule("oldObject == null || object.metadata.labels.tier == oldObject.metadata.labels.tier"))
	relabels := policyFor("relabel", "deployments", "defaults: [{path: metadata.labels.exempt, value: 'yes'}]")
	unlessExempt := policyFor("most", "deployments", rule("object.spec.replicas <= 3 || object.metadata.?labels.exempt.hasValue()"))
	runVerdictCases(t, map[string]verdictCase{
		"a Policy":              {files: with(atMost(3), atMost(9)+web), status: 1, failed: denied, says: holds},
		"which may be stricter": {files: with(atMost(9), atMost(3)+web), status: 1, failed: denied},
		"but changes nothing":   {files: with(atMost(3), policyFor("most", "deployments", `mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{replicas: 1}}"}}]`)+web), status: 1, failed: denied},
		"a native policy":       {files: with(nativeMost("3", "Deny"), nativeMost("9", "Deny")+web), status: 1, failed: denied, says: holds},
		"a binding":             {files: with(nativeMost("3", "Deny"), nativeMost("3", "Audit")+web), status: 1, failed: denied, says: holds},
		"a parameter":           {files: with(byParam+configMap("name: most", "most: '3'"), configMap("name: most", "most: '9'")+web), status: 1, failed: denied, says: holds},
		"a stricter one":        {files: with(byParam+configMap("name: most", "most: '9'"), configMap("name: most", "most: '3'")+web), status: 1, failed: denied},
		"a stricter selected one": {
			files:  with(strings.Replace(byParam, "name: most, p", "selector: {matchLabels: {a: b}}, p", 1)+configMap("name: most, labels: {a: b}", "most: '9'"), configMap("name: most, labels: {a: b}", "most: '3'")+web),
			status: 1, failed: denied,
		},
		"a stricter CRD":           {files: with(gadgetCRD(9), gadgetCRD(3)+gadget("web", 4)+gadget("api", 3)), status: 1, failed: denied, says: "less than or equal to 3"},
		"one that drops a field":   {files: with(gadgetCRD(9), strings.Replace(gadgetCRD(9), "size", "width", 1)+gadget("web", 4)), status: 1, failed: denied, says: "size"},
		"a Budget":                 {files: with(cpuBudget(3), cpuBudget(9)+cpuWorkload("web", 4)), status: 1, failed: denied, says: holds},
		"which may be lower":       {files: with(cpuBudget(9), cpuBudget(3)+cpuWorkload("web", 4)), status: 1, failed: denied},
		"a new exception":          {files: with(atMost(3), exceptionFor("web")+web), status: 1, failed: denied, says: "waives nothing in this run"},
		"a wider exception":        {files: with(atMost(3)+exceptionFor("api"), exceptionFor("web")+web), status: 1, failed: denied, says: holds},
		"a CRD":                    {files: with(gadgetCRD(3), gadgetCRD(9)+gadget("web", 4)), status: 1, failed: denied, says: holds},
		"a WorkloadKind":           {files: with(noHostNetwork+gadgetPods("spec.pod"), gadgetPods("spec.other")+hostGadget), status: 1, failed: []string{"g: denied"}, says: holds},
		"a mutation":               {files: with(unlessExempt, relabels+web), status: 1, failed: denied, says: "passes only once a policy of the input has changed it"},
		"but their own does":       {files: with(unlessExempt+relabels, relabels+web)},
		"a bare Namespace":         {files: with(live+inTier(atMost(3)), object("v1", "Namespace", "name: default", "")+web), status: 1, failed: denied},
		"one with other labels":    {files: with(live+inTier(atMost(3)), namespaceWith("team: a")+web), status: 1, failed: denied},
		"whose labels are added":   {files: with(namespaceWith("team: a")+inTier(atMost(3)), live+web), status: 1, failed: denied},
		"a changed label is shown": {files: with(live+inTier(atMost(3)), namespaceWith("tier: trial")+web), says: `changes the label tier, which is "live"`},
		"and judged as an update":  {files: with(live+keepsTier, namespaceWith("tier: trial")), status: 1, failed: []string{"default: denied"}},
		"another target's label": {
			files:  overlays(map[string]string{"apps/a": web, "apps/b": namespaceWith("tier: trial")}).and("p.yaml", live+inTier(atMost(3))),
			status: 1, failed: []string{"a web: denied"},
		},
	})
}

func TestWaiversAndPoliciesAreCounted(t *testing.T) {
	web, pardon := workload("web", 4), exceptionFor("web")
	for name, all := range map[string]files{
		"under --policies":  {"p.yaml": atMost(3) + pardon + noHostNetwork, "a.yaml": web + atMost(3)},
		"beside its policy": {"p.yaml": noHostNetwork, "a.yaml": web + atMost(3) + pardon},
	} {
		document := usher(t, all, "check -o json -p p.yaml a.yaml").json(t)
		want := []report.JSONWaiver{{Exception: "pardon", Policy: "most", Rule: "rule"}}
		if diff := cmp.Diff(want, document.Results[0].Waived); diff != "" || !document.Results[0].Allowed || document.Summary.Policies != 2 {
			t.Errorf("%s: %+v (-want +got):\n%s", name, document.Summary, diff)
		}
	}
}

func TestAPolicyThatEnforcesNothingIsAnError(t *testing.T) {
	on := func(group, version, resource, more string) string {
		return object("usher.dev/v1alpha1", "Policy", "name: p", `spec: {validations: [{expression: "true"}], matchConstraints: {resourceRules: [{apiGroups: ["`+
			group+`"], apiVersions: ["`+version+`"], operations: [CREATE], resources: [`+resource+"]}], "+more+"}}")
	}
	cases := map[string]verdictCase{}
	for name, c := range map[string]struct{ policies, says string }{
		"a misspelt field":   {strings.Replace(on("apps", "v1", "deployments", ""), "true", "!has(object.spec.replica)", 1), "replica"},
		"a singular":         {on("apps", "v1", "deployment", ""), `write "deployments"`},
		"in any group":       {on("*", "*", "deployment", ""), "write the plural name"},
		"a kind":             {on("example.com", "v1", "Gadget", ""), "resources[0]: must match"},
		"the wrong group":    {on("", "v1", "deployments", ""), `the API group "" has no resource "deployments"`},
		"a removed version":  {on("apps", "v1beta1", "deployments", ""), "add v1"},
		"the wrong scope":    {on("apps", "v1", "deployments], scope: Cluster, resourceNames: [a", ""), "scope Cluster"},
		"an exempt resource": {on("", "v1", "nodes", ""), "no Policy applies to nodes"},
		"all is excluded":    {on("", "v1", "pods", `excludeResourceRules: [{apiGroups: [""], apiVersions: ["*"], operations: ["*"], resources: [pods]}]`), "excludeResourceRules"},
		"a contradiction":    {on("", "v1", "pods", "objectSelector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}"), "contradicts"},
		"a native one":       {native("Validating", "Pods", "validations: [{expression: 'true'}]", "validationActions: [Deny]"), "lower case"},
		"a lone binding":     {object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "name: b", "spec: {policyName: gone, validationActions: [Deny]}"), "gone is not in the input"},
		"two of a name":      {atMost(3) + atMost(9), "Policy most differs between"},
		"Kyverno's":          {object("kyverno.io/v1", "ClusterPolicy", "name: k", "spec: {}"), "is for Kyverno"},
		"Gatekeeper's":       {object("constraints.gatekeeper.sh/v1beta1", "K8sRequiredLabels", "name: k", "spec: {}"), "is for Gatekeeper"},
		"a misspelt group":   {strings.Replace(atMost(3), "usher.dev", "usher.io", 1), "correct its apiVersion"},
		"a CRD yet to come":  {on("example.com", "v1", "gadgets", ""), ""},
		"one good resource":  {on("apps", "v1", "deployment, statefulsets", ""), ""},
		"a subresource":      {on("", "v1", "pods/exec", ""), ""},
		"a narrow selector":  {on("", "v1", "pods", "objectSelector: {matchExpressions: [{key: a, operator: Exists}, {key: a, operator: NotIn, values: [b]}]}"), ""},
	} {
		status := exitUndecided
		if c.says == "" {
			status = 0
		}
		cases[name] = verdictCase{files: files{"p.yaml": c.policies + replicasPolicy, "apps/a.yaml": workload("web", 1)}, status: status, says: c.says}
	}
	runVerdictCases(t, cases)
}
