package budget

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Share is what one workload, request, proxy, Work or shared claim holds of one resource. A request's
// share includes its consumers'.
type Share struct {
	Reference
	Held resource.Quantity
	// Running is the part that pods on nodes have, and Idle the part that is reserved for no pod yet.
	Running, Idle resource.Quantity
	// Gated is no part of Held: it is what pods behind a scheduling gate will ask for.
	Gated resource.Quantity
}

// Shares lists who holds or waits for a resource in a namespace, largest first. The result is
// shared, and must not be changed.
func (u *Usage) Shares(namespace string, name corev1.ResourceName) []Share {
	u.refresh()
	in := u.stored[namespace]
	if in == nil {
		return nil
	}
	if in.shares == nil {
		in.shares = map[corev1.ResourceName][]Share{}
	}
	if _, known := in.shares[name]; !known {
		in.shares[name] = in.sharesOf(name)
	}
	return in.shares[name]
}

func (in *holdings) sharesOf(name corev1.ResourceName) []Share {
	shares, running := map[Reference]Share{}, map[string]bool{}
	add := func(more Share) {
		if s := shares[more.Reference]; isPositive(more.Held) || isPositive(more.Gated) {
			shares[more.Reference] = Share{more.Reference, plus(s.Held, more.Held), plus(s.Running, more.Running), plus(s.Idle, more.Idle), plus(s.Gated, more.Gated)}
		}
	}
	for _, h := range in.objects {
		for claim := range h.resolved.shared {
			running[claim] = running[claim] || h.Bound
		}
		switch own := h.resolved.own[name]; {
		case h.Gated:
			add(Share{Reference: h.Workload, Gated: h.resolved.total()[name]})
		case !isPositive(own):
		case h.Resource == Requests:
			idle := excess(own, in.groups[h.Name].consumers[name])
			add(Share{Reference: in.chargedAs(h), Held: idle, Idle: idle})
		case h.Bound:
			add(Share{Reference: in.chargedAs(h), Held: own, Running: own})
		default:
			add(Share{Reference: in.chargedAs(h), Held: own})
		}
	}
	for claim, shared := range in.shared {
		share := Share{Reference: Reference{ClaimKind.Kind, claim}, Held: shared.charge()[name]}
		if running[claim] {
			share.Running = share.Held
		}
		add(share)
	}
	return slices.SortedFunc(maps.Values(shares), largestFirst)
}

func (in *holdings) chargedAs(h *Holder) Reference {
	if h.Resource != Pods {
		return cmp.Or(h.Workload, Reference{KindOf(h.Resource).Kind, h.Name})
	}
	if g := in.groups[h.Request]; g != nil && g.request != nil {
		return in.chargedAs(g.request)
	}
	return h.Workload
}

func largestFirst(a, b Share) int {
	return cmp.Or(b.Held.Cmp(a.Held), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

const sharesShown = 3

// describeShares says what the requester could give up. Other namespaces' objects are not the
// requester's business.
func describeShares(shares []Share, limit resource.Quantity) string {
	var names []string
	for _, s := range shares[:min(len(shares), sharesShown)] {
		name := s.Name
		if s.Kind != RequestKind.Kind && s.Kind != ProxyKind.Kind {
			name = s.Kind + " " + name
		}
		if isPositive(s.Held) {
			names = append(names, fmt.Sprintf("%s holds %s", name, format(s.Held, limit)))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "; in this namespace " + strings.Join(names, ", ")
}

// IdleRequest is a request with owners that holds more than its pods do.
type IdleRequest struct {
	*Holder
	// Pods is how many unfinished pods consume it.
	Pods int
}

// IdleRequests lists those of the namespaces that wanted accepts.
func (u *Usage) IdleRequests(wanted func(namespace string) bool) (requests []IdleRequest) {
	for namespace, in := range u.stored {
		if len(in.groups) == 0 || !wanted(namespace) {
			continue
		}
		for _, g := range in.groups {
			if g.request != nil && len(g.request.Owners) > 0 && len(g.idle()) > 0 {
				requests = append(requests, IdleRequest{new(*g.request), g.pods})
			}
		}
	}
	return requests
}
