package budget

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const maxEntryResources = 16

// Ledger judges claims, and keeps those that it admits.
type Ledger interface {
	// Claim judges a write by every budget that selects its namespace. Unless one of them refuses
	// it, a claim with Commit is reserved in them all.
	Claim(ctx context.Context, claim Claim) (Outcome, error)
	// Release takes back a claim that will not be admitted after all. If it cannot, the
	// reservation expires.
	Release(ctx context.Context, claim Claim)
	// Glance returns the budgets that select a namespace, for a hint. It may miss a new one.
	Glance(ctx context.Context, namespace string) []*v1alpha1.Budget
}

// Claim is a write that asks for room.
type Claim struct {
	v1alpha1.Reservation
	Commit bool
	// Uncountable means that the write asks for devices which are not in its Resources.
	Uncountable bool
}

// CoverBy makes a pod's claim one that adds nothing while its request counts. It takes another ID,
// so that its entry is never mistaken for that of a later claim in which the pod pays itself.
func (c *Claim) CoverBy(request *Holder) {
	c.ID, c.Covered, c.Request, c.RequestUID = c.ID+"-covered", c.Resources, request.Name, request.UID
}

// release is a claim for nothing, which takes the place of this one.
func (c *Claim) release() Claim {
	return Claim{Reservation: v1alpha1.Reservation{ID: c.ID, Namespace: c.Namespace}}
}

// Outcome is the answer to a Claim.
type Outcome struct {
	// Budgets select the namespace, in name order. They must not be changed.
	Budgets    []*v1alpha1.Budget
	Objections []Objection
}

// Objection is one budget's reason against a claim. It refuses the claim if the budget Denies.
type Objection struct {
	Budget  *v1alpha1.Budget
	Message string
	// Resource is set if the reason is a limit.
	Resource corev1.ResourceName
	// passing means that the controller should remove the reason in a moment.
	passing bool
}

func (o *Outcome) refused() bool {
	return slices.ContainsFunc(o.Objections, func(o Objection) bool { return Denies(o.Budget) })
}

// asks reports whether the claim adds to a resource.
func (c *Claim) asks(name corev1.ResourceName) bool {
	return new(uncovered(&c.Reservation, name)).Sign() > 0
}

// hasRival reports whether another request may yet take the name of the one that covers the claim.
func (c *Claim) hasRival(b *v1alpha1.Budget) bool {
	return c.RequestUID != "" && slices.ContainsFunc(b.Status.Reservations, func(r v1alpha1.Reservation) bool {
		return keyOf(&r) == Key{Requests, c.Namespace, c.Request} && r.UID != c.RequestUID
	})
}

// concerns reports whether a budget must know of the claim.
func (c *Claim) concerns(b *v1alpha1.Budget) bool {
	return len(c.Templates) > 0 || slices.ContainsFunc(Limited(b), func(name corev1.ResourceName) bool {
		return new(c.Resources[name]).Sign() > 0
	})
}

// entryFor is the claim as a budget keeps it. Resources without a limit are kept in case they get
// one, unless there are so many that the ledger, with other claims' entries, could not be stored.
func (c *Claim) entryFor(b *v1alpha1.Budget) v1alpha1.Reservation {
	entry := c.Reservation
	if len(entry.Resources) > maxEntryResources {
		entry.Resources, entry.Covered = only(entry.Resources, b.Spec.Limits), only(entry.Covered, b.Spec.Limits)
	}
	return entry
}

func uncovered(r *v1alpha1.Reservation, name corev1.ResourceName) resource.Quantity {
	return excess(r.Resources[name], r.Covered[name])
}

// excess is a less b, or zero if b is more.
func excess(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) <= 0 {
		return resource.Quantity{}
	}
	a = a.DeepCopy()
	a.Sub(b)
	return a
}

// judge gives one budget's objections to a claim, taking its ledger as it is.
func judge(b *v1alpha1.Budget, claim *Claim) (objections []Objection) {
	if limited := Limited(b); claim.Uncountable && slices.ContainsFunc(limited, isDevice) {
		objections = append(objections, Objection{Budget: b, Message: fmt.Sprintf(
			"has a DRA resource claim, whose devices cannot be counted; ask for them as a resource such as %s", limited[slices.IndexFunc(limited, isDevice)])})
	}
	for _, name := range Limited(b) {
		if !claim.asks(name) && !claim.hasRival(b) {
			continue
		}
		limit, after := b.Spec.Limits[name], Held(&b.Status, name, claim.Reservation)
		if after.Cmp(limit) <= 0 {
			continue
		}
		switch before := Held(&b.Status, name); {
		case claim.asks(name):
			show := func(q resource.Quantity) string { return format(q, limit) }
			objections = append(objections, Objection{Budget: b, Resource: name, Message: fmt.Sprintf(
				"would take %s to %s of %s %s; %s are free, with %s used and %s asked for",
				b.Name, show(after), show(limit), name, show(excess(limit, before)), show(before), show(claim.Resources[name]))})
		case after.Cmp(before) > 0:
			return append(objections, Objection{Budget: b, passing: true, Message: fmt.Sprintf(
				"another create of ProvisioningRequest %s may still be stored, and there is no room for both that and this pod; try again in a minute", claim.Request)})
		}
	}
	return objections
}

// format writes a quantity in the notation of a limit.
func format(q, limit resource.Quantity) string { return new(inNotationOf(q, limit)).String() }

func inNotationOf(q, limit resource.Quantity) (result resource.Quantity) {
	result.Add(q)
	// Above exa, only an exponent prints right.
	if result.Format = limit.Format; result.CmpInt64(1<<62) > 0 {
		result.Format = resource.DecimalExponent
	}
	return result
}

// notYet gives the reason why a budget cannot judge a claim right now, or "".
func notYet(b *v1alpha1.Budget, namespace *corev1.Namespace, claim *Claim) string {
	counted := b.Status.ObservedGeneration == b.Generation &&
		!newer(v1alpha1.ResourceVersion(namespace.ResourceVersion), b.Status.CountedVersions[Namespaces])
	if !counted && slices.ContainsFunc(Limited(b), claim.asks) {
		return "what exists is not counted yet; try again, and if this lasts, check that Usher's controllers run"
	}
	if !claim.Commit || !claim.concerns(b) {
		return ""
	}
	if len(b.Status.Reservations) >= v1alpha1.MaxReservations {
		return "too many writes are in flight; try again, and if this lasts, check that Usher's controllers run"
	}
	// A request and a change to one of its templates must not both be in flight.
	for i := range b.Status.Reservations {
		other := &b.Status.Reservations[i]
		if other.Namespace != claim.Namespace || other.Resource == claim.Resource {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(claim.Templates)) {
			if digest, ok := other.Templates[name]; ok && digest != claim.Templates[name] {
				return fmt.Sprintf("a write to %s/%s, with another pod spec for PodTemplate %q, may still be stored; try again in a minute",
					other.Resource, other.Name, name)
			}
		}
	}
	return ""
}

// newer compares versions of one resource. The empty version is older than any other.
func newer(a, b v1alpha1.ResourceVersion) bool {
	order, err := resourceversion.CompareResourceVersion(string(a), string(b))
	return err == nil && order > 0 || a != "" && b == ""
}

// Growth is by how much after exceeds before, for each resource.
func Growth(before, after corev1.ResourceList) corev1.ResourceList {
	growth := corev1.ResourceList{}
	for name, quantity := range after {
		growth[name] = excess(quantity, before[name])
	}
	return growth
}
