// Package kueue runs workloads and plain pods through real Kueue with its webhooks, Usher, and the real scheduler and Job controller.
package kueue

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
	"github.com/usher-k8s/usher/test/harness"
)

const queues = `
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: any}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata: {name: reserve}
spec: {provisioningClassName: reserve.usher.dev, managedResources: [nvidia.com/gpu]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: reserve}
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: reserve}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: gpus}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 100}]}]
  admissionChecksStrategy: {admissionChecks: [{name: reserve}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: gpus}
spec: {clusterQueue: gpus}
`

const gpuPod = "{restartPolicy: Never, containers: [{name: train, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]}"

// Its gang label must change nothing, since it has a queue.
const job = `
apiVersion: batch/v1
kind: Job
metadata: {name: train, labels: {kueue.x-k8s.io/queue-name: gpus, usher.dev/gang: "true"}}
spec: {parallelism: 2, completions: 2, template: {spec: ` + gpuPod + `}}
`

func TestKueue(t *testing.T) {
	cluster := harness.NewCluster(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	kueue := startKueue(t, cluster)
	t.Run("a Job lands on the nodes that Kueue reserved", func(t *testing.T) { testReservedJob(t, cluster) })
	t.Run("a pod is charged when Kueue lifts its gate", func(t *testing.T) { testQueuedPods(t, cluster, kueue) })
	t.Run("pods that Kueue gates get a hand-over", func(t *testing.T) { testPodHandOver(t, cluster) })
	t.Run("other queues do not depend on Usher", func(t *testing.T) { testWhileUsherIsDown(t, cluster) })
}

// newTeam makes a namespace with a Budget of the same name.
func newTeam(t *testing.T, cluster *harness.Cluster, gpus int) string {
	t.Helper()
	ns := cluster.NewNamespace(t)
	cluster.Create(t, "", fmt.Sprintf(`{apiVersion: usher.dev/v1alpha1, kind: Budget, metadata: {name: %[1]s},
  spec: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, limits: {nvidia.com/gpu: %d}}}`, ns, gpus))
	cluster.Run(t, "", "wait", "budget/"+ns, "--for=condition=Ready", "--timeout=2m")
	return ns
}

func testReservedJob(t *testing.T, cluster *harness.Cluster) {
	ns := newTeam(t, cluster, 16)
	addNode := func(name string) {
		t.Helper()
		if err := cluster.AddNode(t.Context(), name, corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}, nil); err != nil {
			t.Fatal(err)
		}
	}
	awaitNodes := func(want []string, opts ...client.ListOption) {
		t.Helper()
		controlplane.Eventually(t, func() error {
			var pods corev1.PodList
			if err := cluster.Client.List(t.Context(), &pods, opts...); err != nil {
				return err
			}
			var nodes []string
			for _, pod := range pods.Items {
				nodes = append(nodes, pod.Spec.NodeName)
			}
			if slices.Sort(nodes); !slices.Equal(want, nodes) {
				return fmt.Errorf("pods of %v are on other nodes (-want +got):\n%s", opts, cmp.Diff(want, nodes))
			}
			return nil
		})
	}
	placeholders := client.InNamespace("usher-reservations")

	// A default must not make Kueue think that its request has the wrong parameters, and a budget
	// must let Kueue's writes to the templates through.
	cluster.Enforce(t, `{apiVersion: usher.dev/v1alpha1, kind: Policy, metadata: {name: booking}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [autoscaling.x-k8s.io], apiVersions: [v1], operations: [CREATE], resources: [provisioningrequests]}]},
  defaults: [{path: spec.parameters.BookingSeconds, value: "900"}]}}`)
	cluster.Run(t, queues, "apply", "-n", ns, "-f", "-")

	// With half of the capacity, the Job waits.
	addNode("a")
	cluster.Run(t, job, "apply", "-n", ns, "-f", "-")
	awaitNodes([]string{"", "a"}, placeholders)
	awaitNodes(nil, client.InNamespace(ns))
	request := cluster.Run(t, "", "get", "-n", ns, "provreq", "-o=jsonpath={.items[*].metadata.uid}")
	awaitWhy(t, cluster, ns, "job/train", "Waits for Kueue, in the queue gpus", "Waits for capacity", "1 of 2 pods placed")

	// The rival is older than the Job's pods and wants node a, which it would get in any gap.
	rival := "{apiVersion: v1, kind: Pod, metadata: {name: rival}, spec: " +
		strings.Replace(gpuPod, "{", "{nodeSelector: {kubernetes.io/hostname: a}, ", 1) + "}"
	controlplane.Eventually(t, func() error { return cluster.Client.Create(t.Context(), harness.Object(t, "default", rival)) })
	addNode("b")

	awaitNodes([]string{"a", "b"}, client.InNamespace(ns))
	awaitNodes(nil, placeholders)
	awaitNodes([]string{""}, client.InNamespace("default"))
	harness.Contains(t, cluster.Run(t, "", "get", "-n", ns, "provreq", "-o=jsonpath={.items[*].metadata.uid} {.items[*].spec.parameters}"),
		request+` {"BookingSeconds":"900"}`)
	harness.Lacks(t, cluster.Run(t, "", "get", "-n", ns, "job/train", "-o=jsonpath={.spec.template}"), "usher.dev/gang")
	awaitOutput(t, cluster, "Workload", "get", "-n", ns, "provreq", "-o=jsonpath={.items[*].metadata.ownerReferences[*].kind}")
	awaitOutput(t, cluster, "", "get", "-n", ns, "events", "--field-selector=reportingComponent=usher.dev/gang", "-o=jsonpath={.items[*].reason}")
	harness.Contains(t, cluster.Run(t, "", "get", "budget/"+ns), "nvidia.com/gpu 16/16")
}
