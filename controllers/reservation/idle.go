package reservation

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// awaitStrayPod returns once there is a placeholder or a pod that waits for Usher, or that cannot be told, or ctx ends.
// Such a pod may come with no request. It looks more often where looking is cheap.
func (r *reconciler) awaitStrayPod(ctx context.Context, longestPause time.Duration) {
	const shortestPause, pauseForEachLook = 5 * time.Second, 200
	for {
		start := time.Now()
		if r.findStrayPod(ctx) != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(longestPause, max(shortestPause, pauseForEachLook*time.Since(start)))):
		}
	}
}

// findStrayPod returns nil only if there is none.
func (r *reconciler) findStrayPod(ctx context.Context) error {
	var placeholders corev1.PodList
	if err := r.live.List(ctx, &placeholders, client.InNamespace(r.pods.Namespace), client.Limit(1)); err != nil || len(placeholders.Items) > 0 {
		return cmp.Or(err, errStrayPod)
	}
	const pageSize = 500
	return paged.Each(ctx, r.live, "", &corev1.PodList{}, pageSize, func(pod *corev1.Pod) error {
		if stuck := asStuckConsumer(pod); isGated(pod) || stuck != nil && stuck.namesReserveClass {
			return errStrayPod
		}
		return nil
	}, client.MatchingFields{"spec.nodeName": ""})
}

var errStrayPod = errors.New("a pod waits for Usher")
