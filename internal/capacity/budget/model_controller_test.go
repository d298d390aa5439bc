package budget

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// modelController takes the steps of a reconciliation one at a time. Several run at once, as an
// old leader and a new one can, and each of their watches lags on its own.
type modelController struct {
	usage     *Usage
	delivered map[string]int
	expiries  map[string]*Expiry

	read    *v1alpha1.Budget
	lost    map[string]bool
	settled bool
}

func (m *model) newController() *modelController {
	c := &modelController{usage: NewUsage(), delivered: map[string]int{}, expiries: map[string]*Expiry{}}
	for _, name := range m.store.budgetNames() {
		c.expiries[name] = &Expiry{}
	}
	for _, namespace := range modelNamespaces {
		c.usage.PutNamespace(namespace.Name, v1alpha1.ResourceVersion(namespace.ResourceVersion), namespace.Labels)
	}
	for _, resource := range modelResources {
		m.list(c, resource)
	}
	return c
}

func (m *model) list(c *modelController, resource string) {
	var holders []Holder
	for _, o := range m.store.objects {
		if o.Resource == resource {
			holders = append(holders, o.Holder)
		}
	}
	c.usage.Replace(resource, holders, v1alpha1.ResourceVersion(strconv.Itoa(m.store.version)), m.store.now)
	c.delivered[resource] = len(m.store.events[resource])
}

func (m *model) deliver(c *modelController, resource string, count int) {
	pending := m.store.events[resource][c.delivered[resource]:]
	for _, event := range pending[:min(count, len(pending))] {
		if c.delivered[resource]++; event.deleted {
			c.usage.Delete(event.Holder, m.store.now)
		} else {
			c.usage.Put(event.Holder)
		}
	}
	c.usage.Forget(m.store.now.Add(-2 * LandingTime))
}

func (m *model) stepController(c *modelController, name string) {
	switch b := c.read; {
	case b == nil:
		if b = m.store.budget(name).DeepCopy(); c.usage.Behind(b) && !m.noBehind {
			m.counts["behind"]++
			return
		}
		c.read, c.lost, c.settled = b, m.lostWrites(c, b), false
	case !c.settled:
		before := b.Status.DeepCopy()
		if c.usage.Settle(b, c.lost); equality.Semantic.DeepEqual(before, &b.Status) {
			c.read = nil
		}
		c.usage.Stamp(b)
		c.settled = true
	default:
		if c.read = nil; m.store.writeLedger(b, false) == nil {
			m.note("settle", "%s at %s with %v", b.Name, new(b.Status.Used[gpu]), pendingIDs(b))
		}
	}
}

// settleAll has a controller catch up with some resources and settle every budget, undisturbed.
func (m *model) settleAll(c *modelController, resources ...string) {
	for _, resource := range resources {
		m.deliver(c, resource, len(m.store.events[resource]))
	}
	c.read = nil
	for _, name := range m.store.budgetNames() {
		for m.stepController(c, name); c.read != nil; {
			m.stepController(c, name)
		}
	}
}

func (m *model) lostWrites(c *modelController, b *v1alpha1.Budget) map[string]bool {
	now := m.store.now
	if m.earlyExpiry {
		now = now.AddDate(0, 0, len(m.history))
	}
	lost, _ := c.expiries[b.Name].Lost(b.Status.PendingCharges, now, func(r *v1alpha1.PendingCharge) (bool, error) {
		var stored *Holder
		if o := m.store.get(keyOf(r)); o != nil && !m.noLiveRead {
			stored = &o.Holder
		}
		over := c.usage.Over(r, stored) && !m.noExpiry
		if over {
			m.note("expire", "%s in %s", r.ID, b.Name)
		}
		return over, nil
	})
	return lost
}
