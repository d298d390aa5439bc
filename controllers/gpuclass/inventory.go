package gpuclass

import (
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// inventory holds a record of each node that offers devices, and of each pod that takes some up.
type inventory struct {
	nodes *trimcache.Store[corev1.Node, record]
	pods  *trimcache.Store[corev1.Pod, record]
	// start lets the watches begin. It may be called any number of times.
	start func()
}

// newInventory calls changed whenever a count may have changed.
func newInventory(nodes *trimcache.Cache[corev1.Node], pods *trimcache.Cache[corev1.Pod], changed func()) *inventory {
	i := &inventory{nodes: trimcache.NewStore(nodeRecord, nil), pods: trimcache.NewStore(podRecord, nil)}
	onChange := func(before, after *record) {
		if before == nil || after == nil || !before.equal(after) {
			changed()
		}
	}
	i.nodes.OnChange, i.pods.OnChange = onChange, onChange
	i.start = sync.OnceFunc(func() {
		nodes.Subscribe(i.nodes)
		pods.Subscribe(i.pods)
	})
	return i
}

func (i *inventory) synced() bool { return i.nodes.HasSynced() && i.pods.HasSynced() }
