// Package e2e tests the real usher binary behind a real API server, mostly through kubectl.
package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

var cluster *harness.Cluster

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m, &cluster, controlplane.Options{}, "--exempt-namespaces", "listed"))
}

// policyOn is a Policy for one resource, written group/resource, in one namespace. The
// namespace's name starts the policy's, so that tests do not meet each other's policies.
func policyOn(namespace, name, resource, spec string) string {
	group, resource, _ := strings.Cut(resource, "/")
	return fmt.Sprintf(`
apiVersion: usher.dev/v1alpha1
kind: Policy
metadata: {name: %[1]s-%[2]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules:
    - {apiGroups: [%[3]q], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%[4]q]}
%[5]s`, namespace, name, group, resource, spec)
}

const requests = "autoscaling.x-k8s.io/provisioningrequests"

func template(name string, gpus int) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: PodTemplate
metadata: {name: %s}
template:
  spec:
    containers:
    - {name: train, image: trainer, resources: {limits: {nvidia.com/gpu: %d, cpu: 500m, memory: 1Ti}}}
`, name, gpus)
}

func request(name, templateName string, count int) string {
	return fmt.Sprintf(`
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: %s}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets:
  - {podTemplateRef: {name: %s}, count: %d}
`, name, templateName, count)
}

func configMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data)
}

// apply returns what a successful kubectl apply prints.
func apply(t *testing.T, namespace, document string, args ...string) string {
	t.Helper()
	return cluster.Run(t, yamlStream(document), append([]string{"apply", "-n", namespace, "-f", "-"}, args...)...)
}

// refuse returns what a refused kubectl apply prints.
func refuse(t *testing.T, namespace, document string, args ...string) string {
	t.Helper()
	return cluster.Refused(t, yamlStream(document), append([]string{"apply", "-n", namespace, "-f", "-"}, args...)...)
}

// yamlStream keeps kubectl from taking a document that starts with a brace for JSON.
func yamlStream(document string) string { return "---\n" + document }

func field(t *testing.T, namespace, object, jsonPath string) string {
	t.Helper()
	return cluster.Run(t, "", "get", "-n", namespace, object, "-o", "jsonpath={"+jsonPath+"}")
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}
