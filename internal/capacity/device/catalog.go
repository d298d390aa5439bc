package device

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Catalog has what a cluster's GPUClasses, DeviceClasses and nodes say about devices. Its zero value
// is empty. It is not safe for concurrent use.
type Catalog struct {
	gpuClasses    map[string]*gpuClass
	deviceClasses map[string]*deviceClass
	nodes         map[string]*node
}

type gpuClass struct {
	resource     corev1.ResourceName
	nodeSelector map[string]string
}

type deviceClass struct {
	// resource is the class's extendedResourceName, if it has one.
	resource corev1.ResourceName
	created  time.Time
}

type node struct {
	// labels are interned, because GPU nodes carry a hundred that are the same on all of them.
	labels  []unique.Handle[[2]string]
	devices []corev1.ResourceName
}

func (n *node) has(labels map[string]string) bool {
	for key, value := range labels {
		if !slices.Contains(n.labels, unique.Make([2]string{key, value})) {
			return false
		}
	}
	return true
}

// Edit changes a Catalog, and reports whether that made a difference. It keeps only what the
// catalog needs of an object.
type Edit func(*Catalog) bool

// SetGPUClass adds or replaces a class.
func SetGPUClass(class *v1alpha1.GPUClass) Edit {
	name, entry := class.Name, &gpuClass{class.Spec.ResourceName, class.Spec.NodeSelector}
	return func(c *Catalog) bool { return set(&c.gpuClasses, name, entry) }
}

// SetDeviceClass adds or replaces a class.
func SetDeviceClass(class *resourcev1.DeviceClass) Edit {
	name, entry := class.Name, &deviceClass{corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, "")), class.CreationTimestamp.Time}
	return func(c *Catalog) bool { return set(&c.deviceClasses, name, entry) }
}

// SetNode adds or replaces a node.
func SetNode(n *corev1.Node) Edit {
	name, entry := n.Name, &node{devices: slices.Sorted(maps.Keys(In(n.Status.Allocatable)))}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		entry.labels = append(entry.labels, unique.Make([2]string{key, n.Labels[key]}))
	}
	return func(c *Catalog) bool { return set(&c.nodes, name, entry) }
}

func set[T any](entries *map[string]*T, name string, entry *T) (changed bool) {
	if *entries == nil {
		*entries = map[string]*T{}
	}
	changed = !reflect.DeepEqual((*entries)[name], entry)
	(*entries)[name] = entry
	return changed
}

// DeleteGPUClass removes a class.
func (c *Catalog) DeleteGPUClass(name string) { delete(c.gpuClasses, name) }

// DeleteDeviceClass removes a class.
func (c *Catalog) DeleteDeviceClass(name string) { delete(c.deviceClasses, name) }

// DeleteNode removes a node.
func (c *Catalog) DeleteNode(name string) { delete(c.nodes, name) }

// Resolve returns what a pod with a placement asks for, with each device under all of its names:
// both of its DeviceClass's, and that of each GPUClass that it could come from.
func (c *Catalog) Resolve(asked corev1.ResourceList, p *Placement) corev1.ResourceList {
	resolved := quota.Add(asked, nil)
	add := func(name, from corev1.ResourceName, list corev1.ResourceList) {
		if quantity := list[from].DeepCopy(); quantity.Sign() > 0 {
			quantity.Add(resolved[name])
			resolved[name] = quantity
		}
	}
	for name, class := range c.deviceClasses {
		if class.resource == "" {
			continue
		}
		add(class.resource, OfDeviceClass(name), asked)
		if _, ok := asked[class.resource]; ok && c.servesItsResource(name) {
			add(OfDeviceClass(name), class.resource, asked)
		}
	}
	for name, class := range c.gpuClasses {
		if _, ok := resolved[class.resource]; ok && c.mayLandOn(p, class.nodeSelector) {
			add(OfGPUClass(name), class.resource, resolved)
		}
	}
	return resolved
}

// servesItsResource is Kubernetes' rule for classes with one extendedResourceName: the newest wins,
// and then the first by name.
func (c *Catalog) servesItsResource(name string) bool {
	own := c.deviceClasses[name]
	for otherName, other := range c.deviceClasses {
		if other.resource == own.resource && cmp.Or(other.created.Compare(own.created), cmp.Compare(name, otherName)) > 0 {
			return false
		}
	}
	return true
}

// Requestable returns the name under which a container asks for a resource. That of a GPUClass is only for limits.
func (c *Catalog) Requestable(name corev1.ResourceName) (_ corev1.ResourceName, known bool) {
	className, isClass := GPUClassOf(name)
	if !isClass {
		return name, true
	} else if class := c.gpuClasses[className]; class != nil {
		return class.resource, true
	}
	return "", false
}

// Has reports whether the GPUClass or the DeviceClass exists that a resource is named after.
func (c *Catalog) Has(name corev1.ResourceName) bool {
	if class, ok := GPUClassOf(name); ok {
		return c.gpuClasses[class] != nil
	}
	class, ok := ClassOf(name)
	return ok && c.deviceClasses[class] != nil
}

// MissesEveryNode reports whether name is that of a GPUClass whose resource some nodes have, but none of its own.
func (c *Catalog) MissesEveryNode(name corev1.ResourceName) (misses bool) {
	className, ok := GPUClassOf(name)
	class := c.gpuClasses[className]
	if !ok || class == nil {
		return false
	}
	for _, n := range c.nodes {
		if n.has(class.nodeSelector) {
			return false
		}
		misses = misses || slices.Contains(n.devices, class.resource)
	}
	return misses
}

// Names lists, in order, every name under which a class or a node has devices.
func (c *Catalog) Names() []corev1.ResourceName {
	names := map[corev1.ResourceName]bool{}
	for name, class := range c.gpuClasses {
		names[OfGPUClass(name)], names[class.resource] = true, true
	}
	for name, class := range c.deviceClasses {
		names[OfDeviceClass(name)], names[class.resource] = true, true
	}
	for _, n := range c.nodes {
		for _, name := range n.devices {
			names[name] = true
		}
	}
	delete(names, "")
	return slices.Sorted(maps.Keys(names))
}
