package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// sweeper deletes this installation's instances that no Proxy owns, as happens when someone
// removes a finalizer by hand. Like the controllers, it runs only on the leader.
type sweeper struct {
	cluster
	options  Options
	backends *backends
	log      logr.Logger
}

// Start sweeps until ctx ends.
func (s *sweeper) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := s.sweepAll(ctx); err != nil && ctx.Err() == nil {
			s.log.Error(err, "The sweep for orphaned instances stopped early")
		}
	}, s.options.sweepInterval)
	return nil
}

func (s *sweeper) sweepAll(ctx context.Context) error {
	var all v1alpha1.ProxyProviderList
	if err := s.client.List(ctx, &all); err != nil {
		return fmt.Errorf("listing ProxyProviders: %w", err)
	}
	// Local's instances can be found without a ProxyProvider.
	if !slices.ContainsFunc(all.Items, func(pp v1alpha1.ProxyProvider) bool { return pp.Spec.Type == v1alpha1.ProviderLocal }) {
		all.Items = append(all.Items, v1alpha1.ProxyProvider{
			ObjectMeta: metav1.ObjectMeta{Name: "(Local)"}, Spec: v1alpha1.ProxyProviderSpec{Type: v1alpha1.ProviderLocal},
		})
	}
	var errs []error
	for i := range all.Items {
		_, err := s.sweepProvider(ctx, &all.Items[i])
		// A provider that is unavailable says so in its status.
		if _, reported := errors.AsType[*unavailableError](err); err != nil && !reported {
			errs = append(errs, fmt.Errorf("ProxyProvider %q: %w", all.Items[i].Name, err))
		}
	}
	return errors.Join(errs...)
}

// sweepProvider sweeps the instances of each installation that Usher is in charge of, and names those that
// are not gone yet. It leaves an ID alone while an installation that may still run has it too.
func (s *sweeper) sweepProvider(ctx context.Context, pp *v1alpha1.ProxyProvider) (left []string, _ error) {
	here, err := s.backends.identity.Get(ctx)
	if err != nil {
		return nil, err
	}
	awaited, err := awaitedOn(ctx, s.client, pp, here)
	if err != nil {
		return nil, err
	}
	skipped := sets.New[string]()
	for _, other := range awaited {
		skipped.Insert(other.ID())
	}
	var errs []error
	for _, installation := range here.InCharge(pp) {
		if skipped.Has(installation.ID()) {
			continue
		}
		skipped.Insert(installation.ID())
		b, err := s.backends.open(ctx, pp, installation)
		if err != nil {
			return nil, err
		}
		names, err := s.sweep(ctx, b)
		left, errs = append(left, names...), append(errs, err, b.repair(ctx))
	}
	return left, errors.Join(errs...)
}

// sweep lists the instances before it lists the Proxies, and those not from the cache. An attempt
// is stored before its instance is created, so every instance seen has its owner seen too. Each
// sweep takes one step of a delete, so a firewall may outlast its instance by one.
func (s *sweeper) sweep(ctx context.Context, b *backend) (left []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	orphans, err := s.oldEnoughToSweep(ctx, b)
	if err != nil || len(orphans) == 0 {
		return nil, err
	}
	var proxies v1alpha1.ProxyList
	if err := s.live.List(ctx, &proxies); err != nil {
		return nil, fmt.Errorf("listing Proxies: %w", err)
	}
	for i := range proxies.Items {
		p := &proxies.Items[i]
		delete(orphans, instanceName(p))
		if record := originOf(p); record.IsRestoredAs(p) {
			delete(orphans, record.Instance) // It has yet to inherit that.
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(orphans)) {
		s.log.Info("Deleting what no Proxy owns", "provider", b.name, "name", name)
		if gone, err := b.remove(ctx, name); err != nil {
			errs = append(errs, fmt.Errorf("deleting %s: %w", name, err))
		} else if !gone {
			left = append(left, name)
		}
	}
	return left, errors.Join(errs...)
}

// oldEnoughToSweep gives the names under which nothing is younger than the minimum age, with the time of the youngest.
func (s *sweeper) oldEnoughToSweep(ctx context.Context, b *backend) (map[string]time.Time, error) {
	instances, err := b.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing instances: %w", err)
	}
	parts, err := b.parts(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the parts of instances: %w", err)
	}
	youngest := map[string]time.Time{}
	for _, instance := range instances {
		youngest[instance.Name] = instance.Created
	}
	for _, part := range parts {
		if part.Created.After(youngest[part.Name]) {
			youngest[part.Name] = part.Created
		}
	}
	if minAge := s.options.sweepMinAge; minAge > 0 {
		maps.DeleteFunc(youngest, func(_ string, created time.Time) bool { return s.options.clock.Since(created) < minAge })
	}
	return youngest, nil
}
