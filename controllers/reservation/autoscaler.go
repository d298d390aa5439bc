package reservation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// Cluster Autoscaler adds no node for a pod that has its consume annotation, whatever the request's class. So a
// consumer that finds no node has that annotation renamed to Usher's own. It stays a consumer, and is charged as before.

// Reasons of Events on such a pod.
const (
	reasonScaleUpAllowed = "ScaleUpAllowed"
	reasonScaleUpBlocked = "ScaleUpBlocked"
)

// stuckConsumer is a pod for which the scheduler has found no node, and that Cluster Autoscaler skips.
type stuckConsumer struct {
	// pod has only its identity.
	pod     *corev1.Pod
	request client.ObjectKey
	// namesReserveClass goes by the pod's annotation.
	namesReserveClass bool
}

func newUnschedulableStore() *trimcache.Store[corev1.Pod, stuckConsumer] {
	return trimcache.NewStore(asStuckConsumer, trimcache.Indexes[stuckConsumer]{
		byRequest: func(consumer *stuckConsumer) string { return consumer.request.String() },
	})
}

// asStuckConsumer returns nil for any other pod.
func asStuckConsumer(pod *corev1.Pod) *stuckConsumer {
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || podutil.IsPodTerminal(pod) || unschedulableMessage(pod) == "" ||
		!slices.ContainsFunc(budget.AutoscalerAnnotations, func(name string) bool { return pod.Annotations[name] != "" }) {
		return nil
	}
	return &stuckConsumer{
		pod: &corev1.Pod{ObjectMeta: identity(pod)}, request: requestOf(pod),
		namesReserveClass: reserve.AnnotatedClass(pod.Annotations) == v1alpha1.ReserveClass,
	}
}

// allowScaleUp leaves other provisioners' pods alone. p.request is of any class, or nil.
func (r *reconciler) allowScaleUp(ctx context.Context, p *pass, key types.NamespacedName, pods []*stuckConsumer) error {
	if len(pods) == 0 || p.request != nil && !isReserveClass(p.request) {
		return nil
	}
	if p.request == nil {
		// The request may be another provisioner's, and yet to come.
		if deleted, err := r.history.deletedAt(ctx, key); err != nil {
			return err
		} else if deleted.IsZero() {
			pods = slices.DeleteFunc(pods, func(c *stuckConsumer) bool { return !c.namesReserveClass })
		}
	}
	if len(pods) > 0 {
		p.wakeBy(p.now.Add(inFlightTTL)) // What is refused now may be admitted by then.
	}
	pods = slices.DeleteFunc(pods, func(c *stuckConsumer) bool { return r.inFlight.has(renamingOn(c.pod)) })
	return parallel.WriteAll(firstWrites(pods), func(c *stuckConsumer) error { return r.renameAnnotation(ctx, c) })
}

func (r *reconciler) renameAnnotation(ctx context.Context, c *stuckConsumer) error {
	annotations := map[string]any{budget.OwnConsumeAnnotation: c.request.Name}
	for _, name := range budget.AutoscalerAnnotations {
		annotations[name] = nil
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": c.pod.ResourceVersion, "annotations": annotations}})
	err := r.writer.Patch(ctx, c.pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
	eventType, reason, outcome := corev1.EventTypeNormal, reasonScaleUpAllowed, "so it is renamed to "+budget.OwnConsumeAnnotation
	switch {
	case commit.IsOutdated(err):
		return nil // The cache is behind, and its next event brings another pass.
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		eventType, reason = corev1.EventTypeWarning, reasonScaleUpBlocked
		outcome = fmt.Sprintf("and renaming it to %s was refused: %v", budget.OwnConsumeAnnotation, err)
	case err != nil:
		return fmt.Errorf("renaming the consume annotation of pod %s: %w", c.pod.Name, err)
	}
	r.inFlight.begin(renamingOn(c.pod))
	r.recorder.Eventf(c.pod, nil, eventType, reason, "Annotate", "%s",
		clip.To(condition.MaxMessage, "Cluster Autoscaler adds no node for a pod that has its consume annotation, "+outcome))
	return nil
}
