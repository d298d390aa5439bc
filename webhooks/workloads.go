package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// workloadWatch follows the WorkloadKinds. It is not in the manager's cache, which would stop the whole
// process in an installation that got a new image, but not the CRD or the right to read it. Everything
// else is then enforced, the log says what is missing, and the watch starts once that comes.
type workloadWatch struct {
	informer     toolscache.SharedIndexInformer
	registration toolscache.ResourceEventHandlerRegistration
	// unavailable is closed once the API server has said that the kinds cannot be listed.
	unavailable chan struct{}
	// current is replaced when a spec changes.
	current atomic.Pointer[pod.Workloads]
}

func watchWorkloads(mgr manager.Manager, changed func()) (*workloadWatch, error) {
	c, err := client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return nil, fmt.Errorf("creating a client for WorkloadKinds: %w", err)
	}
	w := &workloadWatch{unavailable: make(chan struct{}), informer: toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := &v1alpha1.WorkloadKindList{}
			return list, c.List(ctx, list, &client.ListOptions{Limit: raw.Limit, Continue: raw.Continue, Raw: &raw})
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return c.Watch(ctx, &v1alpha1.WorkloadKindList{}, &client.ListOptions{Raw: &raw})
		},
	}, &v1alpha1.WorkloadKind{}, 0, nil)}

	known := map[string]*pod.WorkloadKind{}
	publish := func() {
		w.current.Store(pod.NewWorkloads(slices.Collect(maps.Values(known))...))
		changed()
	}
	w.registration, err = w.informer.AddEventHandler(eventHandler(
		func(source *v1alpha1.WorkloadKind) {
			if !known[source.Name].Describes(source) {
				known[source.Name] = pod.NewWorkloadKind(source)
				publish()
			}
		},
		func(name string) {
			delete(known, name)
			publish()
		}))

	giveUpWaiting := sync.OnceFunc(func() { close(w.unavailable) })
	return w, errors.Join(err, w.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *toolscache.Reflector, err error) {
		if !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			toolscache.DefaultWatchErrorHandler(ctx, r, err)
			return
		}
		mgr.GetLogger().Error(err, "WorkloadKinds cannot be read, so none takes effect; upgrade Usher's CRDs and roles along with its image")
		giveUpWaiting()
	}), mgr.Add(everyReplica(func(ctx context.Context) error {
		w.informer.RunWithContext(ctx)
		return nil
	})))
}

// listed returns true once current has every kind that existed at the start, or it is known that it cannot.
func (w *workloadWatch) listed(ctx context.Context) bool {
	select {
	case <-w.registration.HasSyncedChecker().Done():
	case <-w.unavailable:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Workloads returns the current workload kinds. The result is the same until one of them changes.
func (r *Registrar) Workloads() *pod.Workloads { return r.workloads.current.Load() }

// WaitForWorkloads returns true once Workloads has the kinds that existed at the start, and false if ctx ends first.
func (r *Registrar) WaitForWorkloads(ctx context.Context) bool { return r.workloads.listed(ctx) }

// WorkloadKindInformer has the WorkloadKinds. It is empty for as long as they cannot be read.
func (r *Registrar) WorkloadKindInformer() toolscache.SharedIndexInformer {
	return r.workloads.informer
}
