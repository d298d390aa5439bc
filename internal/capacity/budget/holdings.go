package budget

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
)

// holdings are the objects of one namespace, with running totals, so that a change costs the same
// however many there are.
type holdings struct {
	objects map[Key]*Holder
	// total is what they hold, and gated what the gated pods will.
	total, gated corev1.ResourceList
	// groups are by the name of the request, and sharers by that of the claim.
	groups  map[string]*group
	sharers map[string]sets.Set[*Holder]
	// claimants have claims, and generated has the claims that were made for a pod, by its UID.
	claimants sets.Set[*Holder]
	generated map[types.UID][]*Holder
}

// group is a request and the pods that name it. They are charged once.
type group struct {
	// request is nil unless there is one that counts.
	request   *Holder
	consumers corev1.ResourceList
	pods      int
}

func (g *group) demand() corev1.ResourceList {
	if g.request == nil {
		return nil
	}
	return g.request.resolved.own
}

func (g *group) charge() corev1.ResourceList { return quota.Max(g.demand(), g.consumers) }

// idle is what the request holds beyond its pods.
func (g *group) idle() corev1.ResourceList { return Growth(g.consumers, g.demand()) }

func newHoldings() *holdings {
	return &holdings{
		objects: map[Key]*Holder{}, total: corev1.ResourceList{}, gated: corev1.ResourceList{}, groups: map[string]*group{},
		sharers: map[string]sets.Set[*Holder]{}, claimants: sets.New[*Holder](), generated: map[types.UID][]*Holder{},
	}
}

// insert and remove keep the indexes. They leave the totals to count and uncount.
func (in *holdings) insert(h *Holder) {
	in.objects[h.Key] = h
	if len(h.Claims) > 0 {
		in.claimants.Insert(h)
	}
	if h.GeneratedFor != "" {
		in.generated[h.GeneratedFor] = append(in.generated[h.GeneratedFor], h)
	}
}

func (in *holdings) remove(h *Holder) {
	delete(in.objects, h.Key)
	in.claimants.Delete(h)
	if rest := slices.DeleteFunc(in.generated[h.GeneratedFor], func(other *Holder) bool { return other == h }); len(rest) > 0 {
		in.generated[h.GeneratedFor] = rest
	} else {
		delete(in.generated, h.GeneratedFor)
	}
}

func (in *holdings) count(h *Holder)   { in.update(h, true) }
func (in *holdings) uncount(h *Holder) { in.update(h, false) }

func (in *holdings) update(h *Holder, counts bool) {
	change := takeFrom
	if counts {
		change = addTo
	}
	switch {
	case h.resolved.own == nil:
		return
	case h.Gated:
		change(in.gated, h.resolved.total())
		return
	case h.groupName() == "":
		change(in.total, h.resolved.own)
	default:
		in.updateGroup(h, counts)
	}
	for name := range h.resolved.shared {
		takeFrom(in.total, in.sharedCharge(name))
		if in.sharers[name] == nil {
			in.sharers[name] = sets.New[*Holder]()
		}
		if counts {
			in.sharers[name].Insert(h)
		} else if in.sharers[name].Delete(h).Len() == 0 {
			delete(in.sharers, name)
		}
		addTo(in.total, in.sharedCharge(name))
	}
}

func (in *holdings) updateGroup(h *Holder, counts bool) {
	g := in.groups[h.groupName()]
	if g == nil {
		g = &group{consumers: corev1.ResourceList{}}
		in.groups[h.groupName()] = g
	}
	takeFrom(in.total, g.charge())
	switch isRequest := h.Resource == Requests; {
	case isRequest && counts:
		g.request = h
	case isRequest:
		g.request = nil
	case counts:
		addTo(g.consumers, h.resolved.own)
		g.pods++
	default:
		takeFrom(g.consumers, h.resolved.own)
		g.pods--
	}
	addTo(in.total, g.charge())
	if g.request == nil && g.pods == 0 {
		delete(in.groups, h.groupName())
	}
}

// sharedCharge is what a shared claim holds. Its sharers differ only in the classes that they could land on.
func (in *holdings) sharedCharge(claim string) corev1.ResourceList {
	charge := corev1.ResourceList{}
	for h := range in.sharers[claim] {
		for name, quantity := range h.resolved.shared[claim] {
			charge[name] = larger(charge[name], quantity)
		}
	}
	return charge
}

// groupName is empty for a holder that is charged alone.
func (h *Holder) groupName() string {
	if h.Resource == Requests {
		return h.Name
	}
	return h.Request
}
