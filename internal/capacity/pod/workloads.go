package pod

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Workloads are the workload kinds that Usher knows. A nil one has the built-in kinds. It never changes.
type Workloads struct {
	custom map[schema.GroupResource]*WorkloadKind
}

// NewWorkloads returns the built-in kinds and custom ones, of which a later one replaces an earlier one
// of its name. One with a name that no WorkloadKind may have is left out.
func NewWorkloads(custom ...*WorkloadKind) *Workloads {
	w := &Workloads{custom: map[schema.GroupResource]*WorkloadKind{}}
	for _, k := range custom {
		if checkName(k.GroupResource()) == nil {
			w.custom[k.GroupResource()] = k
		}
	}
	return w
}

// Resources lists the resources of the kinds, in a stable order.
func (w *Workloads) Resources() (resources []schema.GroupResource) {
	for _, k := range builtIn() {
		resources = append(resources, k.GroupResource())
	}
	if w == nil {
		return resources
	}
	return append(resources, slices.SortedFunc(maps.Keys(w.custom), func(a, b schema.GroupResource) int {
		return strings.Compare(a.String(), b.String())
	})...)
}

// Has reports whether the objects of a resource are workloads.
func (w *Workloads) Has(resource schema.GroupResource) bool { return w.find(resource) != nil }

// Custom returns the kind that came from the WorkloadKind of a name, or nil.
func (w *Workloads) Custom(name string) *WorkloadKind {
	if w == nil {
		return nil
	}
	return w.custom[schema.ParseGroupResource(name)]
}

// For returns the workload kind of an object of kind that is sent to resource, or nil.
func (w *Workloads) For(resource schema.GroupResource, kind string) *WorkloadKind {
	k := w.find(resource)
	switch {
	case k == nil || k.Kind == kind:
		return k
	case k.Source == nil || kind == "Scale": // A custom resource's endpoints take no third kind.
		return nil
	}
	named := *k
	named.Kind = kind
	return &named
}

func (w *Workloads) find(resource schema.GroupResource) *WorkloadKind {
	if k := builtInFor(resource); k != nil || w == nil {
		return k
	}
	return w.custom[resource]
}
