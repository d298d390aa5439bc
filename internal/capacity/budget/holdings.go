package budget

import (
	"encoding/json"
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
	// groups are by the name of the request, and shared by that of the claim.
	groups map[string]*group
	shared map[string]sharedClaim
	// withDevices are those whose charge depends on the catalog.
	withDevices sets.Set[*Holder]
	// claimants has the holders that depend on each claim or template, and generated the claims that
	// were made for a pod, by its UID.
	claimants map[Key]sets.Set[*Holder]
	generated map[types.UID][]*Holder
	// shares has the results of Usage.Shares since the last change.
	shares map[corev1.ResourceName][]Share
}

// sharedClaim has each way in which the holders that name a claim count its devices. They differ
// only in the classes that they could land on.
type sharedClaim map[string]*sharing

type sharing struct {
	devices corev1.ResourceList
	holders int
}

func (c sharedClaim) charge() (charge corev1.ResourceList) {
	for _, s := range c {
		charge = quota.Max(charge, s.devices)
	}
	return charge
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
		shared: map[string]sharedClaim{}, withDevices: sets.New[*Holder](), claimants: map[Key]sets.Set[*Holder]{}, generated: map[types.UID][]*Holder{},
	}
}

// insert and remove keep the indexes. They leave the totals to count and uncount.
func (in *holdings) insert(h *Holder) {
	in.objects[h.Key] = h
	if h.HasDevices() {
		in.withDevices.Insert(h)
	}
	for _, source := range h.sources() {
		if in.claimants[source] == nil {
			in.claimants[source] = sets.New[*Holder]()
		}
		in.claimants[source].Insert(h)
	}
	if h.GeneratedFor != "" {
		in.generated[h.GeneratedFor] = append(in.generated[h.GeneratedFor], h)
	}
}

func (in *holdings) remove(h *Holder) {
	delete(in.objects, h.Key)
	in.withDevices.Delete(h)
	for _, source := range h.sources() {
		if in.claimants[source].Delete(h).Len() == 0 {
			delete(in.claimants, source)
		}
	}
	if rest := slices.DeleteFunc(in.generated[h.GeneratedFor], func(other *Holder) bool { return other == h }); len(rest) > 0 {
		in.generated[h.GeneratedFor] = rest
	} else {
		delete(in.generated, h.GeneratedFor)
	}
}

// sources names the claims and templates that bear on what a holder holds.
func (h *Holder) sources() (keys []Key) {
	for _, c := range h.Claims {
		if c.Name != "" {
			keys = append(keys, Key{Claims, h.Namespace, c.Name})
		}
		if c.Template != "" {
			keys = append(keys, c.Key(h.Namespace), generatedKey(h.UID))
		}
	}
	return keys
}

// generatedKey stands for every claim that is made for a pod.
func generatedKey(pod types.UID) Key { return Key{Resource: Claims, Name: string(pod)} }

// claimantsOf returns the holders on which a claim or a template bears. in may be nil.
func (in *holdings) claimantsOf(source *Holder) sets.Set[*Holder] {
	switch {
	case in == nil || !IsClaimed(source.Resource):
		return nil
	case source.GeneratedFor == "":
		return in.claimants[source.Key]
	}
	return in.claimants[source.Key].Union(in.claimants[generatedKey(source.GeneratedFor)])
}

func (in *holdings) count(h *Holder)   { in.update(h, true) }
func (in *holdings) uncount(h *Holder) { in.update(h, false) }

func (in *holdings) update(h *Holder, counts bool) {
	in.shares = nil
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
	for name, devices := range h.resolved.shared {
		in.updateShared(name, devices, counts)
	}
}

func (in *holdings) updateShared(name string, devices corev1.ResourceList, counts bool) {
	claim := in.shared[name]
	if claim == nil {
		claim = sharedClaim{}
		in.shared[name] = claim
	}
	takeFrom(in.total, claim.charge())
	encoded, _ := json.Marshal(devices)
	switch way := string(encoded); {
	case claim[way] == nil:
		claim[way] = &sharing{devices, 1}
	case counts:
		claim[way].holders++
	case claim[way].holders > 1:
		claim[way].holders--
	default:
		delete(claim, way)
	}
	addTo(in.total, claim.charge())
	if len(claim) == 0 {
		delete(in.shared, name)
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

// groupName is empty for a holder that is charged alone.
func (h *Holder) groupName() string {
	if h.Resource == Requests {
		return h.Name
	}
	return h.Request
}
