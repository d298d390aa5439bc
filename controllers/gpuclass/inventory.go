package gpuclass

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/usher-k8s/usher/internal/kube/paged"
)

// boundAndUnfinished makes the API server report a pod that finishes as deleted.
const boundAndUnfinished = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

// listWatcher is the part of a typed client that an informer needs.
type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// inventory holds a record of each node, and of each pod that takes up room on one.
type inventory struct {
	nodes, pods informer
	changed     func()
	// start lets the watches begin. It may be called any number of times.
	start   func()
	started chan struct{}
}

// newInventory calls changed once all is listed, and whenever a count may have changed.
func newInventory(nodes listWatcher[*corev1.NodeList], pods listWatcher[*corev1.PodList], changed func()) *inventory {
	started := make(chan struct{})
	return &inventory{
		nodes:   newInformer(nodes, &corev1.Node{}, "", changed),
		pods:    newInformer(pods, &corev1.Pod{}, boundAndUnfinished, changed),
		changed: changed,
		start:   sync.OnceFunc(func() { close(started) }),
		started: started,
	}
}

// Start implements manager.Runnable.
func (i *inventory) Start(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-i.started:
	}
	var running sync.WaitGroup
	running.Go(func() { i.nodes.RunWithContext(ctx) })
	running.Go(func() { i.pods.RunWithContext(ctx) })
	if toolscache.WaitForCacheSync(ctx.Done(), i.synced) {
		i.changed()
	}
	running.Wait()
	return nil
}

func (i *inventory) synced() bool { return i.nodes.HasSynced() && i.pods.HasSynced() }

type informer struct {
	toolscache.Controller
	store toolscache.Store
}

func newInformer[L runtime.Object](api listWatcher[L], kind runtime.Object, fields string, changed func()) informer {
	cameOrWent := func(object any) {
		// What is not a record is the tombstone of a deletion that the watch missed.
		if r, ok := object.(*record); !ok || r.devices != nil {
			changed()
		}
	}
	store, controller := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType: kind,
		ListerWatcher: paged.Trimmed(&toolscache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				o.FieldSelector = fields
				return api.List(ctx, o)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				o.FieldSelector = fields
				return api.Watch(ctx, o)
			},
		}, trim),
		Transform: trim,
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc:    cameOrWent,
			DeleteFunc: cameOrWent,
			UpdateFunc: func(before, after any) {
				if !before.(*record).countsLike(after.(*record)) {
					changed()
				}
			},
		},
	})
	return informer{controller, store}
}

// withDevices returns the records that can bear on a class.
func (i informer) withDevices() []*record {
	var records []*record
	for _, object := range i.store.List() {
		if r := object.(*record); r.devices != nil {
			records = append(records, r)
		}
	}
	return records
}
