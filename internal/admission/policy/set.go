package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Set is an immutable snapshot of policies, in name order.
type Set struct {
	all []*Policy
	// byResource has, for each resource that a policy names, the policies that could match it.
	byResource map[string][]*Policy
	// wildcards could match any resource.
	wildcards []*Policy
	index     index
}

// NewSet indexes policies.
func NewSet(policies ...*Policy) *Set {
	s := &Set{all: slices.Clone(policies), byResource: map[string][]*Policy{}, index: index{}}
	slices.SortStableFunc(s.all, func(a, b *Policy) int { return cmp.Compare(a.Name, b.Name) })
	for i, p := range s.all {
		s.index.add(i, p)
		resources := p.resources()
		if resources["*"] {
			s.wildcards = append(s.wildcards, p)
			for resource := range s.byResource {
				s.byResource[resource] = append(s.byResource[resource], p)
			}
			continue
		}
		for resource := range resources {
			if s.byResource[resource] == nil {
				s.byResource[resource] = slices.Clone(s.wildcards)
			}
			s.byResource[resource] = append(s.byResource[resource], p)
		}
	}
	return s
}

func (p *Policy) resources() map[string]bool {
	resources := map[string]bool{}
	for _, rule := range p.Spec.MatchConstraints.ResourceRules {
		for _, pattern := range rule.Resources {
			resource, _, _ := strings.Cut(pattern, "/")
			resources[resource] = true
		}
	}
	return resources
}

// All returns every policy. The caller must not change the slice.
func (s *Set) All() []*Policy { return s.all }

// For returns the policies that could match a resource. The caller must not change the slice.
func (s *Set) For(resource string) []*Policy {
	if policies, ok := s.byResource[resource]; ok {
		return policies
	}
	return s.wildcards
}

// Get returns the policy with a name, or nil.
func (s *Set) Get(name string) *Policy {
	if i, ok := slices.BinarySearchFunc(s.all, name, func(p *Policy, name string) int { return cmp.Compare(p.Name, name) }); ok {
		return s.all[i]
	}
	return nil
}

// Store keeps the current policies, each compiled once per generation. The zero value is empty.
type Store struct {
	// Outlines makes it keep only the Outline of each.
	Outlines bool

	mu       sync.Mutex
	policies map[string]*Policy
	// snapshot is nil after a change, so that a burst of changes is indexed once.
	snapshot atomic.Pointer[Set]
}

// Put adds or replaces a policy, and reports whether its generation is new.
func (s *Store) Put(source *v1alpha1.Policy) bool {
	s.mu.Lock()
	p := s.policies[source.Name]
	s.mu.Unlock()
	switch {
	case p != nil && p.UID == source.UID && p.Generation == source.Generation:
		return false
	case s.Outlines:
		p = Outline(source)
	default:
		p = Compile(source)
	}
	s.change(func() { s.policies[p.Name] = p })
	return true
}

// Delete removes a policy.
func (s *Store) Delete(name string) {
	s.change(func() { delete(s.policies, name) })
}

func (s *Store) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.policies == nil {
		s.policies = map[string]*Policy{}
	}
	edit()
	s.snapshot.Store(nil)
}

// Snapshot returns the policies as they are now.
func (s *Store) Snapshot() *Set {
	if set := s.snapshot.Load(); set != nil {
		return set
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	set := s.snapshot.Load()
	if set == nil {
		set = NewSet(slices.Collect(maps.Values(s.policies))...)
		s.snapshot.Store(set)
	}
	return set
}
