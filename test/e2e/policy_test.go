package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestBadPoliciesAreRefused(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	for name, tc := range map[string]struct {
		resource, spec string
		want           []string
	}{
		"syntax": {requests, `  validations: [{expression: "1 <\n  2 &&& true"}]`,
			[]string{"spec.validations[0].expression: line 2, column 7, near `2 &&& true`: Syntax error"}},
		"misspelt custom field": {requests, `  validations: [{expression: "object.spec.podSets.all(s, s.cuont < 4)"}]`,
			[]string{"line 1, column 29", `undefined field "cuont"; did you mean "count"?`}},
		"misspelt inside has, through a variable": {"/pods", `
  variables: [{name: all, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}]
  validations: [{expression: "variables.all.all(c, !has(c.securityContext.priviliged))"}]`,
			[]string{`undefined field "priviliged"; did you mean "privileged"?`}},
		"misspelt behind orValue, joined lists and demand": {"/pods", `
  validations:
  - expression: "object.spec.?securityContext.orValue({}).?runAsUsr.hasValue()"
  - expression: "(object.spec.containers + object.spec.?ephemeralContainers.orValue([])).all(c, !has(c.securtyContext))"
  - expression: "demand.podSets.all(s, !has(s.template.spec.hostNetwrk))"`,
			[]string{`"runAsUser"?`, `"securityContext"?`, `"hostNetwork"?`}},
		"misspelt paths": {"usher.dev/proxies", `
  defaults: [{path: spec.locaton, value: a}, {path: spec.size, value: 3}]
  validations: [{expression: "true", fieldPath: spec.prot}]`,
			[]string{"3 violations", `did you mean "location"?`, `spec.size takes a string; write "3" in quotes`, `did you mean "port"?`}},
		"misspelt mutation": {"/pods", `  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{hostNetwrk: false}}"}}]`,
			[]string{`did you mean "hostNetwork"?`}},
		"wrong type and unknown variable": {requests, `  validations: [{expression: "demand.resources"}, {expression: "variables.nope"}]`,
			[]string{"2 violations", "must give bool", `undefined field "nope"`}},
		"same rule name twice": {requests, `  validations: [{name: a, expression: "true"}, {name: a, expression: "true"}]`,
			[]string{`spec.validations[1].name: another rule is named "a"`}},
		"does nothing": {requests, "", []string{"does nothing; add defaults"}},
	} {
		t.Run(name, func(t *testing.T) {
			harness.Contains(t, refuse(t, "default", policyOn("never", "stored", tc.resource, tc.spec)), tc.want...)
		})
	}
}

func TestAFieldOfAnyMatchedKindIsSpeltRight(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	output := apply(t, "default", `
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: several-kinds}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: ["", apps], apiVersions: [v1], operations: [CREATE], resources: [pods, deployments]}
  validations:
  - expression: "(object.kind == 'Pod' ? object.spec.containers : object.spec.template.spec.containers).size() > 0"
`, "--dry-run=server")
	harness.Lacks(t, output, "Warning")

	output = apply(t, "default", policyOn("never", "stored", "/pod", `  validations: [{expression: "object.anything"}]`), "--dry-run=server")
	harness.Contains(t, output, `no resource "pod" is known`)
}

func TestAnErrorInAConditionNamesThePolicy(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "prod", "/configmaps", `
  matchConditions: [{name: tier, expression: "object.metadata.labels.tier == 'prod'"}]
  validations: [{expression: "false"}]`))
	harness.Contains(t, refuse(t, ns, configMap("a", "")), "match condition tier: no such key: labels (policy "+ns+"-prod)")
}

func TestActions(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	for _, action := range []string{"Deny", "Warn", "Audit"} {
		cluster.Enforce(t, policyOn(ns, strings.ToLower(action), "/configmaps", fmt.Sprintf(`
  validationActions: [%[1]s]
  validations: [{name: r, expression: "!('%[1]s' in object.data)", message: %[1]s is set}]`, action)))
	}
	output := apply(t, ns, configMap("a", "Warn: x, Audit: x"))
	harness.Contains(t, output, "Warning: Warn is set (policy "+ns+"-warn, rule r)")
	harness.Lacks(t, output, "Audit is set")

	output = refuse(t, ns, configMap("b", "Warn: x, Deny: x"))
	harness.Contains(t, output, "Warning: Warn is set", "1 violation\n  Deny is set")
}

func TestParams(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Create(t, "", policyOn(ns, "limit", "/serviceaccounts", fmt.Sprintf(`
  paramKind: {apiVersion: v1, kind: ConfigMap}
  paramRef: {name: limits, namespace: %s}
  validations:
  - {expression: "size(object.metadata.name) <= int(params.data.length)", messageExpression: "'at most ' + params.data.length"}`, ns)))
	account := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: four}}"

	ready := cluster.WaitForPolicy(t, ns+"-limit", v1alpha1.ReasonParamsUnavailable)
	harness.Contains(t, ready.Message, `ConfigMap "limits"`, "is missing")
	harness.Contains(t, refuse(t, ns, account), "could not be evaluated", `ConfigMap "limits"`)

	apply(t, ns, configMap("limits", `length: "3"`))
	harness.Contains(t, refuse(t, ns, account), "at most 3")
	cluster.WaitForPolicy(t, ns+"-limit", v1alpha1.ReasonEnforced)

	apply(t, ns, configMap("limits", `length: "4"`))
	controlplane.Eventually(t, func() error { return cluster.Client.Create(t.Context(), harness.Object(t, ns, account)) })
}

func TestUsherLendsNoRights(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Run(t, "", "create", "clusterrole", ns, "--verb=*", "--resource=policies.usher.dev,proxies.usher.dev")
	cluster.Run(t, "", "create", "clusterrolebinding", ns, "--clusterrole", ns, "--user", ns)
	policy := policyOn(ns, "peek", "/configmaps", `
  paramKind: {apiVersion: v1, kind: Secret}
  paramRef: {name: token, namespace: `+ns+`}
  validations: [{expression: "false", messageExpression: "params.data.token"}]`)
	proxy := `{apiVersion: usher.dev/v1alpha1, kind: Proxy, metadata: {name: p}, spec: {mode: External, endpoint: {host: proxy.example.com}, credentialsSecretRef: {name: token}}}`

	for _, document := range []string{policy, proxy} {
		harness.Contains(t, refuse(t, ns, document, "--as", ns), ns+" may not get secrets/token in namespace "+ns)
		apply(t, ns, document, "--dry-run=server")
	}
}

func TestAuthorizerAndMatchConditions(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Run(t, "", "create", "role", "-n", ns, "editor", "--verb=get,create", "--resource=configmaps")
	cluster.Run(t, "", "create", "rolebinding", "-n", ns, "editor", "--role=editor", "--user=tenant")
	cluster.Enforce(t, policyOn(ns, "guarded", "/configmaps", `
  matchConditions:
  - {name: in-the-api-server, expression: "object.metadata.name.startsWith('guarded') // a comment"}
  - {name: in-usher, expression: "namespaceObject.metadata.name != '' && !('skip' in object.data)"}
  validations:
  - {expression: "authorizer.requestResource.check('delete').allowed()", messageExpression: "request.userInfo.username + ' could not delete it'"}`))

	harness.Contains(t, refuse(t, ns, configMap("guarded", "a: b"), "--as", "tenant"), "tenant could not delete it")
	apply(t, ns, configMap("other", "a: b"), "--as", "tenant")
	apply(t, ns, configMap("guarded-but-skipped", "skip: b"), "--as", "tenant")
	apply(t, ns, configMap("guarded", "a: b"))
}

func TestRunawayExpressionFollowsItsFailurePolicy(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	runaway := `
  matchConditions: [{name: chosen, expression: "object.metadata.name == '%s'"}]
  failurePolicy: %s
  validations: [{name: loop, expression: "lists.range(300).all(a, lists.range(300).all(b, lists.range(300).all(c, a + b + c >= 0)))"}]`
	cluster.Enforce(t, policyOn(ns, "fail", "/configmaps", fmt.Sprintf(runaway, "fail", "Fail")))
	cluster.Enforce(t, policyOn(ns, "ignore", "/configmaps", fmt.Sprintf(runaway, "ignore", "Ignore")))

	harness.Contains(t, refuse(t, ns, configMap("fail", "")), "denied the request", "could not be evaluated", "make the expression loop less")
	harness.Contains(t, apply(t, ns, configMap("ignore", "")), "Warning: policy "+ns+"-ignore, rule loop was skipped", "created")
	apply(t, ns, configMap("next", ""))

	controlplane.Eventually(t, func() error {
		if message := field(t, ns, "policy/"+ns+"-ignore", ".status.lastFailure.message"); !strings.Contains(message, "loop could not be evaluated on a ConfigMap") {
			return fmt.Errorf("lastFailure is %q", message)
		}
		return nil
	})
}

func TestExistingViolations(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, configMap("old", "size: huge"))
	policy := policyOn(ns, "size", "/configmaps", `
  validations: [{name: small, expression: "object.data.size == 'small'", message: must be small, fieldPath: data.size}]`)
	cluster.Enforce(t, policy)

	harness.Contains(t, apply(t, ns, configMap("old", "size: huge, note: a")), "Warning: data.size: already broken before this update: must be small")
	refuse(t, ns, configMap("old", "size: vast, note: a"))

	apply(t, ns, policy+"\n  existingViolations: Deny")
	cluster.WaitForPolicy(t, ns+"-size", v1alpha1.ReasonEnforced)
	refuse(t, ns, configMap("old", "size: huge, note: b"))

	// Finalizers can always come and go, but being deleted does not free an object from the rules.
	cluster.Run(t, "", "patch", "-n", ns, "configmap/old", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	cluster.Run(t, "", "delete", "-n", ns, "configmap/old", "--wait=false")
	refuse(t, ns, configMap("old", "size: vast"))
	cluster.Run(t, "", "patch", "-n", ns, "configmap/old", "-p", `{"metadata":{"finalizers":null}}`)
}

func TestMutations(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, policyOn(ns, "a", "apps/deployments", `
  defaults: [{path: "spec.template.spec.containers[*].workingDir", value: /srv}]`))
	cluster.Enforce(t, policyOn(ns, "b", "apps/deployments", `
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'add', path: '/spec/template/spec/containers/-', value: {'name': 'sidecar', 'image': 'helper:1'}}]"
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >
        Object{spec: Object.spec{template: Object.spec.template{spec: Object.spec.template.spec{
          containers: [Object.spec.template.spec.containers{name: 'app', args: ['--safe']}]}}}}`))
	document := `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: "web:1"}]}
`
	cluster.Run(t, document, "create", "-n", ns, "-f", "-")
	cluster.Run(t, document, "diff", "--server-side", "-n", ns, "-f", "-")
	cluster.Run(t, document, "replace", "-n", ns, "-f", "-")
	equal(t, "generation", field(t, ns, "deployment/web", ".metadata.generation"), "1")
	apply(t, ns, document)
	version := field(t, ns, "deployment/web", ".metadata.resourceVersion")
	apply(t, ns, document)
	equal(t, "resourceVersion", field(t, ns, "deployment/web", ".metadata.resourceVersion"), version)
	cluster.Run(t, "", "label", "-n", ns, "deployment/web", "touched=yes")
	equal(t, "containers", field(t, ns, "deployment/web", ".spec.template.spec.containers[*]['name','workingDir','args']"),
		`app sidecar /srv /srv ["--safe"]`)
}
