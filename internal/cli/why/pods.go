package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/kueue"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

func (q *inquiry) explainPod(ctx context.Context, pod *corev1.Pod) {
	switch {
	case podutil.IsPodTerminal(pod):
		q.answer.Summary = "it has finished, in phase " + string(pod.Status.Phase)
		return
	case pod.DeletionTimestamp != nil:
		q.answer.Summary = "it is being deleted"
		return
	case pod.Spec.NodeName != "":
		q.answer.Summary = "it is on node " + pod.Spec.NodeName
	default:
		q.answer.Summary = "it has no node"
	}
	if gang.IsGated(&pod.Spec) && !isBehindOtherGate(pod) {
		q.explainGang(ctx, q.withAncestors(ctx, newFamily(pod), pod), 1)
	}
	q.explainPods(ctx, []*corev1.Pod{pod})
}

// obstacle is what a pod itself says that it waits for. Pods with the same one are explained together.
type obstacle struct {
	cause         Cause
	name, message string
}

// obstaclesOf leaves out a gang's gate, which is explained for the gang as a whole.
func obstaclesOf(pod *corev1.Pod) (found []obstacle) {
	for _, gate := range pod.Spec.SchedulingGates {
		switch {
		case strings.HasPrefix(gate.Name, kueue.Group+"/"):
			if queued := (obstacle{cause: Kueue, name: pod.Labels[kueue.LabelQueue]}); !slices.Contains(found, queued) {
				found = append(found, queued)
			}
		case gate.Name == v1alpha1.GateReservation && len(pod.Spec.SchedulingGates) == 1:
			found = append(found, obstacle{cause: Request, name: budget.Consumed(pod.Annotations)})
		case gate.Name != v1alpha1.GateReservation && gate.Name != v1alpha1.GateGang:
			found = append(found, obstacle{Gate, gate.Name, "the scheduling gate is not Usher's, and whoever added it must lift it"})
		}
	}
	_, scheduled := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		return found
	case pod.Spec.NodeName != "":
		return kubeletObstacles(pod)
	case scheduled != nil && scheduled.Reason == corev1.PodReasonUnschedulable:
		words, _, _ := strings.Cut(scheduled.Message, " preemption: ")
		return []obstacle{{cause: Capacity, message: words}}
	case scheduled != nil && scheduled.Reason == corev1.PodReasonSchedulerError:
		return []obstacle{{Scheduler, pod.Spec.SchedulerName, scheduled.Message}}
	}
	return []obstacle{{Scheduler, pod.Spec.SchedulerName, "the scheduler has not tried the pod yet; if this lasts, check that it runs and that the pod's claims exist"}}
}

// kubeletObstacles says why a pod that has a node has not started.
func kubeletObstacles(pod *corev1.Pod) []obstacle {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && pod.Status.Phase == corev1.PodPending {
			return []obstacle{{cause: Kubelet, message: strings.TrimSuffix(fmt.Sprintf("container %s: %s: %s", container.Name, waiting.Reason, waiting.Message), ": ")}}
		}
	}
	return nil
}

// maxObstacles bounds the reads for a workload whose pods each wait for something else.
const maxObstacles = 20

// explainPods takes unfinished pods, and explains their commonest obstacles first.
func (q *inquiry) explainPods(ctx context.Context, pods []*corev1.Pod) {
	var order []obstacle
	behind := map[obstacle][]*corev1.Pod{}
	for _, pod := range pods {
		for _, o := range obstaclesOf(pod) {
			if behind[o] == nil {
				order = append(order, o)
			}
			behind[o] = append(behind[o], pod)
		}
	}
	slices.SortStableFunc(order, func(a, b obstacle) int { return cmp.Compare(len(behind[b]), len(behind[a])) })
	if len(order) > maxObstacles {
		q.note(fmt.Sprintf("showing the %d commonest of %d waits; ask about a pod to see its own", maxObstacles, len(order)))
	}
	for _, o := range order[:min(len(order), maxObstacles)] {
		w := Wait{For: o.cause, Name: o.name, Message: o.message, Pods: len(behind[o])}
		switch o.cause {
		case Kueue:
			q.explainQueue(ctx, w, newFamily(behind[o]...), behind[o][0])
		case Request:
			q.add(q.consumerWait(ctx, w, behind[o][0]))
		case Capacity:
			q.add(q.withNodeHolders(ctx, w, &behind[o][0].Spec))
		default:
			q.add(w)
		}
	}
}

// consumerWait explains a pod whose last gate is Usher's, with the message that its Events have.
func (q *inquiry) consumerWait(ctx context.Context, w Wait, pod *corev1.Pod) Wait {
	var request *provreqv1.ProvisioningRequest
	if len(validation.IsDNS1123Subdomain(w.Name)) == 0 {
		stored := &provreqv1.ProvisioningRequest{}
		if err := q.Reader.Get(ctx, q.key(w.Name), stored); q.succeeded(err, "get provisioningrequests, so the request's state is unknown") {
			request = stored
		} else if apierrors.IsForbidden(err) {
			w.Message = fmt.Sprintf("the pod is gated until ProvisioningRequest %q hands it a place", w.Name)
			return w
		}
	}
	ended := request == nil || reserve.IsOver(request)
	switch {
	case w.Name == "", ended && !reserve.RunsToCompletion(&pod.Spec),
		request != nil && (request.Spec.ProvisioningClassName != v1alpha1.ReserveClass || ended && reserve.WasProvisioned(request)):
		return Wait{For: Usher, Pods: w.Pods, Message: "the gate " + v1alpha1.GateReservation + " is yet to be lifted" + checkControllers}
	case !ended && reserve.WasProvisioned(request):
		return Wait{For: Usher, Pods: w.Pods, Message: fmt.Sprintf("ProvisioningRequest %q is yet to hand over a place: %s", w.Name, provisioned(request).Message)}
	case !ended:
		pods := w.Pods
		w = q.requestWait(ctx, request)
		w.Pods = pods
		w.Message = reserve.WaitOf(request.Name, request).Message
	default:
		w.Message = reserve.WaitOf(w.Name, request).Message
	}
	return w
}

const checkControllers = "; if this lasts, check that Usher's controllers run"
