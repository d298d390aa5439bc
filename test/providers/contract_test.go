package providers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/test/controlplane"
)

// subject is one installation's provider in an account.
type subject struct {
	*testing.T
	fixture
	provider.Provider
}

func newSubject(t *testing.T, f fixture) subject { return subject{t, f, f.open("ours")} }

func (s subject) create(spec provider.Spec) provider.Instance {
	s.Helper()
	instance, err := s.Create(s.Context(), spec)
	check(s.T, err)
	if instance.Name != spec.Name || instance.ID == "" {
		s.Fatalf("the create of %s gave %+v", spec.Name, instance)
	}
	return instance
}

// await lets time pass until the instance is in a state. It must not look stopped on the way there.
func (s subject) await(name string, state provider.State) (instance provider.Instance) {
	s.Helper()
	controlplane.Eventually(s.T, func() (err error) {
		s.pass()
		if instance, err = s.Get(s.Context(), name); err != nil || instance.State == state {
			return err
		}
		if instance.State == provider.Stopped {
			s.Fatalf("got %+v on the way to %s", instance, state)
		}
		return fmt.Errorf("got %+v, want it %s", instance, state)
	})
	return instance
}

func (s subject) run(spec provider.Spec) provider.Instance {
	s.Helper()
	s.create(spec)
	return s.await(spec.Name, provider.Running)
}

// remove deletes as the controller does: only once reads have caught up is an absence believed.
func (s subject) remove(name string) {
	s.Helper()
	s.catchUp()
	controlplane.Eventually(s.T, func() error {
		s.pass()
		err := s.Delete(s.Context(), name)
		if errors.Is(err, provider.ErrNotFound) {
			return nil
		}
		check(s.T, err)
		return fmt.Errorf("%s is still being deleted", name)
	})
}

func (s subject) catchUp() {
	for range 3 {
		s.pass()
	}
}

func (s subject) wantListed(want ...string) {
	s.Helper()
	instances, err := s.List(s.Context())
	check(s.T, err)
	var got []string
	for _, instance := range instances {
		got = append(got, instance.Name)
	}
	if diff := cmp.Diff(want, got, cmpopts.SortSlices(strings.Compare), cmpopts.EquateEmpty()); diff != "" {
		s.Errorf("listed (-want +got):\n%s", diff)
	}
}

func (s subject) wantNothingLeft() {
	s.Helper()
	s.wantListed()
	if parts, err := s.Parts(s.Context()); len(parts) > 0 || err != nil {
		s.Errorf("got the parts %v, %v", parts, err)
	}
	if s.count != nil && s.count() > 0 {
		s.Errorf("%d things are left in the account", s.count())
	}
}

func refusedWith(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("want an error with %q, got: %w", text, err)
	}
	return nil
}

var contract = map[string]func(subject){
	"life cycle": func(s subject) {
		spec, began := newSpec(s.T), time.Now()
		_, err := s.Get(s.Context(), spec.Name)
		wantError(s.T, "a get before the create", err, provider.ErrNotFound)
		created := s.create(spec)
		running := s.await(spec.Name, provider.Running)
		if running.ID != created.ID || !running.Address.IsValid() || running.Address.Port() != spec.Port || running.Created.Before(began.Add(-time.Minute)) {
			s.Errorf("got %+v, created as %+v for port %d", running, created, spec.Port)
		}
		s.wantListed(spec.Name)
		s.remove(spec.Name)
		_, err = s.Get(s.Context(), spec.Name)
		wantError(s.T, "a get after the delete", err, provider.ErrNotFound)
		s.wantNothingLeft()
	},
	"a repeated create makes nothing more": func(s subject) {
		spec := newSpec(s.T)
		first := s.run(spec)
		spec.AllowedDestinations = []string{"changed.test"}
		if again := newSubject(s.T, s.fixture).create(spec); again.ID != first.ID || again.Address != first.Address {
			s.Errorf("got %+v, then %+v", first, again)
		}
		s.wantListed(spec.Name)
		s.remove(spec.Name)
		s.wantNothingLeft()
	},
	"a delete while it starts": func(s subject) {
		s.remove(s.create(newSpec(s.T)).Name)
		s.wantNothingLeft()
	},
	"neighbours are independent": func(s subject) {
		spec, group := newSpec(s.T), errgroup.Group{}
		all := []string{newName(), newName(), newName()}
		for _, name := range all {
			spec := spec
			spec.Name, spec.Owner = name, name
			group.Go(func() error {
				_, err := s.Create(s.Context(), spec)
				return err
			})
		}
		check(s.T, group.Wait())
		s.remove(all[0])
		if s.await(all[1], provider.Running).Address == s.await(all[2], provider.Running).Address {
			s.Error("two instances share an address")
		}
		s.wantListed(all[1:]...)
		s.remove(all[1])
		s.remove(all[2])
		s.wantNothingLeft()
	},
	"installations are apart": func(s subject) {
		instance := s.run(newSpec(s.T))
		other := subject{s.T, fixture{pass: s.pass}, s.open("theirs")}
		other.wantNothingLeft()
		_, err := other.Get(s.Context(), instance.Name)
		wantError(s.T, "another installation's get", err, provider.ErrNotFound)
		wantError(s.T, "another installation's delete", other.Delete(s.Context(), instance.Name), provider.ErrNotFound)
		s.await(instance.Name, provider.Running)
		s.remove(instance.Name)
	},
	"a stopped instance says so": func(s subject) {
		if s.stop == nil {
			s.Skip("this account cannot stop an instance")
		}
		name := s.run(newSpec(s.T)).Name
		if s.stop(name); s.await(name, provider.Stopped).Detail == "" {
			s.Error("it gives no reason")
		}
		s.remove(name)
		s.wantNothingLeft()
	},
	"a quota error leaks nothing": func(s subject) {
		if s.fill == nil {
			s.Skip("this account has no quota")
		}
		first, second := s.run(newSpec(s.T)), newSpec(s.T)
		s.fill()
		_, err := s.open("ours").Create(s.Context(), second)
		wantError(s.T, "a create beyond the quota", err, provider.ErrQuota)
		s.remove(first.Name)
		s.catchUp()
		// What the failed create left must be within the sweep's reach.
		parts, err := s.Parts(s.Context())
		check(s.T, err)
		for _, part := range slices.CompactFunc(parts, func(a, b provider.Part) bool { return a.Name == b.Name }) {
			s.remove(part.Name)
		}
		s.wantNothingLeft()
	},
	"no proxy without a password": func(s subject) {
		spec := newSpec(s.T)
		spec.Credentials.Password = ""
		_, err := s.Create(s.Context(), spec)
		wantError(s.T, "a create with no password", err, provider.ErrBadSpec)
		s.wantNothingLeft()
	},
}

func TestContract(t *testing.T) {
	t.Parallel()
	for kind, newFixture := range fixtures {
		for name, test := range contract {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(newSubject(t, newFixture(t)))
			})
		}
	}
}

func TestContractOnMoto(t *testing.T) {
	t.Parallel()
	account, _ := startMoto(t)
	for name, test := range contract {
		t.Run(name, func(t *testing.T) {
			prefix := newName()
			test(newSubject(t, fixture{
				open: func(installation string) provider.Provider { return open(t, account, prefix+installation, "testing") },
				pass: func() {},
			}))
		})
	}
}
