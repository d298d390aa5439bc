package inventory

import (
	"math"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Counts are the numbers of one class.
type Counts struct {
	Total, Free, MaxFreePerNode int64
	// SharedWith names the other classes that count some of the same devices.
	SharedWith sets.Set[string]
	// Failure says why a DeviceClass could not judge some device, which is then not counted.
	Failure string
}

// pluginDevices names what a device plugin offers on one node.
type pluginDevices struct {
	node     string
	resource corev1.ResourceName
}

// count returns the numbers of each class, in their order.
func count(classes []v1alpha1.GPUClass, nodes, pods []*record, dra *published) []Counts {
	direct, throughClaims := requestsOf(pods)
	counts := make([]Counts, len(classes))
	plugins, devices := countedBy[pluginDevices]{}, countedBy[*draDevice]{}
	for i := range classes {
		t, spec := &counts[i], &classes[i].Spec
		selector := intern(spec.NodeSelector)
		admitted := slices.DeleteFunc(slices.Clone(nodes), func(node *record) bool { return !admits(node, selector, spec.Tolerations) })
		drivers := dra.count(spec.ResourceName, admitted)
		*t = Counts{Total: drivers.total, Free: drivers.free, Failure: drivers.failure, SharedWith: sets.New[string]()}
		for _, d := range drivers.devices {
			devices[d] = append(devices[d], i)
		}
		for _, node := range admitted {
			free := drivers.freeOn[node]
			if allocatable := node.count(spec.ResourceName); allocatable > 0 {
				p := pluginDevices{node.node, spec.ResourceName}
				// The claims on a node include those that the scheduler made, as long as their driver is there.
				used := add(direct[p], max(throughClaims[p], drivers.claimedOn[node]))
				// A node that loses a device keeps its pods, and must not take from the other nodes' count.
				free = max(0, allocatable-used)
				t.Total, t.Free = add(t.Total, allocatable), add(t.Free, free)
				plugins[p] = append(plugins[p], i)
			}
			t.MaxFreePerNode = max(t.MaxFreePerNode, free)
		}
	}
	plugins.noteOverlaps(classes, counts)
	devices.noteOverlaps(classes, counts)
	return counts
}

// requestsOf sums what pods request. It sets apart the requests for which the scheduler made a claim.
func requestsOf(pods []*record) (direct, throughClaims map[pluginDevices]int64) {
	direct, throughClaims = map[pluginDevices]int64{}, map[pluginDevices]int64{}
	for _, pod := range pods {
		for _, d := range pod.devices {
			p, sums := pluginDevices{pod.node, d.name}, direct
			if d.throughClaim {
				sums = throughClaims
			}
			sums[p] = add(sums[p], d.count)
		}
	}
	return direct, throughClaims
}

// countedBy maps devices to the indexes of the classes that count them.
type countedBy[K comparable] map[K][]int

func (c countedBy[K]) noteOverlaps(classes []v1alpha1.GPUClass, counts []Counts) {
	for _, sharing := range c {
		for n, i := range sharing {
			for _, other := range sharing[:n] {
				counts[i].SharedWith.Insert(classes[other].Name)
				counts[other].SharedWith.Insert(classes[i].Name)
			}
		}
	}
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
