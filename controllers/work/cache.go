package work

import (
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/paged"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

// maxCachedBytes is the size of the largest Work that is cached whole. A pass reads a larger one from the API server.
const maxCachedBytes = 16 << 10

// CacheOptions are those of a manager's cache that keeps only a few fields of a large Work, and no
// managed fields of any object.
func CacheOptions() cache.Options {
	strip := cache.TransformStripManagedFields()
	trim := func(object any) (any, error) {
		object, err := strip(object)
		if w, ok := object.(*v1alpha1.Work); ok {
			return abridged(w), err
		}
		return object, err
	}
	return cache.Options{
		DefaultTransform: trim,
		NewInformer: func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			if _, ok := kind.(*v1alpha1.Work); ok {
				source = paged.Trimmed(toolscache.ToListerWatcherWithContext(source), trim)
			}
			return toolscache.NewSharedIndexInformer(source, kind, resync, indexers)
		},
	}
}

// abridged returns a small Work as it is. Of a large one it keeps what is read outside a pass, and no manifest.
func abridged(w *v1alpha1.Work) *v1alpha1.Work {
	if encoded, err := json.Marshal(w); err == nil && len(encoded) <= maxCachedBytes {
		return w
	}
	return &v1alpha1.Work{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Namespace, Name: w.Name, UID: w.UID,
			ResourceVersion: w.ResourceVersion, Generation: w.Generation, DeletionTimestamp: w.DeletionTimestamp,
		},
		Spec:   v1alpha1.WorkSpec{Cluster: w.Spec.Cluster},
		Status: v1alpha1.WorkStatus{Cluster: rules.ClusterOf(w), Health: w.Status.Health},
	}
}

// whole returns the Work that the cache may have abridged. It gives commit.ErrStale if that version is gone.
func (h hub) whole(ctx context.Context, cached *v1alpha1.Work) (*v1alpha1.Work, error) {
	if len(cached.Spec.Manifests) > 0 {
		return cached, nil
	}
	w := &v1alpha1.Work{}
	if err := commit.Confirm(ctx, h.live, cached, w); err != nil {
		return nil, err
	}
	w.ManagedFields = nil
	return w, nil
}
