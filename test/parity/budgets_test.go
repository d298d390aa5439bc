package parity

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// Each object is checked alone, since the server does not sum dry runs.
func TestBudgetsAnswerAlike(t *testing.T) {
	controlplane.UseShared(t)
	s, namespace := newServer(t), cluster.NewNamespace(t)
	b := cluster.Create(t, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
  spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, limits: {nvidia.com/gpu: 8}}}`, namespace))
	cluster.Run(t, "", "wait", "--for=condition=Ready", "budget/"+b.GetName())

	asking := func(gpus int) string {
		return fmt.Sprintf("containers: [{name: c, image: a, resources: {limits: {nvidia.com/gpu: %d}}}]", gpus)
	}
	pod := func(gpus int) string { return "apiVersion: v1, kind: Pod, spec: {" + asking(gpus) + "}" }
	deployment := func(replicas, gpus int) string {
		return fmt.Sprintf(`apiVersion: apps/v1, kind: Deployment,
  spec: {replicas: %d, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {%s}}}`, replicas, asking(gpus))
	}
	job := func(parallelism, gpus int) string {
		return fmt.Sprintf("apiVersion: batch/v1, kind: Job, spec: {parallelism: %d, template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, %s}}}", parallelism, asking(gpus))
	}
	cluster.Create(t, namespace, "{metadata: {name: running}, "+pod(3)+"}")
	cluster.Run(t, "", "wait", `--for=jsonpath={.status.used.nvidia\.com/gpu}=3`, "budget/"+b.GetName())

	for _, test := range []struct{ object, verdict, says string }{
		{pod(5), "admitted", "[] []"},
		{pod(6), "denied", "Pod running holds 3"},
		{deployment(6, 1), "admitted", "some pods will wait for room"},
		{deployment(9, 1), "denied", "lower its replicas"},
		{job(9, 1), "admitted", "will run in waves"},
		{job(1, 9), "denied", "none can start"},
	} {
		object := harness.Object(t, namespace, "{metadata: {name: a, labels: {a: b}}, "+test.object+"}")
		seen := compare(t, []*unstructured.Unstructured{object}, live(cluster.Kubeconfig), func(object *unstructured.Unstructured) answer {
			return s.answer(t, object, func(o *unstructured.Unstructured) error { return s.Create(t.Context(), o, client.DryRunAll) })
		})
		if !strings.HasPrefix(seen[0], test.verdict) || !strings.Contains(seen[0], test.says) {
			t.Errorf("want it %s with %q, got: %s", test.verdict, test.says, seen[0])
		}
	}
}
