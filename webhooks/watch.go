package webhooks

import (
	"context"
	"fmt"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/view/lookup"
	"github.com/usher-k8s/usher/internal/kube/parallel"
)

// follow calls put and remove, one at a time, as the objects of a cluster-scoped kind change.
func follow[T client.Object](
	ctx context.Context, mgr manager.Manager, kind T, put func(T), remove func(name string),
) (toolscache.ResourceEventHandlerRegistration, error) {
	informer, err := mgr.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", kind, err)
	}
	return informer.AddEventHandler(eventHandler(put, remove))
}

func eventHandler[T client.Object](put func(T), remove func(name string)) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { put(object.(T)) },
		UpdateFunc: func(_, object any) { put(object.(T)) },
		DeleteFunc: func(object any) {
			if name, err := toolscache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
				remove(name)
			}
		},
	}
}

// listed returns true once each handler has had every object that existed at the start.
func listed(ctx context.Context, registrations ...toolscache.ResourceEventHandlerRegistration) bool {
	for _, registration := range registrations {
		select {
		case <-registration.HasSyncedChecker().Done():
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// policyWatch is a Store that follows the cluster.
type policyWatch struct {
	policy.Store
	registration toolscache.ResourceEventHandlerRegistration
	// lookups, if set, follows what the policies look up.
	lookups *lookup.Watches
}

// follow calls changed for each new generation of a policy, and deleted for each that goes.
func (w *policyWatch) follow(ctx context.Context, mgr manager.Manager, changed, deleted func(name string)) (err error) {
	preload := sync.OnceFunc(func() { w.preload(ctx, mgr.GetCache()) })
	w.registration, err = follow(ctx, mgr, &v1alpha1.Policy{},
		func(p *v1alpha1.Policy) {
			if w.Put(p) {
				changed(p.Name)
			}
			w.watchLookups(p.Name, policy.Outline(p).Queries())
			preload()
		},
		func(name string) {
			w.Delete(name)
			w.watchLookups(name, nil)
			deleted(name)
		})
	return err
}

func (w *policyWatch) watchLookups(name string, queries []lookup.Query) {
	if w.lookups != nil {
		w.lookups.Keep(name, queries)
	}
}

// preload compiles on every core the policies that exist at the start, which a handler gets one by one.
func (w *policyWatch) preload(ctx context.Context, cache client.Reader) {
	var list v1alpha1.PolicyList
	if !w.Outlines && cache.List(ctx, &list, client.UnsafeDisableDeepCopy) == nil {
		parallel.ForEach(ctx, len(list.Items), func(i int) { w.Put(&list.Items[i]) })
	}
}
