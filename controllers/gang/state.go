package gang

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/capacity/gang"
)

// state is what the controller remembers of a workload between passes. A restart may lose all of it.
// Only that workload's pass touches it, but for the owners.
type state struct {
	gang.Ref

	// passing is held by the pass, since the queue may have the workload under two of its versions.
	passing sync.Mutex

	mu sync.Mutex
	// owners are the objects below the workload that control some of its waiting pods.
	owners sets.Set[gang.Ref]

	// These three are the controller's own writes, until the stores show them.
	lifted           map[types.UID]string
	created, deleted map[types.UID]ownWrite
	// These two are by group.
	refusals map[string]refusal
	told     map[string]*notice
}

type ownWrite struct {
	request *request
	at      time.Time
}

// ownWriteTimeout is for a request that was deleted before its watch saw it.
const ownWriteTimeout = 30 * time.Second

// refusal keeps a gang whose request was refused from asking again at once.
type refusal struct {
	generation int64
	count      int
	until      time.Time
}

func (s *state) forgetPodOwner(owner gang.Ref) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owners.Delete(owner)
}

func (s *state) podOwners() []gang.Ref {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owners.UnsortedList()
}

// states has a state for each workload that has pods or requests, or is in the queue.
type states struct {
	mu sync.Mutex
	// byKey is by ownerKey, so that no reference from one namespace leads to another.
	byKey map[string]*state
}

// of makes a state if the workload has none, and adds some owners to it.
func (all *states) of(workload gang.Ref, podOwners ...gang.Ref) (_ *state, isNew bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	key := ownerKey(workload.Namespace, workload.UID)
	s := all.byKey[key]
	if isNew = s == nil; isNew {
		s = &state{
			Ref: workload, owners: sets.New[gang.Ref](), lifted: map[types.UID]string{}, created: map[types.UID]ownWrite{}, deleted: map[types.UID]ownWrite{},
			refusals: map[string]refusal{}, told: map[string]*notice{},
		}
		all.byKey[key] = s
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owners.Insert(podOwners...)
	return s, isNew
}

func (all *states) find(namespace string, uid types.UID) *state {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byKey[ownerKey(namespace, uid)]
}

// forget drops a state, unless pods wait below its workload, and reports whether it did.
func (all *states) forget(s *state) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(s.podOwners()) > 0 {
		return false
	}
	delete(all.byKey, ownerKey(s.Namespace, s.UID))
	return true
}
