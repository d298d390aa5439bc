package reservation_test

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/test/controlplane"
)

func gpus(n int) string {
	return fmt.Sprintf(`containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: %d}}}]`, n)
}

// addPod creates a pod that is confined to the test's nodes.
func (f *fixture) addPod(name, spec string, changes ...func(*corev1.Pod)) *corev1.Pod {
	f.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.name, Name: name, Labels: map[string]string{"app": "worker"}}}
	f.parse(spec, &pod.Spec)
	if pod.Spec.NodeSelector == nil {
		pod.Spec.NodeSelector = map[string]string{}
	}
	pod.Spec.NodeSelector["pool"] = f.name
	for _, change := range changes {
		change(pod)
	}
	f.Create(pod)
	created := pod.DeepCopy()
	f.Cleanup(func() {
		f.Must(client.IgnoreNotFound(plane.Client.Delete(context.Background(), created, client.GracePeriodSeconds(0))))
	})
	return pod
}

// consuming does to a pod what admission would.
func consuming(request string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{budget.ConsumeAnnotations[0]: request}
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateReservation})
	}
}

func gated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateReservation})
}

func bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

func unschedulable(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

func (f *fixture) current(pod *corev1.Pod) *corev1.Pod {
	f.Helper()
	var current corev1.Pod
	f.Must(plane.Client.Get(f.Context(), client.ObjectKeyFromObject(pod), &current))
	return &current
}

func (f *fixture) awaitPod(pod *corev1.Pod, is func(*corev1.Pod) bool) *corev1.Pod {
	f.Helper()
	controlplane.Eventually(f, func() error {
		pod = f.current(pod)
		if !is(pod) {
			return fmt.Errorf("pod %s has gates %v, node %q and status %+v", pod.Name, pod.Spec.SchedulingGates, pod.Spec.NodeName, pod.Status)
		}
		return nil
	})
	return pod
}

func (f *fixture) awaitUngatedWithWarning(pod *corev1.Pod, reason, part string) {
	f.Helper()
	f.awaitPod(pod, func(pod *corev1.Pod) bool { return !gated(pod) })
	f.awaitEvent(pod, "Warning", reason, part)
}

// awaitHandedOver waits until count hand-overs have ended, and none is open.
func (f *fixture) awaitHandedOver(pr *request, count int) {
	f.Helper()
	controlplane.Eventually(f, func() error {
		f.refresh(pr)
		if d := pr.Status.ProvisioningClassDetails; string(d["HandedOverPods"]) != fmt.Sprint(count) || d["HandingOver"] != "" {
			return fmt.Errorf("want %d handed over, have %v", count, d)
		}
		return nil
	})
}

func (f *fixture) nodesOf(pods ...corev1.Pod) []string {
	var nodes []string
	for _, pod := range pods {
		nodes = append(nodes, pod.Spec.NodeName)
	}
	slices.Sort(nodes)
	return nodes
}
