package reservation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/usher-k8s/usher/internal/capacity/reserve/resourcequota"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// fate is how a consumer ends, as far as that is certain.
type fate int

const (
	running fate = iota
	succeeded
	// failed is also the fate of a pod that is deleted or evicted.
	failed
	// preempted means that the pod's room is meant for another pod.
	preempted
)

// occupant is a pod that names a request, at any time from its creation until it is gone.
type occupant struct {
	request types.NamespacedName
	token   token
	fate    fate
	// node is where the pod is bound, or else nominated.
	node  string
	bound bool
	gated bool
	// terminal, deleting and stopped say how far the pod's end has come. A stopped pod has no container left to run.
	terminal, deleting, stopped bool
	// requests is set only while the pod holds room.
	requests corev1.ResourceList
	// quota is set until the pod is terminal.
	quota resourcequota.Pod
}

// holdsRoom reports whether the scheduler counts the pod on its node. A pod that is gone is nil.
func (o *occupant) holdsRoom() bool { return o != nil && o.bound && !o.terminal }

func newOccupantStore() *trimcache.Store[corev1.Pod, occupant] {
	return trimcache.NewStore(occupantOf, trimcache.Indexes[occupant]{
		byRequest: func(o *occupant) string { return o.request.String() },
		byNode:    func(o *occupant) string { return o.node },
	})
}

func occupantOf(pod *corev1.Pod) *occupant {
	request := requestOf(pod)
	if request.Name == "" {
		return nil
	}
	o := &occupant{
		request: request, token: tokenOf(string(pod.UID)), node: nodeOf(pod), bound: pod.Spec.NodeName != "",
		terminal: podutil.IsPodTerminal(pod), deleting: pod.DeletionTimestamp != nil, gated: len(pod.Spec.SchedulingGates) > 0,
	}
	o.fate, o.stopped = fateOf(pod)
	if !o.terminal {
		o.quota = resourcequota.PodOf(&pod.Spec)
	}
	if o.holdsRoom() {
		o.requests = requestsOf(pod)
	}
	return o
}

// nodeOf returns the node that pod is bound to, or else nominated for.
func nodeOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName
	}
	return pod.Status.NominatedNodeName
}

// fateOf goes by the earliest sign. A kubelet reports that the containers have ended before it changes the phase,
// and it is the phase that frees the room.
func fateOf(pod *corev1.Pod) (_ fate, stopped bool) {
	var inits []corev1.Container
	for _, c := range pod.Spec.InitContainers {
		if !podutil.IsRestartableInitContainer(&c) {
			inits = append(inits, c)
		}
	}
	_, initFailed := endedForGood(pod, inits, pod.Status.InitContainerStatuses)
	ended, oneFailed := endedForGood(pod, pod.Spec.Containers, pod.Status.ContainerStatuses)
	stopped = initFailed || ended > 0 && ended == len(pod.Spec.Containers)

	_, disruption := podutil.GetPodCondition(&pod.Status, corev1.DisruptionTarget)
	disrupted := disruption != nil && disruption.Status == corev1.ConditionTrue
	switch {
	case disrupted && disruption.Reason == corev1.PodReasonPreemptionByScheduler:
		return preempted, stopped
	case disrupted, pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodFailed, initFailed, oneFailed:
		return failed, stopped
	case stopped, pod.Status.Phase == corev1.PodSucceeded:
		return succeeded, stopped
	}
	return running, false
}

// endedForGood counts the containers that have terminated and will not be started again.
func endedForGood(pod *corev1.Pod, containers []corev1.Container, statuses []corev1.ContainerStatus) (count int, oneFailed bool) {
	for _, status := range statuses {
		ended := status.State.Terminated
		if ended == nil {
			continue
		}
		i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
		if i >= 0 && !podutil.ContainerShouldRestart(containers[i], pod.Spec, ended.ExitCode) {
			count, oneFailed = count+1, oneFailed || ended.ExitCode != 0
		}
	}
	return count, oneFailed
}

// occupantsOf returns the cached pods that name a request. They are shared, not copies.
func (r *reconciler) occupantsOf(key types.NamespacedName) map[token]*occupant {
	all := r.occupants.ByIndex(byRequest, key.String())
	byToken := make(map[token]*occupant, len(all))
	for _, o := range all {
		byToken[o.token] = o
	}
	return byToken
}
