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
	"github.com/usher-k8s/usher/internal/kube/podcache"
)

// nodeClient is the part of a typed client that an informer needs.
type nodeClient interface {
	List(context.Context, metav1.ListOptions) (*corev1.NodeList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// inventory holds a record of each node, and of each pod that takes up devices on one.
type inventory struct {
	nodes        toolscache.Store
	nodeInformer toolscache.Controller
	pods         *podcache.Store[record]
	changed      func()
	// start lets the watches begin. It may be called any number of times.
	start   func()
	started chan struct{}
}

// newInventory calls changed once all is listed, and whenever a count may have changed.
func newInventory(nodes nodeClient, pods *podcache.Cache, changed func()) *inventory {
	i := &inventory{pods: podcache.NewStore(podRecord, nil), changed: changed, started: make(chan struct{})}
	i.start = sync.OnceFunc(func() {
		pods.Subscribe(i.pods)
		close(i.started)
	})
	updated := func(before, after *record) {
		if before == nil || after == nil || !before.countsLike(after) {
			changed()
		}
	}
	i.pods.OnChange = updated
	addedOrDeleted := func(object any) {
		// What is not a record is the tombstone of a deletion that the watch missed.
		if r, ok := object.(*record); !ok || r.devices != nil {
			changed()
		}
	}
	i.nodes, i.nodeInformer = toolscache.NewInformerWithOptions(toolscache.InformerOptions{
		ObjectType: &corev1.Node{},
		ListerWatcher: paged.Trimmed(&toolscache.ListWatch{
			ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return nodes.List(ctx, o) },
			WatchFuncWithContext: nodes.Watch,
		}, trimNode),
		Transform: trimNode,
		Handler: toolscache.ResourceEventHandlerFuncs{
			AddFunc:    addedOrDeleted,
			DeleteFunc: addedOrDeleted,
			UpdateFunc: func(before, after any) { updated(before.(*record), after.(*record)) },
		},
	})
	return i
}

// Start implements manager.Runnable.
func (i *inventory) Start(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-i.started:
	}
	var running sync.WaitGroup
	running.Go(func() { i.nodeInformer.RunWithContext(ctx) })
	if toolscache.WaitForCacheSync(ctx.Done(), i.synced) {
		i.changed()
	}
	running.Wait()
	return nil
}

func (i *inventory) synced() bool { return i.nodeInformer.HasSynced() && i.pods.HasSynced() }

func (i *inventory) nodesWithDevices() []*record {
	var records []*record
	for _, object := range i.nodes.List() {
		if r := object.(*record); r.devices != nil {
			records = append(records, r)
		}
	}
	return records
}
