package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/test/controlplane"
)

const (
	// replicas is how many pods each ReplicaSet has.
	replicas     = 10
	podsPerNode  = 25
	productLabel = "nvidia.com/gpu.product"
)

var gpuClasses = []string{"h100", "a100"}

// cluster is the size of a large cluster. Each team has a namespace and a Budget.
type cluster struct{ teams, nodes, pods int }

func newCluster(scale float64) cluster {
	pods := max(1, int(50_000*scale))
	return cluster{teams: max(1, int(200*scale)), nodes: max(len(gpuClasses), pods/podsPerNode), pods: pods}
}

func teamName(number int) string { return fmt.Sprint("team-", number) }
func nodeName(number int) string { return fmt.Sprint("node-", number) }

// gpusOf gives a GPU to each pod of every fourth ReplicaSet of a team.
func (c cluster) gpusOf(number int) int {
	if set := number / replicas; (set/c.teams+set%c.teams)%4 == 0 {
		return 1
	}
	return 0
}

func (c cluster) gpus() (total int) {
	for i := range c.pods {
		total += c.gpusOf(i)
	}
	return total
}

// fill writes through the API server, so that objects have their defaults and managed fields. The
// client sends built-in kinds as protobuf.
func (c cluster) fill(ctx context.Context, cp *controlplane.ControlPlane) error {
	for _, step := range []struct {
		count int
		add   func(number int) error
	}{
		{len(gpuClasses), func(i int) error {
			return cp.Client.Create(ctx, &v1alpha1.GPUClass{
				ObjectMeta: metav1.ObjectMeta{Name: gpuClasses[i]},
				Spec:       v1alpha1.GPUClassSpec{ResourceName: gpu, NodeSelector: map[string]string{productLabel: gpuClasses[i]}},
			})
		}},
		{c.teams, func(i int) error { return addTeam(ctx, cp.Client, teamName(i)) }},
		{c.teams, func(i int) error {
			return cp.Client.Create(ctx, newBudget(teamName(i), corev1.ResourceList{
				gpu: amount(roomy), "gpuclass.usher.dev/h100": amount(roomy), corev1.ResourceCPU: amount(roomy), corev1.ResourceMemory: resource.MustParse("1Pi"),
			}))
		}},
		{c.nodes, func(i int) error {
			allocatable := corev1.ResourceList{gpu: amount(8), corev1.ResourceCPU: amount(96), corev1.ResourceMemory: resource.MustParse("1Ti")}
			return cp.AddNode(ctx, nodeName(i), allocatable, map[string]string{
				productLabel: gpuClasses[i%len(gpuClasses)], corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3), corev1.LabelOSStable: "linux",
			})
		}},
	} {
		if err := inParallel(ctx, step.count, step.add); err != nil {
			return err
		}
	}
	nodes := c.placement()
	return inParallel(ctx, c.pods, func(i int) error { return addPod(ctx, cp.Client, c.pod(i, nodes[i])) })
}

// placement gives each pod's node. It spreads those with a GPU evenly, and leaves one pod in fifty pending.
func (c cluster) placement() []string {
	nodes, placed := make([]string, c.pods), map[int]int{}
	for i := range nodes {
		if gpus := c.gpusOf(i); i%50 != 1 {
			nodes[i] = nodeName(placed[gpus] % c.nodes)
			placed[gpus]++
		}
	}
	return nodes
}

func (c cluster) pod(number int, node string) *corev1.Pod {
	set := number / replicas
	pod := teamPod(teamName(set%c.teams), set, c.gpusOf(number))
	owner := pod.Labels["app.kubernetes.io/name"] + "-" + pod.Labels["pod-template-hash"]
	pod.GenerateName, pod.Name, pod.Spec.NodeName = owner+"-", fmt.Sprintf("%s-%05d", owner, number), node
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "apps/v1", Kind: "ReplicaSet", Name: owner, UID: types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", set)), Controller: new(true),
	}}
	return pod
}

// addPod gives a bound pod the status that a kubelet would.
func addPod(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	if err := c.Create(ctx, pod); err != nil || pod.Spec.NodeName == "" {
		return err
	}
	now, status := metav1.Now(), &pod.Status
	status.Phase, status.StartTime, status.HostIP, status.PodIP, status.Conditions = corev1.PodRunning, &now, "192.0.2.1", "192.0.2.2", nil
	for _, condition := range []corev1.PodConditionType{
		corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for i, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Ready: true, Started: new(true), Image: container.Image,
			ImageID: fmt.Sprintf("%s@sha256:%064d", container.Image, i), ContainerID: fmt.Sprintf("containerd://%s%028d", pod.UID, i),
			State:              corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
			AllocatedResources: container.Resources.Requests, Resources: &container.Resources,
		})
	}
	return c.Status().Update(ctx, pod)
}
