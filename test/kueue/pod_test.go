package kueue

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

// Kueue has more quota than the budget has room, and holds the queue at first.
const podQueue = `
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: pods}
spec: {nodeLabels: {pool: pods}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: pods}
spec:
  namespaceSelector: {}
  stopPolicy: Hold
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: pods, resources: [{name: nvidia.com/gpu, nominalQuota: 100}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: pods}
spec: {clusterQueue: pods}
`

func queuedPod(name, queue string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {kueue.x-k8s.io/queue-name: %s}}, spec: %s}`, name, queue, gpuPod)
}

func testQueuedPods(t *testing.T, cluster *harness.Cluster, kueue *controlplane.Process) {
	ns, admin := newTeam(t, cluster, 16), cluster.Tester(t)
	admin.Must(cluster.AddNode(t.Context(), "large", corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("64")}, map[string]string{"pool": "pods"}))
	cluster.Run(t, podQueue, "apply", "-n", ns, "-f", "-")
	awaitUsed := func(want string) {
		t.Helper()
		cluster.Run(t, "", "wait", "budget/"+ns, "--timeout=1m", `--for=jsonpath={.status.used.nvidia\.com/gpu}=`+want)
	}
	// awaitPods returns one of the queued pods that run.
	awaitPods := func(wantRunning, wantGated int) (running *corev1.Pod) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			var pods corev1.PodList
			admin.Must(cluster.Client.List(t.Context(), &pods, client.InNamespace(ns), client.HasLabels{"kueue.x-k8s.io/managed"}))
			bound, gated := 0, 0
			for i, pod := range pods.Items {
				if len(pod.Spec.SchedulingGates) > 0 {
					gated++
				} else if pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded {
					bound, running = bound+1, &pods.Items[i]
				}
			}
			if bound != wantRunning || gated != wantGated {
				return fmt.Errorf("%d pods run and %d are gated, want %d and %d", bound, gated, wantRunning, wantGated)
			}
			return nil
		})
		return running
	}

	// With 24 GPUs in the queue, a pod that goes round Kueue still has room.
	for _, name := range []string{"a", "b", "c"} {
		admin.Create(harness.Object(t, ns, queuedPod(name, "pods")))
	}
	direct := harness.Object(t, ns, "{apiVersion: v1, kind: Pod, metadata: {name: direct}, spec: "+gpuPod+"}")
	admin.Create(direct)
	awaitUsed("8")

	cluster.Run(t, "", "patch", "clusterqueue/pods", "--type=merge", "-p", `{"spec": {"stopPolicy": "None"}}`)
	cluster.Run(t, "", "wait", "clusterqueue/pods", "--timeout=1m", "--for=jsonpath={.status.admittedWorkloads}=3")
	controlplane.Eventually(t, func() error {
		if !strings.Contains(kueue.Output(), "would take "+ns+" to 24 of 16 nvidia.com/gpu") {
			return errors.New("no update by Kueue has been refused")
		}
		return nil
	})
	first := awaitPods(1, 2)
	awaitUsed("16")
	refused := map[string]string{"a": "b", "b": "c", "c": "a"}[first.Name]
	awaitWhy(t, cluster, ns, "pod/"+refused, "Waits for budget "+ns, "16 of 16 nvidia.com/gpu used", "Pod "+ns+"/direct")

	admin.Patch(first, `{"status": {"phase": "Succeeded"}}`)
	awaitPods(1, 1)
	admin.Delete(direct)
	awaitPods(2, 0)
	awaitUsed("16")
}
