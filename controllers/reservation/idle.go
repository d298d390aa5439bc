package reservation

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// A watch of pods makes the API server encode and send every write to one. So the controller starts its own only
// when there is a request of the reserve class, or a pod that an earlier request has left behind.

// onReserveRequest calls found for each request of the reserve class that is or comes into the cache.
func onReserveRequest(ctx context.Context, objects cache.Cache, found func()) error {
	informer, err := objects.GetInformer(ctx, &provreqv1.ProvisioningRequest{})
	if err != nil {
		return err
	}
	notify := func(object any) {
		if pr, ok := object.(*provreqv1.ProvisioningRequest); ok && isReserveClass(pr) {
			found()
		}
	}
	// A request that takes the place of another of its name may come as an update.
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: notify, UpdateFunc: func(_, object any) { notify(object) }})
	return err
}

// awaitStrayPod returns once there is a placeholder or a gated pod, or that cannot be told, or ctx ends. A gated pod may
// come with no request, as from a backup.
func (r *reconciler) awaitStrayPod(ctx context.Context, interval time.Duration) {
	_ = wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		var placeholders corev1.PodList
		if err := r.live.List(ctx, &placeholders, client.InNamespace(r.pods.Namespace), client.Limit(1)); err != nil || len(placeholders.Items) > 0 {
			return true, err
		}
		const pageSize = 500
		return false, paged.Each(ctx, unboundPods{r.live}, "", &corev1.PodList{}, pageSize, func(object runtime.Object) error {
			if isGated(object.(*corev1.Pod)) {
				return errGatedPod
			}
			return nil
		})
	})
}

var errGatedPod = errors.New("a pod is gated")

// unboundPods lists only the pods that have no node.
type unboundPods struct{ client.Reader }

func (u unboundPods) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	return u.Reader.List(ctx, into, append(options, client.MatchingFields{"spec.nodeName": ""})...)
}
