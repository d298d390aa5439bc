package proxy

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
)

// faults make the real Local provider behave like a slow or failing cloud.
type faults struct {
	// starting reports running instances as still starting.
	starting bool
	// slowDelete accepts a delete, and carries it out only once this is turned off.
	slowDelete bool
	// loseReply makes a create succeed and report an error.
	loseReply bool
	// skip leaves every instance out of lists.
	skip                        bool
	create, list, parts, delete error
}

// spy records the calls to a provider, and checks on each create that the Proxy was stored first.
type spy struct {
	t         *testing.T
	namespace string
	mu        sync.Mutex
	real      provider.Provider
	faults    faults
	calls     []string
	specs     []provider.Spec
	deleting  []string
}

func (s *spy) wrap(inner provider.Provider) provider.Provider {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.real = inner
	return s
}

func (s *spy) backend() provider.Provider {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.real
}

func (s *spy) set(f faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = f
}

func (s *spy) count(verb string) int { return len(s.matching(verb)) }

// changes lists the creates and deletes, in order.
func (s *spy) changes() []string { return s.matching("create", "delete") }

func (s *spy) matching(verbs ...string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(call string) bool {
		verb, _, _ := strings.Cut(call, " ")
		return !slices.Contains(verbs, verb)
	})
}

func (s *spy) lastSpec() provider.Spec {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.specs[len(s.specs)-1]
}

func (s *spy) Create(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls, s.specs = append(s.calls, "create "+spec.Name), append(s.specs, spec)
	s.checkRecorded(spec)
	if s.faults.create != nil {
		return provider.Instance{}, s.faults.create
	}
	instance, err := s.real.Create(ctx, spec)
	if s.faults.loseReply {
		return provider.Instance{}, errors.New("connection reset")
	}
	return s.disguise(instance), err
}

func (s *spy) checkRecorded(spec provider.Spec) {
	var proxies v1alpha1.ProxyList
	if err := plane.Client.List(context.Background(), &proxies, client.InNamespace(s.namespace)); err != nil {
		s.t.Error(err)
	}
	if !slices.ContainsFunc(proxies.Items, func(p v1alpha1.Proxy) bool {
		return instanceName(&p) == spec.Name && p.Status.SpecHash != "" && p.Status.CreateTime != nil &&
			slices.Contains(p.Finalizers, v1alpha1.ProxyFinalizer)
	}) {
		s.t.Errorf("%s is being created, but no stored Proxy has that attempt and the finalizer", spec.Name)
	}
}

func (s *spy) Get(ctx context.Context, name string) (provider.Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, "get "+name)
	instance, err := s.real.Get(ctx, name)
	return s.disguise(instance), err
}

func (s *spy) disguise(instance provider.Instance) provider.Instance {
	switch {
	case slices.Contains(s.deleting, instance.Name):
		instance.State = provider.Deleting
	case s.faults.starting:
		instance.State = provider.Starting
	}
	return instance
}

func (s *spy) List(ctx context.Context) ([]provider.Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, "list")
	instances, err := s.real.List(ctx)
	for i := range instances {
		instances[i] = s.disguise(instances[i])
	}
	if s.faults.skip {
		instances = nil
	}
	return instances, errors.Join(err, s.faults.list)
}

func (s *spy) Parts(context.Context) ([]provider.Part, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return nil, s.faults.parts
}

func (*spy) Timing() provider.Timing { return provider.Timing{} }

// Delete records the first step of deleting an instance as "delete", and any other as "redelete".
func (s *spy) Delete(ctx context.Context, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults.delete != nil {
		return s.faults.delete
	}
	if _, err := s.real.Get(ctx, name); err != nil || slices.Contains(s.deleting, name) {
		s.calls = append(s.calls, "redelete "+name)
	} else {
		s.calls, s.deleting = append(s.calls, "delete "+name), append(s.deleting, name)
	}
	if s.faults.slowDelete {
		return nil
	}
	return s.real.Delete(ctx, name)
}
