package e2e

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestAMutationLandsWhereThisServerAllowsIt(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, pod("p", "a"))
	apply(t, ns, strings.Replace(job("j", "a"), "spec: {template", "spec: {suspend: true, template", 1))
	// Whether a suspended Job's resources can change depends on the release.
	const memory = `{"spec":{"template":{"spec":{"containers":[{"name":"app","resources":{"limits":{"memory":"1Gi"}}}]}}}}`
	_, err := cluster.Kubectl(t.Context(), "", "patch", "-n", ns, "job/j", "--dry-run=server", "-p", memory)
	resizable := err == nil

	cluster.Enforce(t, policyOn(ns, "debug", "/pods/ephemeralcontainers", `
  defaults: [{path: "spec.ephemeralContainers[*].workingDir", value: /srv}]`))
	cluster.Enforce(t, policyOn(ns, "jobs", "batch/jobs", `
  defaults:
  - {path: spec.template.spec.nodeSelector.pool, value: batch}
  - {path: "spec.template.spec.containers[*].resources.limits.memory", value: 1Gi}
  - {path: "spec.template.spec.containers[*].workingDir", value: /srv}`))

	cluster.Run(t, "", "debug", "-n", ns, "p", "--image=shell", "--profile=baseline")
	equal(t, "the debug container's directory", field(t, ns, "pod/p", ".spec.ephemeralContainers[0].workingDir"), "/srv")

	output := cluster.Run(t, "", "label", "-n", ns, "job/j", "a=b")
	harness.Contains(t, output, "Warning: spec.template.spec.containers[0].workingDir: a policy's mutation was left out")
	equal(t, "the node selector", field(t, ns, "job/j", ".spec.template.spec.nodeSelector.pool"), "batch")
	want := "1Gi"
	if !resizable {
		want = ""
		harness.Contains(t, output, "Warning: spec.template.spec.containers[0].resources.limits.memory: ")
	}
	equal(t, "the memory limit", field(t, ns, "job/j", ".spec.template.spec.containers[0].resources.limits.memory"), want)
}

func TestAMutationLandsWhereATransitionRuleAllowsIt(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	install(t, crd("landing.example.com", "Dial", "v1", `{type: object, properties: {
      up: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]},
      down: {type: integer, x-kubernetes-validations: [{rule: self <= oldSelf}]}}}`))
	controlplane.Eventually(t, func() error {
		_, err := cluster.Kubectl(t.Context(), "", "explain", "dials.spec.up")
		return err
	})
	apply(t, ns, "{apiVersion: landing.example.com/v1, kind: Dial, metadata: {name: d}, spec: {up: 1, down: 1}}")
	cluster.Enforce(t, policyOn(ns, "dials", "landing.example.com/dials", `
  mutations:
  - patchType: JSONPatch
    jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/up', value: 2}, JSONPatch{op: 'add', path: '/spec/down', value: 2}]"}`))

	harness.Contains(t, cluster.Run(t, "", "label", "-n", ns, "dial/d", "a=b"), "Warning: spec.down: a policy's mutation was left out")
	equal(t, "the spec", field(t, ns, "dial/d", ".spec"), `{"down":1,"up":2}`)
}
