package proxy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/usher-k8s/usher/internal/egress/provider"
)

// errNotVisibleYet says that an instance is too new for its absence to mean anything.
var errNotVisibleYet = errors.New("the provider does not show the instance yet")

// inventory is a provider's last list, from which every poll is answered.
type inventory struct {
	// mu is held during a list, so that all who need a new one share it.
	mu sync.Mutex
	// taken is when the last list ended, and err is how. A failure keeps the instances.
	taken     time.Time
	err       error
	instances map[string]provider.Instance
}

func (i *inventory) record(instance provider.Instance) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.instances != nil {
		i.instances[instance.Name] = instance
	}
}

// listed looks for an instance in a list that is no older than maxAge, or than the provider's
// pace allows. With an error, it answers from the last list that succeeded.
func (b *backend) listed(ctx context.Context, name string, maxAge time.Duration) (_ provider.Instance, found bool, _ error) {
	i := &b.inventory
	i.mu.Lock()
	defer i.mu.Unlock()
	if b.clock.Since(i.taken) >= max(maxAge, b.timing.Refresh+time.Duration(len(i.instances))*b.timing.PerInstance) {
		instances, err := b.list(ctx)
		i.taken, i.err = b.clock.Now(), err
		if err == nil {
			i.instances = make(map[string]provider.Instance, len(instances))
			for _, instance := range instances {
				i.instances[instance.Name] = instance
			}
		}
	}
	instance, found := i.instances[name]
	return instance, found, i.err
}

// check reports whether the provider can be listed, which shows that its credentials work.
func (b *backend) check(ctx context.Context, maxAge time.Duration) error {
	_, _, err := b.listed(ctx, "", maxAge)
	return err
}

// find returns an instance whose create was sent at the given time. Only one that the list lacks
// costs a call of its own, to prove that it is gone.
func (b *backend) find(ctx context.Context, name string, created time.Time, maxAge time.Duration) (provider.Instance, error) {
	instance, found, err := b.listed(ctx, name, maxAge)
	switch {
	case found && (err == nil || errors.Is(err, provider.ErrThrottled)):
		return instance, nil
	case err != nil:
		return instance, err
	case b.lagLeft(created) > 0:
		return instance, errNotVisibleYet
	}
	instance, err = b.get(ctx, name)
	if err != nil {
		return instance, fmt.Errorf("reading the instance %s: %w", name, err)
	}
	b.inventory.record(instance)
	return instance, nil
}

// lagLeft is how much longer reads may miss an instance whose create was sent at the given time.
func (b *backend) lagLeft(created time.Time) time.Duration {
	if b.timing.Lag == 0 {
		return 0 // created may be in the future, if the last leader's clock was ahead.
	}
	return created.Add(b.timing.Lag).Sub(b.clock.Now())
}
