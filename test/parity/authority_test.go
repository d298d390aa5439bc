package parity

import (
	"fmt"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

func TestTheFilesDoNotLiftTheClustersRules(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "!has(object.data.zone)")
	args, zoned := live(cluster.Kubeconfig, "-n", namespace), configMap("a", "zone: a")
	wantStatus(t, 1, zoned+fmt.Sprintf(`---
{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: %s}, spec: {validations: [{expression: "true"}],
 matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}}}`, namespace),
		args, "breaks the rule", "in the cluster, which still holds")
	wantStatus(t, 1, zoned+fmt.Sprintf(`---
{apiVersion: usher.dev/v1alpha1, kind: PolicyException, metadata: {name: %[1]s}, spec: {policy: %[1]s, reason: moving, expiresAt: "2999-01-01T00:00:00Z"}}`, namespace),
		args, "breaks the rule", "waives nothing in this run")
}

func TestABareNamespaceKeepsItsLabels(t *testing.T) {
	controlplane.UseShared(t)
	namespace := cluster.NewNamespace(t)
	cluster.Run(t, "", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=baseline")
	bare := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n", namespace)
	const pod = "---\n{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostPID: true, containers: [{name: a, image: a}]}}"
	wantStatus(t, 1, bare+pod, live(cluster.Kubeconfig, "-n", namespace), "violates PodSecurity")

	cluster.Run(t, bare, "apply", "-f", "-")
	harness.Contains(t, cluster.Run(t, "", "get", "namespace", namespace, "--show-labels"), "enforce=baseline")
}

func TestTheContextsNamespaceIsTheDefault(t *testing.T) {
	controlplane.UseShared(t)
	namespace := enforce(t, "!has(object.data.zone)")
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config.Contexts[config.CurrentContext].Namespace = namespace
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, kubeconfig); err != nil {
		t.Fatal(err)
	}
	wantStatus(t, 1, configMap("a", "zone: a"), live(kubeconfig), namespace+"/a")
	wantStatus(t, 0, configMap("a", "zone: a"), live(kubeconfig, "-n", "default"))
}
