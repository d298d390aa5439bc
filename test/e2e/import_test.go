package e2e

import (
	"fmt"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestImportFromTheCluster(t *testing.T) {
	t.Parallel()
	controlplane.UseShared(t)
	ns := cluster.NewNamespace(t)
	apply(t, ns, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterpolicies.kyverno.io}
spec:
  group: kyverno.io
  scope: Cluster
  names: {kind: ClusterPolicy, plural: clusterpolicies}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`)
	defer cluster.Run(t, "", "delete", "crd", "clusterpolicies.kyverno.io")
	cluster.Run(t, "", "wait", "--for=condition=Established", "crd/clusterpolicies.kyverno.io")
	apply(t, ns, `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: `+ns+`-owner}
spec:
  validationFailureAction: Enforce
  rules:
  - name: owner
    match: {resources: {kinds: [ConfigMap], names: [app*], namespaces: [`+ns+`]}}
    validate: {message: "{{request.name}} needs an owner", pattern: {data: {owner: "?*"}}}`)

	// Other tests may have native policies here, so only this one is applied.
	folder := t.TempDir()
	_, said, status := harness.Exec(t, "", "import", "--cluster", "--kubeconfig", cluster.Kubeconfig, "--output-dir", folder)
	if status > 1 {
		t.Fatalf("exit status %d:\n%s", status, said)
	}
	harness.Contains(t, said, "no Policy applies to built-in kinds in kube-system, listed")
	file := fmt.Sprintf("%s/%s-owner.yaml", folder, ns)
	cluster.Run(t, "", "apply", "-f", file)
	defer cluster.Run(t, "", "delete", "-f", file)
	cluster.WaitForPolicy(t, ns+"-owner", "Enforced")

	harness.Contains(t, refuse(t, ns, configMap("app", "a: b")), "app needs an owner")
	apply(t, ns, configMap("app", "owner: ana"))
	apply(t, ns, configMap("other", "a: b"))
}
