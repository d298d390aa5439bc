package budget

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/text/phrase"
)

// Ledger judges writes, and keeps those that it admits.
type Ledger interface {
	// Admit judges a write by the budgets of its namespace. Unless one of them refuses it, a write
	// with Commit becomes a pending charge in them all.
	Admit(ctx context.Context, write Write) (Outcome, error)
	// Release takes back a write that those budgets admitted, and that will not be stored after all.
	// If it cannot, the pending charge expires.
	Release(ctx context.Context, write Write, budgets []*v1alpha1.Budget)
	// MaySelect is false if no budget selects a namespace. It reads nothing, and may miss a new one.
	MaySelect(ctx context.Context, namespace string) bool
	// Selecting returns those of a namespace's budgets that concerns accepts. They must not be changed.
	Selecting(ctx context.Context, namespace string, concerns func(*v1alpha1.Budget) bool) ([]*v1alpha1.Budget, error)
	// Forecast says what the budgets will make of a workload's pods.
	Forecast(ctx context.Context, workload Workload) (Outcome, error)
	// NameForRetry returns the name that a controller's new pod should take, or "" for any.
	NameForRetry(ctx context.Context, namespace, generateName string) string
}

// Outcome is the answer to a Write or about a Workload.
type Outcome struct {
	// Budgets are those that it concerns, in name order. They must not be changed.
	Budgets    []*v1alpha1.Budget
	Objections []Objection
}

// Objection is one budget's reason against a write.
type Objection struct {
	Budget  *v1alpha1.Budget
	Message string
	// Field is set if the reason is one template of a workload, or one manifest of a Work.
	Field string
	// Advisory means that it is a warning under any budget.
	Advisory bool
	// Reason is set if the API server would refuse the write anyway, and is the one that it would give.
	Reason metav1.StatusReason
	// transient means that the reason should pass in a moment.
	transient bool
}

// Refuses reports whether the objection refuses the write.
func (o Objection) Refuses() bool { return o.Reason != "" || Denies(o.Budget) && !o.Advisory }

func refused(objections []Objection) bool { return slices.ContainsFunc(objections, Objection.Refuses) }

// judge decides for one budget.
type judge struct {
	*tally
	budget *v1alpha1.Budget
	// shares gives the largest holders of a resource in a namespace.
	shares func(namespace string, name corev1.ResourceName) []Share
	// inFlight means that a pending charge may be of a write that has failed, as it never is offline.
	inFlight bool
}

// objectionsTo gives the reasons against a write that would add a to its object, and s to the budget.
// It takes the resources in doubtful to be added even if s has none of them.
func (j *judge) objectionsTo(w *Write, a addition, s step, doubtful ...corev1.ResourceName) (objections []Objection) {
	object := func(message string) { objections = append(objections, Objection{Budget: j.budget, Message: message}) }
	limited := Counted(j.budget)
	if i := slices.IndexFunc(limited, device.Is); i >= 0 && len(w.Uncountable) > 0 {
		message := "has a DRA resource claim, whose devices cannot be counted; ask for them as a resource"
		if name, known := j.usage.catalog.Requestable(limited[i]); known {
			message += " such as " + string(name)
		}
		for _, field := range w.Uncountable {
			objections = append(objections, Objection{Budget: j.budget, Field: field, Message: message})
		}
	}
	if len(w.Claims) > v1alpha1.MaxPendingClaims && LimitsDevices(j.budget) {
		object(fmt.Sprintf("has %d DRA resource claims, and a budget can count %d; ask for more devices in each", len(w.Claims), v1alpha1.MaxPendingClaims))
	}
	asked := a.total()
	for _, name := range limited {
		if isPositive(a.unbounded[name]) {
			object(unboundedMessage(name))
		} else if j.overflows(s, name) || slices.Contains(doubtful, name) {
			object(j.describeShortage(w.Namespace, name, asked, s) + j.pendingHint(name, s))
		}
	}
	return append(objections, j.hoursObjections(spending{s.growth, w.Seconds, w.Now})...)
}

func unboundedMessage(name corev1.ResourceName) string {
	return fmt.Sprintf("claims every device of a class with allocationMode All, and %s has a limit; give the claim a count", name)
}

// overflows reports whether a step adds to a resource, and leaves it above its limit.
func (j *judge) overflows(s step, name corev1.ResourceName) bool {
	limit, limited := j.budget.Spec.Limits[name]
	return limited && isPositive(s.growth[name]) && exceeds(plus(j.held[name], s.growth[name]), limit)
}

func (j *judge) describeShortage(namespace string, name corev1.ResourceName, asked corev1.ResourceList, s step) string {
	limit, before := j.budget.Spec.Limits[name], j.held[name]
	show := func(q resource.Quantity) string { return format(q, limit) }
	return fmt.Sprintf("would take %s to %s of %s %s; %s free, with %s used and %s asked for%s%s",
		j.budget.Name, show(plus(before, s.growth[name])), show(limit), name, phrase.Are(show(excess(limit, before))), show(before), show(asked[name]),
		describeShares(j.shares(namespace, name), limit), classHint(name, asked))
}

// pendingHint explains a refusal that the holders alone do not.
func (j *judge) pendingHint(name corev1.ResourceName, s step) string {
	limit, stored := j.budget.Spec.Limits[name], j.budget.Status.Used[name]
	if !j.inFlight || !exceeds(j.held[name], stored) || exceeds(plus(stored, s.growth[name]), limit) {
		return ""
	}
	return fmt.Sprintf("; writes that are not stored yet hold %s, and one that failed lets go within a minute", format(excess(j.held[name], stored), limit))
}

// classHint explains a charge to a class that the author may never have thought of.
func classHint(name corev1.ResourceName, asked corev1.ResourceList) string {
	if device.IsGPUClass(name) && slices.ContainsFunc(slices.Collect(maps.Keys(asked)), func(other corev1.ResourceName) bool { return other != name && device.IsGPUClass(other) }) {
		return "; it could land on several classes, so choose one with the pod label " + v1alpha1.LabelGPUClass
	}
	return ""
}

// rivalOf says which write in flight keeps a budget from judging another, or returns "". Two writes must
// not both be in flight if the charge of one was worked out from what the other changes.
func rivalOf(w *Write, entry *v1alpha1.PendingCharge, b *v1alpha1.Budget) string {
	for i := range b.Status.PendingCharges {
		other := &b.Status.PendingCharges[i]
		if other.Namespace != w.Namespace || other.Resource == w.Resource {
			continue
		}
		if restsOn(entry, keyOf(other)) || restsOn(other, w.Key) || w.GeneratedFor != "" && w.GeneratedFor == other.UID {
			return fmt.Sprintf("a write to %s/%s, which bears on the same devices, may still be stored; try again in a minute", other.Resource, other.Name)
		}
		for name, digest := range other.Templates {
			if own, ok := w.Templates[name]; ok && own != digest {
				return fmt.Sprintf("a write to %s/%s, with another pod spec for PodTemplate %q, may still be stored; try again in a minute",
					other.Resource, other.Name, name)
			}
		}
	}
	return ""
}
