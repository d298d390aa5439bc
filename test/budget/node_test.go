package budget

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/test/controlplane"
)

// addNode adds a node that only the team's scheduled pods tolerate, and returns its name.
func (tm *team) addNode(suffix string, allocatable corev1.ResourceList, labels map[string]string) string {
	tm.Helper()
	name := tm.namespace + "-" + suffix
	tm.must(tm.fleet.AddNode(tm.Context(), name, allocatable, labels, corev1.Taint{Key: tm.namespace, Effect: corev1.TaintEffectNoSchedule}))
	return name
}

// scheduled gives a pod to the real scheduler, for the team's nodes.
func (tm *team) scheduled(spec corev1.PodSpec) corev1.PodSpec {
	spec.SchedulerName, spec.Tolerations = "", []corev1.Toleration{{Key: tm.namespace, Operator: corev1.TolerationOpExists}}
	return spec
}

func (tm *team) setStatus(object client.Object, status string) error {
	return tm.client.Status().Patch(tm.Context(), object, client.RawPatch(types.StrategicMergePatchType, []byte(`{"status": `+status+`}`)))
}

func (tm *team) finish(pods ...*corev1.Pod) {
	tm.Helper()
	for _, pod := range pods {
		tm.must(tm.setStatus(pod.DeepCopy(), `{"phase": "Succeeded"}`))
	}
}

// onEachPodEvent calls handle for each version of each of the team's pods, in order, until the test ends.
func (tm *team) onEachPodEvent(handle func(pod *corev1.Pod, deleted bool)) {
	tm.Helper()
	events, err := tm.fleet.Client.Watch(tm.Context(), &corev1.PodList{}, client.InNamespace(tm.namespace))
	tm.must(err)
	var watching sync.WaitGroup
	tm.Cleanup(watching.Wait)
	watching.Go(func() {
		for event := range events.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				handle(pod, event.Type == watch.Deleted)
			}
		}
		if tm.Context().Err() == nil {
			tm.Error("the watch on pods ended early")
		}
	})
}

// runKubelet makes each bound pod ready, and removes each that is terminating.
func (tm *team) runKubelet() {
	tm.onEachPodEvent(func(pod *corev1.Pod, deleted bool) {
		var err error
		switch {
		case deleted || pod.Spec.NodeName == "":
		case pod.DeletionTimestamp != nil:
			err = tm.client.Delete(tm.Context(), pod, client.GracePeriodSeconds(0))
		case pod.Status.Phase == corev1.PodPending:
			err = tm.setStatus(pod, `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`)
		}
		if client.IgnoreNotFound(err) != nil && tm.Context().Err() == nil {
			tm.Error(err)
		}
	})
}

// podWatch has a team's unfinished pods.
type podWatch struct {
	tm   *team
	mu   sync.Mutex
	pods map[types.UID]*corev1.Pod
}

// neverAbove fails the test if at any moment the team's unfinished pods, bound or not, have more GPUs.
func (tm *team) neverAbove(limit int) *podWatch {
	w := &podWatch{tm: tm, pods: map[types.UID]*corev1.Pod{}}
	tm.onEachPodEvent(func(pod *corev1.Pod, deleted bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.pods[pod.UID] = pod; deleted || pod.Status.Phase == corev1.PodSucceeded {
			delete(w.pods, pod.UID)
		}
		if held := gpusOf(slices.Collect(maps.Values(w.pods))); held > limit {
			tm.Errorf("with %s, pods have %d GPUs, above the limit of %d", pod.Name, held, limit)
		}
	})
	return w
}

func gpusOf(pods []*corev1.Pod) (sum int) {
	for _, pod := range pods {
		sum += int(new(pod.Spec.Containers[0].Resources.Limits[gpu]).Value())
	}
	return sum
}

// await waits until the pods that wanted accepts have so many GPUs, and returns them.
func (w *podWatch) await(gpus int, wanted func(*corev1.Pod) bool) (pods []*corev1.Pod) {
	w.tm.Helper()
	controlplane.Eventually(w.tm, func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		pods = slices.DeleteFunc(slices.Collect(maps.Values(w.pods)), func(pod *corev1.Pod) bool { return !wanted(pod) })
		if got := gpusOf(pods); got != gpus {
			return fmt.Errorf("%d of %d pods have %d GPUs, want %d", len(pods), len(w.pods), got, gpus)
		}
		return nil
	})
	return pods
}

func anyPod(*corev1.Pod) bool { return true }

func isBound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// awaitObject reads an object until holds accepts it.
func (tm *team) awaitObject(object client.Object, what string, holds func() bool) {
	tm.Helper()
	controlplane.Eventually(tm, func() error {
		if err := tm.client.Get(tm.Context(), client.ObjectKeyFromObject(object), object); err != nil || holds() {
			return err
		}
		return fmt.Errorf("%s should %s, but is %+v", object.GetName(), what, object)
	})
}

func (tm *team) awaitBound(pods ...*corev1.Pod) {
	tm.Helper()
	for _, pod := range pods {
		tm.awaitObject(pod, "be bound", func() bool { return isBound(pod) })
	}
}

// awaitFailedCreates waits until the controller of a kind has reported so many refusals with a text,
// and returns all that it has reported.
func (tm *team) awaitFailedCreates(kind string, times int, text string) (messages string) {
	tm.Helper()
	controlplane.Eventually(tm, func() error {
		var events corev1.EventList
		tm.must(tm.client.List(tm.Context(), &events, client.MatchingFields{"reason": "FailedCreate", "involvedObject.kind": kind}))
		count := 0
		messages = ""
		for _, event := range events.Items {
			if messages += event.Message + "\n"; strings.Contains(event.Message, text) {
				count += int(max(event.Count, 1))
			}
		}
		if count < times {
			return fmt.Errorf("want %d refusals of a %s's pods with %q, got:\n%s", times, kind, text, messages)
		}
		return nil
	})
	return messages
}

// run creates workloads, and deletes them when the test ends, so that their controllers stop trying.
func (tm *team) run(workloads ...client.Object) {
	tm.Helper()
	for _, workload := range workloads {
		tm.create(workload)
		tm.Cleanup(func() { tm.must(client.IgnoreNotFound(tm.client.Delete(context.Background(), workload))) })
	}
}
