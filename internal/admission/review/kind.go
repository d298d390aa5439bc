package review

import (
	"context"
	"iter"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// Kind is what Usher itself does to one kind of object, beside running policies on it. Package rules
// has the list. Each function is optional. An error from one means that it could not decide.
type Kind struct {
	Resource schema.GroupResource
	// Type and OtherVersions are what the functions can read. If Type is set, the webhooks refuse
	// a review of Resource that holds anything else.
	Type          schema.GroupVersionKind
	OtherVersions []string
	// Mutating are the requests for Default and Mutate, and Validating those for Validate, Warn and
	// Charge. Each defaults to every create and update of Resource.
	Mutating, Validating []Match
	// Reads are what the functions look up. Offline, those objects are judged first.
	Reads []schema.GroupResource
	// Immutable means that no policy's mutation may change a stored object.
	Immutable bool

	// Default runs around the policies' mutations, which it calls as next. It also runs on the pod
	// that a workload's template would become.
	Default func(ctx context.Context, r *Review, object map[string]any, next Step) (map[string]any, error)
	// Mutate runs after all defaults.
	Mutate func(ctx context.Context, r *Review, object map[string]any) (map[string]any, error)
	// Validate runs before the policies' validations, and Warn after them.
	Validate func(context.Context, *Review) error
	Warn     func(context.Context, *Review)
	// Charge runs last, so that a write which is refused anyway takes nothing from a budget.
	Charge func(context.Context, *Review) error
	// Demand is what policies get as the demand of an object of Type.
	Demand func(ctx context.Context, r *Review, object map[string]any) (pod.Demand, error)
}

// Step is one stage of mutation. It returns a new object, or the one that it was given.
type Step func(ctx context.Context, object map[string]any) (map[string]any, error)

// Match is some requests that a Kind must see.
type Match struct {
	// Resources defaults to the Kind's.
	Resources []schema.GroupResource
	// Workloads stands for the resources of all workload kinds, which change as WorkloadKinds come and go.
	Workloads   bool
	Subresource string
	// Operations defaults to creates and updates.
	Operations []admissionregistrationv1.OperationType
	// Version is set where the functions can read only one.
	Version string
	// PerBudget, if set, means that the requests matter only in the namespaces that a Budget selects. It
	// gives a further condition for those of one Budget, or "".
	PerBudget func(*v1alpha1.Budget) string
	// Optional means that they are admitted while Usher is down.
	Optional bool

	// Objects and Conditions, which are CEL, let the API server spare Usher a call. The Kind's functions
	// cannot rely on them, since a policy may have asked for the same request.
	Objects    *metav1.LabelSelector
	Conditions []string
}

// Never is the condition of PerBudget for a Budget to which the requests do not matter.
const Never = "false"

var writes = []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update}

// MutatingMatches returns Mutating with its defaults.
func (k *Kind) MutatingMatches() iter.Seq[Match] {
	return k.withDefaults(k.Mutating, k.Default != nil || k.Mutate != nil)
}

// ValidatingMatches returns Validating with its defaults.
func (k *Kind) ValidatingMatches() iter.Seq[Match] {
	return k.withDefaults(k.Validating, k.Validate != nil || k.Warn != nil || k.Charge != nil)
}

func (k *Kind) withDefaults(matches []Match, hasFunctions bool) iter.Seq[Match] {
	if matches == nil && hasFunctions {
		matches = []Match{{}}
	}
	return func(yield func(Match) bool) {
		for _, m := range matches {
			if m.Resources == nil && !m.Workloads {
				m.Resources = []schema.GroupResource{k.Resource}
			}
			if m.Operations == nil {
				m.Operations = writes
			}
			if !yield(m) {
				return
			}
		}
	}
}

// matchingKinds returns the kinds of which one of matches has the request, in their order.
func (r *Review) matchingKinds(matches func(*Kind) iter.Seq[Match]) (found []*Kind) {
	resource := r.GetResource().GroupResource()
	for i := range r.kinds {
		for m := range matches(&r.kinds[i]) {
			if (slices.Contains(m.Resources, resource) || m.Workloads && r.Workloads.Has(resource)) && m.Subresource == r.SubResource &&
				slices.Contains(m.Operations, admissionregistrationv1.OperationType(r.Operation)) && (m.PerBudget == nil || r.Ledger != nil) {
				found = append(found, &r.kinds[i])
				break
			}
		}
	}
	return found
}
