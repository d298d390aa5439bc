package reservation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// Cluster Autoscaler adds no node for a pod that names a request, of whatever class. So a pod that finds no
// node, and that its request has nothing for, is detached from that request: it loses the annotations.

// Reasons of Events on such a pod.
const (
	reasonDetached      = "Detached"
	reasonDetachRefused = "DetachRefused"
)

// stuckConsumer is an ungated consumer for which the scheduler has found no node.
type stuckConsumer struct {
	// pod has only its identity and placement.
	pod     *corev1.Pod
	request client.ObjectKey
	since   time.Time
	// namesReserveClass goes by the pod's annotation.
	namesReserveClass bool
	// awaitsClaim means that the scheduler speaks of a volume's or a device's claim.
	awaitsClaim bool
}

func newUnschedulableStore() *trimcache.Store[corev1.Pod, stuckConsumer] {
	return trimcache.NewStore(asStuckConsumer, trimcache.Indexes[stuckConsumer]{
		byRequest: func(consumer *stuckConsumer) string { return consumer.request.String() },
	})
}

// asStuckConsumer returns nil for any other pod.
func asStuckConsumer(whole *corev1.Pod) *stuckConsumer {
	message := unschedulableMessage(whole)
	if message == "" || whole.Spec.NodeName != "" || whole.DeletionTimestamp != nil || podutil.IsPodTerminal(whole) || requestOf(whole).Name == "" {
		return nil
	}
	_, scheduled := podutil.GetPodCondition(&whole.Status, corev1.PodScheduled)
	return &stuckConsumer{
		pod: &corev1.Pod{ObjectMeta: identity(whole), Spec: placement(whole)}, request: requestOf(whole), since: scheduled.LastTransitionTime.Time,
		namesReserveClass: reserve.AnnotatedClass(whole.Annotations) == v1alpha1.ReserveClass,
		awaitsClaim:       strings.Contains(strings.ToLower(message), "claim"),
	}
}

// detach detaches those of pods that will get nothing from p.request, which is of any class, or nil.
func (r *reconciler) detach(ctx context.Context, p *pass, key types.NamespacedName, pods []*stuckConsumer) error {
	pods = slices.DeleteFunc(pods, func(c *stuckConsumer) bool { return r.inFlight.has(detachingOf(c.pod)) })
	switch {
	case len(pods) == 0:
		return nil
	case p.request == nil:
		// The request may be another provisioner's, and yet to come.
		if deleted, err := r.history.deletedAt(ctx, key); err != nil {
			return err
		} else if deleted.IsZero() {
			pods = slices.DeleteFunc(pods, func(c *stuckConsumer) bool { return !c.namesReserveClass })
		}
	case !isReserveClass(p.request):
		return nil
	case phaseOf(p.request) == phaseBooked && r.serving.Load() && len(handOverRecordOf(p.request).open) == 0:
		placeholders := r.placeholders.ByIndex(byRequest, key.String())
		pods = slices.DeleteFunc(pods, func(c *stuckConsumer) bool { return r.mayStillGetRoom(ctx, p, c, placeholders) })
	case phaseOf(p.request) != phaseOver:
		return nil
	}
	if len(pods) > 0 {
		p.wakeBy(p.now.Add(inFlightTTL)) // What is refused now may be admitted by then.
	}
	return tryAllInParallel(pods, func(c *stuckConsumer) error { return r.removeAnnotations(ctx, c) })
}

// mayStillGetRoom reports whether a pod may yet run in room that a provisioned request holds, or has just handed over.
func (r *reconciler) mayStillGetRoom(ctx context.Context, p *pass, c *stuckConsumer, placeholders []*corev1.Pod) bool {
	if due := c.since.Add(bindTimeout); p.now.Before(due) {
		p.wakeBy(due)
		return true
	}
	requests, mayUse := requestsOf(c.pod), nodeFilter(ctx, c.pod)
	return c.awaitsClaim || slices.ContainsFunc(placeholders, func(held *corev1.Pod) bool {
		var node corev1.Node
		return pod.Covers(requestsOf(held), requests) &&
			(r.cached.Get(ctx, client.ObjectKey{Name: held.Spec.NodeName}, &node, client.UnsafeDisableDeepCopy) != nil || mayUse(&node))
	})
}

// removeAnnotations goes through admission, because a budget then charges the pod apart from its request.
func (r *reconciler) removeAnnotations(ctx context.Context, c *stuckConsumer) error {
	annotations := map[string]any{}
	for _, name := range slices.Concat(budget.ConsumeAnnotations, reserve.ClassAnnotations) {
		annotations[name] = nil
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": c.pod.ResourceVersion, "annotations": annotations}})
	err := r.writer.Patch(ctx, &corev1.Pod{ObjectMeta: identity(c.pod)}, client.RawPatch(types.MergePatchType, patch))
	eventType, reason, outcome := corev1.EventTypeNormal, reasonDetached, "The pod no longer names it, so that an autoscaler may add a node"
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return nil // The cache is behind, and its next event brings another pass.
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		eventType, reason = corev1.EventTypeWarning, reasonDetachRefused
		outcome = "Cluster Autoscaler adds no node while the pod names it, and removing the annotation was refused: " + err.Error()
	case err != nil:
		return fmt.Errorf("removing the annotations of pod %s: %w", c.pod.Name, err)
	}
	r.inFlight.begin(detachingOf(c.pod))
	r.recorder.Eventf(c.pod, nil, eventType, reason, "Detach", "%s",
		clip.To(maxNote, fmt.Sprintf("ProvisioningRequest %.253q has no room for this pod. %s", c.request.Name, outcome)))
	return nil
}
