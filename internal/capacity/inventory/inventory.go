// Package inventory counts a cluster's devices of each GPUClass, whether a device plugin or a DRA
// driver offers them. It serves the hub and its members alike.
package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"unique"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	nodeutil "k8s.io/kubernetes/pkg/util/node"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// Inventory holds a record of each node that can run pods, and of each pod that takes up devices.
type Inventory struct {
	nodes *trimcache.Store[corev1.Node, record]
	pods  *trimcache.Store[corev1.Pod, record]
	dra   *draInventory
	// start lets the watches begin. It may be called any number of times.
	start func()
}

// Caches are the watches that an Inventory subscribes to. Its caller runs them.
type Caches struct {
	Nodes *trimcache.Cache[corev1.Node]
	Pods  *trimcache.Cache[corev1.Pod]
	DRA   DRACaches
}

// New returns an Inventory that calls changed, which must not block, whenever a count may have changed.
func New(caches Caches, changed func()) *Inventory {
	i := &Inventory{nodes: trimcache.NewStore(nodeRecord, nil), pods: trimcache.NewStore(podRecord, nil), dra: newDRAInventory(caches.DRA, changed)}
	onChange := func(before, after *record) {
		if before != nil && after != nil && before.equal(after) {
			return
		}
		// Any node may be one that a ResourceSlice is for.
		if before.hasDevices() || after.hasDevices() || i.dra.inUse() {
			changed()
		}
	}
	i.nodes.OnChange, i.pods.OnChange = onChange, onChange
	i.start = sync.OnceFunc(func() {
		caches.Nodes.Subscribe(i.nodes)
		caches.Pods.Subscribe(i.pods)
		caches.DRA.Classes.Subscribe(i.dra.classes)
	})
	return i
}

func (i *Inventory) synced() bool {
	return i.nodes.HasSynced() && i.pods.HasSynced() && i.dra.classes.HasSynced()
}

// Count returns the numbers of each class. It starts the watches that they need, and reports false
// until those have their listings.
func (i *Inventory) Count(classes []v1alpha1.GPUClass) (counts []Counts, listed bool) {
	i.start()
	if !i.synced() {
		return nil, false
	}
	dra, listed := i.dra.publishedFor(classes)
	if !listed {
		return nil, false
	}
	nodes := i.nodes.List()
	dra.locate(nodes)
	return count(classes, nodes, i.pods.List(), dra), true
}

// label is interned, because GPU nodes carry a hundred labels that are the same on all of them.
type label = unique.Handle[[2]string]

// device is an amount of one extended resource.
type device struct {
	name  corev1.ResourceName
	count int64
	// throughClaim means that the scheduler made a ResourceClaim for a pod's request.
	throughClaim bool
}

// record is all that is kept of a node or a pod. It never changes once it is made.
type record struct {
	// node is the node's own name, or the one that the pod is bound to.
	node string
	// devices are what device plugins offer on a node, or what a pod requests.
	devices []device
	labels  []label
	taints  []corev1.Taint
}

func (r *record) count(name corev1.ResourceName) int64 {
	for _, d := range r.devices {
		if d.name == name {
			return d.count
		}
	}
	return 0
}

func (r *record) hasDevices() bool { return r != nil && len(r.devices) > 0 }

func (r *record) equal(other *record) bool {
	return r.node == other.node && slices.Equal(r.devices, other.devices) &&
		slices.Equal(r.labels, other.labels) && slices.Equal(r.taints, other.taints)
}

// podRecord is nil unless the pod is bound, unfinished, and requests a device.
func podRecord(p *corev1.Pod) *record {
	if p.Spec.NodeName == "" || podutil.IsPodTerminal(p) {
		return nil
	}
	devices := devicesIn(pod.Requests(&p.Spec))
	if devices == nil {
		return nil
	}
	if claim := p.Status.ExtendedResourceClaimStatus; claim != nil {
		for i, d := range devices {
			devices[i].throughClaim = slices.ContainsFunc(claim.RequestMappings, func(m corev1.ContainerExtendedResourceRequest) bool {
				return m.ResourceName == string(d.name)
			})
		}
	}
	return &record{node: p.Spec.NodeName, devices: devices}
}

// nodeRecord is nil unless the node is Ready and schedulable.
func nodeRecord(node *corev1.Node) *record {
	if !nodeutil.IsNodeReady(node) || node.Spec.Unschedulable {
		return nil
	}
	r := &record{node: node.Name, devices: devicesIn(node.Status.Allocatable), labels: intern(node.Labels)}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule {
			taint.TimeAdded = nil
			r.taints = append(r.taints, taint)
		}
	}
	return r
}

// devicesIn picks the resources that a class can name, which are those with a domain.
func devicesIn(resources corev1.ResourceList) []device {
	var devices []device
	for name, quantity := range resources {
		if count := quantity.Value(); count > 0 && strings.Contains(string(name), "/") {
			devices = append(devices, device{name: name, count: count})
		}
	}
	slices.SortFunc(devices, func(a, b device) int { return cmp.Compare(a.name, b.name) })
	return devices
}

func intern(labels map[string]string) []label {
	interned := make([]label, 0, len(labels))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		interned = append(interned, unique.Make([2]string{key, labels[key]}))
	}
	return interned
}
