package request

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/commit"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

const passTimeout = 30 * time.Second

// Options configures the controller.
type Options struct {
	// Client has no cache.
	Client        client.WithWatch
	Requests      *trimcache.Cache[provreqv1.ProvisioningRequest]
	NewPodFactory pod.NewFactory
}

// Setup adds the controller to mgr. It keeps in memory only the names of the requests that it has work on.
func Setup(mgr manager.Manager, o Options) error {
	r := &reconciler{client: o.Client, newPodFactory: o.NewPodFactory, clock: clock.RealClock{}}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](time.Second, time.Minute))
		context.AfterFunc(ctx, queue.ShutDown)
		o.Requests.Subscribe(enqueueTo(queue))
		for key, stopped := queue.Get(); !stopped; key, stopped = queue.Get() {
			if err := r.process(ctx, queue, key); err != nil && ctx.Err() == nil {
				mgr.GetLogger().Error(err, "Cannot keep a request's record for backups; trying again", "request", key.String())
			}
		}
		return nil
	}))
}

type queue = workqueue.TypedRateLimitingInterface[types.NamespacedName]

func enqueueTo(q queue) trimcache.Subscriber[provreqv1.ProvisioningRequest] {
	due := trimcache.NewStore(func(request *provreqv1.ProvisioningRequest) *types.NamespacedName {
		if !needsWork(request) {
			return nil
		}
		return new(client.ObjectKeyFromObject(request))
	}, nil)
	due.OnChange = func(_, after *types.NamespacedName) {
		if after != nil {
			q.Add(*after)
		}
	}
	return due
}

func (r *reconciler) process(ctx context.Context, q queue, key types.NamespacedName) error {
	defer q.Done(key)
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	wait, err := r.reconcile(ctx, key)
	if commit.IgnoreStale(err) != nil {
		q.AddRateLimited(key)
		return err
	}
	q.Forget(key)
	if wait > 0 {
		q.AddAfter(key, wait)
	}
	return nil
}
