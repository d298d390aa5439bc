package work

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

const slotsPerCluster = 8

// slots limits how many workers one cluster can hold, so that a member which hangs delays only
// its own Works. A Work that gets no slot gives its worker back, and is woken when one is free.
type slots struct {
	wake func(types.NamespacedName)

	mu       sync.Mutex
	clusters map[string]*clusterSlots
}

type clusterSlots struct {
	taken   int
	waiting []types.NamespacedName
}

func newSlots(wake func(types.NamespacedName)) *slots {
	return &slots{wake: wake, clusters: map[string]*clusterSlots{}}
}

func (s *slots) take(cluster string, work types.NamespacedName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clusters[cluster] == nil {
		s.clusters[cluster] = &clusterSlots{}
	}
	c := s.clusters[cluster]
	if c.taken < slotsPerCluster {
		c.taken++
		return true
	}
	if !slices.Contains(c.waiting, work) {
		c.waiting = append(c.waiting, work)
	}
	return false
}

func (s *slots) free(cluster string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clusters[cluster]
	c.taken--
	woken := min(1, len(c.waiting))
	if c.taken == 0 {
		// A Work that is woken may be gone, and then frees no slot. So freeing the last slot wakes all.
		woken = len(c.waiting)
		delete(s.clusters, cluster)
	}
	for _, work := range c.waiting[:woken] {
		s.wake(work)
	}
	c.waiting = c.waiting[woken:]
}
