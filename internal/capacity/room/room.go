// Package room tells whether a Work's devices fit in what a member has free.
package room

import (
	"maps"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Room has a member's devices by GPUClass. It is never changed.
type Room map[string]v1alpha1.MemberGPUClass

// Of returns the room in a member's status.
func Of(cluster *v1alpha1.MemberCluster) Room {
	r := Room{}
	for _, class := range cluster.Status.GPUClasses {
		r[class.Name] = class
	}
	return r
}

// AtMost returns r with no more free, in each class that other has, than that.
func (r Room) AtMost(other Room) Room {
	least := maps.Clone(r)
	for name, class := range r {
		if limit, ok := other[name]; ok {
			class.Free = min(class.Free, limit.Free)
			least[name] = class
		}
	}
	return least
}

// IsWithin reports whether r has no more free than other, in each class that that has.
func (r Room) IsWithin(other Room) bool { return len(r) > 0 && maps.Equal(r, r.AtMost(other)) }

// Free counts the free devices of all classes.
func (r Room) Free() (free int64) {
	for _, class := range r {
		free += class.Free
	}
	return free
}
