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

// Ledger judges writes, and keeps those that it admits.
type Ledger interface {
	// Admit judges a write by every budget that selects its namespace. Unless one of them refuses
	// it, a write with Commit becomes a pending charge in them all.
	Admit(ctx context.Context, write Write) (Outcome, error)
	// Release takes back a write that will not be admitted after all. If it cannot, the
	// pending charge expires.
	Release(ctx context.Context, write Write)
	// CachedBudgets returns the budgets that select a namespace, for a warning. It may miss a new one.
	CachedBudgets(ctx context.Context, namespace string) []*v1alpha1.Budget
}

// Write is a write that asks for room.
type Write struct {
	v1alpha1.PendingCharge
	Commit bool
	// Uncountable means that the write asks for devices which are not in its Resources.
	Uncountable bool
}

// CoverBy makes a pod's write one that adds nothing while its request counts. It takes another ID,
// so that its entry is never mistaken for that of a later write in which the pod pays itself.
func (w *Write) CoverBy(request *Holder) {
	w.ID, w.Covered, w.Request, w.RequestUID = w.ID+"-covered", w.Resources, request.Name, request.UID
}

// release is a write for nothing, which takes the place of this one.
func (w *Write) release() Write {
	return Write{PendingCharge: v1alpha1.PendingCharge{ID: w.ID, Namespace: w.Namespace}}
}

// Outcome is the answer to a Write.
type Outcome struct {
	// Budgets select the namespace, in name order. They must not be changed.
	Budgets    []*v1alpha1.Budget
	Objections []Objection
}

// Objection is one budget's reason against a write. It refuses the write if the budget Denies.
type Objection struct {
	Budget  *v1alpha1.Budget
	Message string
	// Resource is set if the reason is a limit.
	Resource corev1.ResourceName
	// transient means that the controller should remove the reason in a moment.
	transient bool
}

func (o *Outcome) refused() bool {
	return slices.ContainsFunc(o.Objections, func(o Objection) bool { return Denies(o.Budget) })
}

// asks reports whether the write adds to a resource.
func (w *Write) asks(name corev1.ResourceName) bool {
	return new(uncovered(&w.PendingCharge, name)).Sign() > 0
}

// hasRival reports whether another request may yet take the name of the one that covers the write.
func (w *Write) hasRival(b *v1alpha1.Budget) bool {
	return w.RequestUID != "" && slices.ContainsFunc(b.Status.PendingCharges, func(r v1alpha1.PendingCharge) bool {
		return keyOf(&r) == Key{Requests, w.Namespace, w.Request} && r.UID != w.RequestUID
	})
}

// concerns reports whether a budget must know of the write.
func (w *Write) concerns(b *v1alpha1.Budget) bool {
	return len(w.Templates) > 0 || slices.ContainsFunc(Limited(b), func(name corev1.ResourceName) bool {
		return new(w.Resources[name]).Sign() > 0
	})
}

// entryFor is the write as a budget keeps it. Resources without a limit are kept in case they get
// one, unless there are so many that the ledger, with other writes' entries, could not be stored.
func (w *Write) entryFor(b *v1alpha1.Budget) v1alpha1.PendingCharge {
	entry := w.PendingCharge
	if len(entry.Resources) > maxEntryResources {
		entry.Resources, entry.Covered = only(entry.Resources, b.Spec.Limits), only(entry.Covered, b.Spec.Limits)
	}
	return entry
}

func uncovered(r *v1alpha1.PendingCharge, name corev1.ResourceName) resource.Quantity {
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

// judge gives one budget's objections to a write, taking its ledger as it is.
func judge(b *v1alpha1.Budget, write *Write) (objections []Objection) {
	if limited := Limited(b); write.Uncountable && slices.ContainsFunc(limited, isDevice) {
		objections = append(objections, Objection{Budget: b, Message: fmt.Sprintf(
			"has a DRA resource claim, whose devices cannot be counted; ask for them as a resource such as %s", limited[slices.IndexFunc(limited, isDevice)])})
	}
	for _, name := range Limited(b) {
		if !write.asks(name) && !write.hasRival(b) {
			continue
		}
		limit, after := b.Spec.Limits[name], Held(&b.Status, name, write.PendingCharge)
		if after.Cmp(limit) <= 0 {
			continue
		}
		switch before := Held(&b.Status, name); {
		case write.asks(name):
			show := func(q resource.Quantity) string { return format(q, limit) }
			objections = append(objections, Objection{Budget: b, Resource: name, Message: fmt.Sprintf(
				"would take %s to %s of %s %s; %s are free, with %s used and %s asked for",
				b.Name, show(after), show(limit), name, show(excess(limit, before)), show(before), show(write.Resources[name]))})
		case after.Cmp(before) > 0:
			return append(objections, Objection{Budget: b, transient: true, Message: fmt.Sprintf(
				"another create of ProvisioningRequest %s may still be stored, and there is no room for both that and this pod; try again in a minute", write.Request)})
		}
	}
	return objections
}

// format writes a quantity in the notation of a limit.
func format(q, limit resource.Quantity) string { return new(inNotationOf(q, limit)).String() }

func inNotationOf(q, limit resource.Quantity) (result resource.Quantity) {
	result.Add(q)
	// Above exa, only an exponent prints right.
	result.Format = limit.Format
	if result.CmpInt64(1<<62) > 0 {
		result.Format = resource.DecimalExponent
	}
	return result
}

// reasonToWait gives the reason why a budget cannot judge a write right now, or "".
func reasonToWait(b *v1alpha1.Budget, namespace *corev1.Namespace, write *Write) string {
	counted := b.Status.ObservedGeneration == b.Generation &&
		!newer(v1alpha1.ResourceVersion(namespace.ResourceVersion), b.Status.CountedVersions[Namespaces])
	if !counted && slices.ContainsFunc(Limited(b), write.asks) {
		return "what exists is not counted yet; try again, and if this lasts, check that Usher's controllers run"
	}
	if !write.Commit || !write.concerns(b) {
		return ""
	}
	if len(b.Status.PendingCharges) >= v1alpha1.MaxPendingCharges {
		return "too many writes are in flight; try again, and if this lasts, check that Usher's controllers run"
	}
	// A request and a change to one of its templates must not both be in flight.
	for i := range b.Status.PendingCharges {
		other := &b.Status.PendingCharges[i]
		if other.Namespace != write.Namespace || other.Resource == write.Resource {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(write.Templates)) {
			if digest, ok := other.Templates[name]; ok && digest != write.Templates[name] {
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
