package budget

import (
	"maps"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// modelView is one process's Usage. Each of its watches lags on its own.
type modelView struct {
	usage     *Usage
	delivered map[string]int
}

func (m *model) newView() *modelView {
	v := &modelView{usage: listedUsage(), delivered: map[string]int{}}
	for _, resource := range modelResources {
		m.list(v, resource)
	}
	return v
}

// viewOf returns the view by which to judge a budget.
func (m *model) viewOf(v *modelView, b *v1alpha1.Budget) *Usage {
	if !m.noBehind {
		return v.usage
	}
	pretending := *v.usage
	pretending.current = maps.Clone(pretending.current)
	for resource, version := range b.Status.CountedVersions {
		pretending.Reach(resource, version)
	}
	return &pretending
}

func (m *model) list(v *modelView, resource string) {
	var holders []Holder
	for _, o := range m.store.objects {
		if o.Resource == resource {
			holders = append(holders, *o)
		}
	}
	v.usage.Replace(resource, holders, v1alpha1.ResourceVersion(strconv.Itoa(m.store.version)), m.store.now)
	v.delivered[resource] = len(m.store.events[resource])
}

func (m *model) deliver(v *modelView, resource string, count int) {
	pending := m.store.events[resource][v.delivered[resource]:]
	for _, event := range pending[:min(count, len(pending))] {
		if v.delivered[resource]++; event.deleted {
			v.usage.Delete(event.Holder, m.store.now)
		} else {
			v.usage.Put(event.Holder)
		}
	}
	v.usage.ForgetDeletions(m.store.now.Add(-2 * LandingTime))
}

// modelController takes the steps of a reconciliation one at a time. Several run at once, as an
// old leader and a new one can.
type modelController struct {
	*modelView
	expiries map[string]*Expiry

	read    *v1alpha1.Budget
	lost    map[string]bool
	settled bool
}

func (m *model) newController() *modelController {
	c := &modelController{modelView: m.newView(), expiries: map[string]*Expiry{}}
	for _, name := range m.store.budgetNames() {
		c.expiries[name] = &Expiry{}
	}
	return c
}

func (m *model) stepController(c *modelController, name string) {
	switch b := c.read; {
	case b == nil:
		if b = m.store.budget(name).DeepCopy(); m.viewOf(c.modelView, b).Behind(b) {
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
		m.deliver(c.modelView, resource, len(m.store.events[resource]))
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
		stored := m.store.get(keyOf(r))
		if m.noLiveRead {
			stored = nil
		}
		over := c.usage.MayExpire(r, stored) && !m.noExpiry
		if over {
			m.note("expire", "%s in %s", r.ID, b.Name)
		}
		return over, nil
	})
	return lost
}
