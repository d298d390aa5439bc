package gang

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// discoveryInterval is how soon a workload kind that is installed after Usher is watched.
const discoveryInterval = 10 * time.Second

// workloadWatches keeps a watch on the labelled workloads of each kind that the cluster serves and
// Usher may list. The gangs of any other kind are found through their pods.
type workloadWatches struct {
	*reconciler
	discovery discovery.DiscoveryInterface
	metadata  metadata.Interface
	stop      map[schema.GroupVersionResource]context.CancelFunc
}

// sync starts the watches that are missing, and ends those of kinds that are gone. What fails is left
// to the next time.
func (w *workloadWatches) sync(ctx context.Context) {
	served, err := w.discovery.ServerGroups()
	if err != nil {
		return
	}
	workloads, stale := w.workloads(), w.stop
	w.stop = map[schema.GroupVersionResource]context.CancelFunc{}
	for _, resource := range workloads.Resources() {
		if !slices.ContainsFunc(served.Groups, func(g metav1.APIGroup) bool { return g.Name == resource.Group }) {
			continue
		}
		gvk, err := w.mapper.KindFor(resource.WithVersion(""))
		if kind := workloads.For(resource, gvk.Kind); err != nil || kind == nil || !gang.CanBe(kind) {
			continue
		}
		gvr := resource.WithVersion(gvk.Version)
		if stop := stale[gvr]; stop != nil {
			w.stop[gvr] = stop
			delete(stale, gvr)
		} else {
			w.watch(ctx, gvr, gvk)
		}
	}
	for _, stop := range stale {
		stop()
	}
}

func (w *workloadWatches) watch(ctx context.Context, resource schema.GroupVersionResource, kind schema.GroupVersionKind) {
	source := labelled{w.metadata.Resource(resource)}
	if _, err := source.List(ctx, metav1.ListOptions{ResourceVersion: "0"}); err != nil {
		return
	}
	store := trimcache.NewStore(func(object *metav1.PartialObjectMetadata) *gang.Ref {
		return &gang.Ref{GroupVersionKind: kind, NamespacedName: client.ObjectKeyFromObject(object), UID: object.UID}
	}, nil)
	store.OnChange = func(before, after *gang.Ref) {
		w.enqueue(*cmp.Or(before, after))
		w.enqueue(*cmp.Or(after, before))
	}
	cache := trimcache.NewOptional[metav1.PartialObjectMetadata](source, discoveryInterval)
	cache.Subscribe(store)
	ctx, w.stop[resource] = context.WithCancel(ctx)
	go cache.Start(ctx) //nolint:errcheck // It returns nil, when ctx ends.
}

// labelled lists and watches only the workloads that have the label.
type labelled struct{ metadata.ResourceInterface }

func (l labelled) List(ctx context.Context, o metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	o.LabelSelector = v1alpha1.LabelGang + "=true"
	return l.ResourceInterface.List(ctx, o)
}

func (l labelled) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	o.LabelSelector = v1alpha1.LabelGang + "=true"
	return l.ResourceInterface.Watch(ctx, o)
}
