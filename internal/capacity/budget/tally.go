package budget

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// tally is the most that a budget can come to hold: what is stored, with every pending charge landed.
// It lays the pending charges over a Usage, which it does not change.
type tally struct {
	usage *Usage
	// held has each limited resource.
	held corev1.ResourceList
	// raised has what the pending charges have made more of than the view has.
	raised map[amount]resource.Quantity
}

// amount is one resource of something that pending charges can raise.
type amount struct {
	of   part
	name corev1.ResourceName
}

// part is an object, or else the consumers of a request.
type part struct {
	Key
	// Writes of one name, from one version of the object, are attempts of which one at most is stored
	// at a time. They hold the largest of their demands, unless they are for different requests.
	after   v1alpha1.ResourceVersion
	request string
}

// consumers and sharers are in place of a resource in the Key of a part.
const consumers, sharers = "consumers", "sharers"

// newTally starts from used, which must have all that usage has. With an empty Usage it is still an
// upper bound, which only takes no pending charge for covered.
func newTally(b *v1alpha1.Budget, usage *Usage, used corev1.ResourceList) *tally {
	t := &tally{usage: usage, held: corev1.ResourceList{}, raised: map[amount]resource.Quantity{}}
	for name := range counted(b) {
		t.held[name] = used[name].DeepCopy()
	}
	for i := range b.Status.PendingCharges {
		t.apply(t.plan(&b.Status.PendingCharges[i]))
	}
	return t
}

// step is what pending charges would add to a tally.
type step struct {
	growth corev1.ResourceList
	raised map[amount]resource.Quantity
}

func (t *tally) apply(s step) {
	addTo(t.held, s.growth)
	maps.Copy(t.raised, s.raised)
}

func (t *tally) plan(charges ...*v1alpha1.PendingCharge) step {
	s := step{corev1.ResourceList{}, map[amount]resource.Quantity{}}
	for name := range t.held {
		get := func(of part) resource.Quantity {
			if q, ok := s.raised[amount{of, name}]; ok {
				return q
			}
			if q, ok := t.raised[amount{of, name}]; ok {
				return q
			}
			return t.usage.amountOf(of)[name]
		}
		// raise returns by how much.
		raise := func(of part, to resource.Quantity) (more resource.Quantity) {
			if isPositive(to) {
				more = excess(to, get(of))
			}
			if isPositive(more) {
				s.raised[amount{of, name}] = to
			}
			return more
		}
		for _, c := range charges {
			var growth resource.Quantity
			if group := groupOf(c); group == "" {
				growth = raise(part{keyOf(c), c.After, ""}, c.Resources[name])
			} else {
				demand, pods := part{Key: Key{Requests, c.Namespace, group}}, part{Key: Key{consumers, c.Namespace, group}}
				before := larger(get(demand), get(pods))
				if more := raise(part{keyOf(c), c.After, c.Request}, c.Resources[name]); c.Resource != Requests {
					raise(pods, plus(get(pods), more))
				}
				growth = excess(larger(get(demand), get(pods)), before)
			}
			for _, claim := range c.Claims {
				growth = plus(growth, raise(part{Key: Key{sharers, c.Namespace, claim.Name}}, claim.Resources[name]))
			}
			s.growth[name] = plus(s.growth[name], growth)
		}
	}
	return s
}

func groupOf(c *v1alpha1.PendingCharge) string {
	if c.Resource == Requests {
		return c.Name
	}
	return c.Request
}

// amountOf is what the view has of a part. A create can land only once the object that has its name
// is gone, so it starts from what that holds. An update names only what it adds.
func (u *Usage) amountOf(p part) corev1.ResourceList {
	in := u.stored[p.Namespace]
	switch {
	case in == nil || p.after != "":
		return nil
	case p.Resource == sharers:
		return in.shared[p.Name].charge()
	case p.Resource == consumers && in.groups[p.Name] != nil:
		return in.groups[p.Name].consumers
	}
	if h := in.objects[p.Key]; h != nil && !h.Gated && h.Request == p.request {
		return h.resolved.own
	}
	return nil
}
