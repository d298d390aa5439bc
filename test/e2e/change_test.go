package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// scalableCRD has its count of replicas in spec.size.
func scalableCRD(group string) string {
	return strings.Replace(crd(group, "Pool", "v1", "{type: object, properties: {size: {type: integer}}}"), "served: true,",
		"served: true, subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}},", 1)
}

func pool(group string, size int) string {
	return fmt.Sprintf("{apiVersion: %s/v1, kind: Pool, metadata: {name: p}, spec: {size: %d}}", group, size)
}

const smallPools = "  validations: [{name: small, expression: object.spec.size <= 3, message: too large}]"

func TestScalingIsJudgedAsAnUpdate(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	const group = "scaled.example.com"
	ns := cluster.NewNamespace(t)
	install(t, scalableCRD(group))
	apply(t, ns, pool(group, 6))
	for _, name := range []string{"web", "unselected", "excepted"} {
		apply(t, ns, deployment(name, "a", 6))
	}
	cluster.Run(t, "", "label", "-n", ns, "deployment/web", "deployment/excepted", "capped=yes")
	cluster.Enforce(t, policyOn(ns, "pools", group+"/pools", smallPools))
	cluster.Enforce(t, strings.Replace(policyOn(ns, "gpus", "apps/deployments", `
  matchConditions: [{name: workload, expression: "object.kind == 'Deployment'"}]
  validations: [{expression: "demand.resources['nvidia.com/gpu'].asInteger() <= 24", message: too large}]`),
		"resourceRules:", "objectSelector: {matchLabels: {capped: 'yes'}}\n    resourceRules:", 1))
	cluster.Create(t, "", exception(ns, ns+"-gpus", "names: [excepted]", time.Now().Add(time.Hour)))

	// The command sees what the webhook sees, the CRD's field included.
	for size, want := range map[int]int{5: 0, 7: 1} {
		if output, status := usher(t, "check", "--cluster", "--kubeconfig", cluster.Kubeconfig, "-n", ns, file(t, pool(group, size))); status != want || !strings.Contains(output, "too large") {
			t.Errorf("usher check of size %d: got status %d, want %d:\n%s", size, status, want, output)
		}
	}
	for _, workload := range []string{"deployment/web", "pools." + group + "/p"} {
		harness.Contains(t, cluster.Refused(t, "", "scale", "-n", ns, workload, "--replicas=7"), "too large")
		harness.Contains(t, cluster.Run(t, "", "scale", "-n", ns, workload, "--replicas=5"), "Warning: already broken before this update: too large")
		harness.Lacks(t, cluster.Run(t, "", "scale", "-n", ns, workload, "--replicas=0"), "Warning")
		harness.Contains(t, cluster.Refused(t, "", "scale", "-n", ns, workload, "--replicas=4"), "too large")
	}
	harness.Lacks(t, cluster.Run(t, "", "scale", "-n", ns, "deployment/unselected", "deployment/excepted", "--replicas=9"), "Warning")
}

func TestASidecarIsInsertedOnce(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	// This changes the sidecar, so the API server calls Usher a second time.
	apply(t, ns, "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}")
	cluster.Enforce(t, policyOn(ns, "sidecar", "/pods", `
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/spec/containers/-', value: Object.spec.containers{
          name: 'agent', image: 'agent', resources: Object.spec.containers.resources{limits: {'cpu': '0.25'}}}}]`))
	apply(t, ns, pod("p", "a"))
	equal(t, "the containers", field(t, ns, "pod/p", ".spec.containers[*].name}{.spec.containers[1].resources.limits.cpu"), "app agent250m")
}

func TestDebuggingIsNoCreateByItsSender(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, pod("p", "trusted/a"))
	cluster.Enforce(t, strings.Replace(policyOn(ns, "pods", "/pods", trustedImages+`
  - {name: creator, expression: "request.userInfo.username == 'deployer'", message: only the deployer creates pods}`), "[CREATE, UPDATE]", "[CREATE]", 1))

	harness.Contains(t, refuse(t, ns, pod("other", "trusted/a")), "only the deployer")
	harness.Lacks(t, cluster.Run(t, "", "debug", "-n", ns, "p", "--image=trusted/shell", "--profile=general"), "only the deployer")
	harness.Contains(t, cluster.Refused(t, "", "debug", "-n", ns, "p", "--image=other/shell", "--profile=general"), "1 violation\n  spec: use a trusted image")
}

func TestNamesHoldInADeleteCollection(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	cluster.Enforce(t, strings.Replace(policyOn(ns, "keep", "/configmaps", "  validations: [{expression: 'false', message: is kept}]"),
		"[CREATE, UPDATE]", "[DELETE], resourceNames: [excepted, kept]", 1))
	cluster.Create(t, "", exception(ns, ns+"-keep", "names: [excepted]", time.Now().Add(time.Hour)))
	deleteAll := []string{"delete", "--raw", "/api/v1/namespaces/" + ns + "/configmaps"}

	apply(t, ns, configMap("excepted", ""))
	cluster.Run(t, "", deleteAll...)
	apply(t, ns, configMap("kept", ""))
	harness.Contains(t, cluster.Refused(t, "", deleteAll...), "is kept")
}

func TestOneBadLabelCannotBecomeAnother(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	labelled := func(labels string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {" + labels + "}}}"
	}
	apply(t, ns, labelled("tier: legacy"))
	policy := policyOn(ns, "tier", "/configmaps", `  validations: [{expression: "object.metadata.labels.tier == 'dev'", message: is not dev}]`)
	cluster.Enforce(t, policy)

	harness.Contains(t, cluster.Refused(t, "", "label", "-n", ns, "configmap/c", "--overwrite", "tier=prod"), "is not dev")
	harness.Contains(t, cluster.Run(t, "", "label", "-n", ns, "configmap/c", "team=a"), "already broken")

	const test = "\n- {name: %[1]s, oldObject: %[2]s, object: %[3]s, expect: {verdict: %[1]s}}"
	tests := "policies: [" + file(t, policy) + "]\ntests:" + fmt.Sprintf(test, "Deny", labelled("tier: legacy"), labelled("tier: prod")) +
		fmt.Sprintf(test, "Warn", labelled("tier: legacy"), labelled("tier: legacy, team: a"))
	if output, status := usher(t, "test", file(t, strings.ReplaceAll(tests, "name: c,", "name: c, namespace: "+ns+","))); status != 0 {
		t.Errorf("usher test: got status %d:\n%s", status, output)
	}
}
