package gpuclass

import (
	"math"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// deviceCounts are the numbers of one class.
type deviceCounts struct {
	total, free, maxFreePerNode int64
	// sharedWith names the other classes that count some of the same devices.
	sharedWith sets.Set[string]
}

// pool is one node's devices of one resource.
type pool struct {
	node     string
	resource corev1.ResourceName
}

// count returns the numbers of each class, in their order.
func count(classes []v1alpha1.GPUClass, nodes, pods []*record) []deviceCounts {
	used := map[pool]int64{}
	for _, pod := range pods {
		for _, d := range pod.devices {
			p := pool{pod.node, d.name}
			used[p] = add(used[p], d.count)
		}
	}
	counts := make([]deviceCounts, len(classes))
	countedBy := map[pool][]int{}
	for i := range classes {
		t, spec := &counts[i], &classes[i].Spec
		t.sharedWith = sets.New[string]()
		selector := intern(spec.NodeSelector)
		for _, node := range nodes {
			allocatable := node.count(spec.ResourceName)
			if allocatable == 0 || !admits(node, selector, spec.Tolerations) {
				continue
			}
			p := pool{node.node, spec.ResourceName}
			// A node that loses a device keeps its pods, and must not take from the other nodes' count.
			free := max(0, allocatable-used[p])
			t.total, t.free, t.maxFreePerNode = add(t.total, allocatable), add(t.free, free), max(t.maxFreePerNode, free)
			for _, other := range countedBy[p] {
				t.sharedWith.Insert(classes[other].Name)
				counts[other].sharedWith.Insert(classes[i].Name)
			}
			countedBy[p] = append(countedBy[p], i)
		}
	}
	return counts
}

// admits reports whether a pod with this selector and these tolerations may run on a node.
func admits(node *record, selector []label, tolerations []corev1.Toleration) bool {
	for _, l := range selector {
		if !slices.Contains(node.labels, l) {
			return false
		}
	}
	const withLtAndGt = true
	_, untolerated := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.taints, tolerations, nil, withLtAndGt)
	return !untolerated
}

// add saturates, because a pod that names its own node can request any amount.
func add(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
