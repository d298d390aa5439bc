package kueue

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: serve, labels: {kueue.x-k8s.io/queue-name: gpus}},
  spec: {selector: {matchLabels: {app: serve}}, template: {metadata: {labels: {app: serve}},
    spec: {nodeSelector: {pool: handover}, containers: [{name: serve, image: server, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}`

// awaitOutput waits until kubectl prints want.
func awaitOutput(t *testing.T, cluster *harness.Cluster, want string, args ...string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		if got := cluster.Run(t, "", args...); strings.TrimSpace(got) != want {
			return fmt.Errorf("kubectl %s prints %q, want %q", strings.Join(args, " "), got, want)
		}
		return nil
	})
}

// awaitWhy waits until usher why prints each of parts.
func awaitWhy(t *testing.T, cluster *harness.Cluster, ns, object string, parts ...string) {
	t.Helper()
	controlplane.Eventually(t, func() error {
		stdout, stderr, _ := harness.Exec(t, "", "why", object, "-n", ns, "--kubeconfig", cluster.Kubeconfig)
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(stdout, part) }) {
			return fmt.Errorf("want %q in:\n%s%s", parts, stdout, stderr)
		}
		return nil
	})
}

// gatesOf has the API server admit a pod in a dry run, and returns its gates.
func gatesOf(t *testing.T, cluster *harness.Cluster, ns, pod string) string {
	t.Helper()
	return cluster.Run(t, pod, "create", "-n", ns, "-f", "-", "--dry-run=server", "-o=jsonpath={.spec.schedulingGates[*].name}")
}

func testPodHandOver(t *testing.T, cluster *harness.Cluster) {
	ns, admin := newTeam(t, cluster, 24), cluster.Tester(t)
	cluster.Run(t, queues, "apply", "-n", ns, "-f", "-")
	inPool := func(pod string) string {
		return strings.Replace(pod, "restartPolicy", "nodeSelector: {pool: handover}, restartPolicy", 1)
	}
	addNode := func(name string) {
		t.Helper()
		admin.Must(cluster.AddNode(t.Context(), name, corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}, map[string]string{"pool": "handover"}))
	}
	harness.Contains(t, gatesOf(t, cluster, ns, queuedPod("p", "gpus")), "kueue.x-k8s.io/admission", "usher.dev/reservation")
	harness.Lacks(t, gatesOf(t, cluster, ns, strings.Replace(queuedPod("p", "gpus"), "nvidia.com/gpu", "cpu", 1)), "usher.dev")

	// A group of two holds one node and waits for the other.
	addNode("h1")
	for _, name := range []string{"first", "second"} {
		admin.Create(harness.Object(t, ns, inPool(strings.Replace(queuedPod(name, "gpus"), "labels: {",
			`annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}, labels: {kueue.x-k8s.io/pod-group-name: pair, `, 1))))
	}
	awaitOutput(t, cluster, "1", "get", "-n", ns, "provreq", "-o=jsonpath={.items[*].status.provisioningClassDetails.PlacedPods}")

	awaitWhy(t, cluster, ns, "po/first", "Waits for Kueue, in the queue gpus", "admission check reserve is Pending", "Kueue waits for ProvisioningRequest", "8 of 8 nvidia.com/gpu used")

	// The rival would get node h1 in any gap.
	rivals := cluster.NewNamespace(t)
	admin.Create(harness.Object(t, rivals, "{apiVersion: v1, kind: Pod, metadata: {name: rival}, spec: "+
		strings.Replace(gpuPod, "{", "{nodeSelector: {kubernetes.io/hostname: h1}, ", 1)+"}"))
	addNode("h2")
	for _, node := range []string{"h1", "h2"} {
		awaitOutput(t, cluster, node, "get", "-n", ns, "pods", "--field-selector=spec.nodeName="+node, "-o=jsonpath={.items[*].spec.nodeName}")
	}

	addNode("h3")
	cluster.Run(t, deployment, "apply", "-n", ns, "-f", "-")
	awaitOutput(t, cluster, "h3", "get", "-n", ns, "pods", "-l", "app=serve", "-o=jsonpath={.items[*].spec.nodeName}")
	awaitOutput(t, cluster, "Pod Pod Pod", "get", "-n", ns, "events", "--field-selector=reason=HandedOver", "-o=jsonpath={.items[*].involvedObject.kind}")
	awaitOutput(t, cluster, "", "get", "-n", "usher-reservations", "pods", "-o=name")
	awaitOutput(t, cluster, "", "get", "-n", rivals, "pod/rival", "-o=jsonpath={.spec.nodeName}")
	awaitOutput(t, cluster, "24", "get", "budget/"+ns, `-o=jsonpath={.status.used.nvidia\.com/gpu}`)
}

func testWhileUsherIsDown(t *testing.T, cluster *harness.Cluster) {
	ns, admin := cluster.NewNamespace(t), cluster.Tester(t)
	cluster.Run(t, queues+"---"+strings.Replace(podQueue, "Hold", "None", 1), "apply", "-n", ns, "-f", "-")
	harness.Lacks(t, gatesOf(t, cluster, ns, queuedPod("p", "pods")), "usher.dev")

	admin.Must(cluster.AddNode(t.Context(), "spare", corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}, map[string]string{"pool": "pods"}))
	admin.Must(cluster.Usher.Stop(t.Context()))
	harness.Lacks(t, gatesOf(t, cluster, ns, queuedPod("p", "gpus")), "usher.dev")
	admin.Create(harness.Object(t, ns, queuedPod("plain", "pods")))
	cluster.Run(t, "", "wait", "-n", ns, "pod/plain", "--for=condition=PodScheduled", "--timeout=1m")
}
