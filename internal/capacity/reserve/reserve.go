package reserve

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const (
	defaultValidUntil = 30 * time.Minute
	defaultBooking    = 10 * time.Minute
)

// Caps are the operator's limits on one request of the reserve class. A zero
// field means its default.
type Caps struct {
	MaxPods       int64
	MaxValidUntil time.Duration
	MaxBooking    time.Duration
}

// DefaultCaps returns the limits that hold unless the operator sets others.
func DefaultCaps() Caps {
	return Caps{MaxPods: 16384, MaxValidUntil: 24 * time.Hour, MaxBooking: 24 * time.Hour}
}

func (c Caps) orDefaults() Caps {
	defaults := DefaultCaps()
	return Caps{
		MaxPods:       cmp.Or(c.MaxPods, defaults.MaxPods),
		MaxValidUntil: cmp.Or(c.MaxValidUntil, defaults.MaxValidUntil),
		MaxBooking:    cmp.Or(c.MaxBooking, defaults.MaxBooking),
	}
}

// Durations returns how long a request of the reserve class waits for capacity,
// and how long it then holds it. Neither exceeds its cap. A value that is
// absent, or that ValidateRequest refuses, gives the default.
func Durations(pr *provreqv1.ProvisioningRequest, caps Caps) (validUntil, booking time.Duration) {
	read := func(key string, fallback, limit time.Duration) time.Duration {
		if d, problem := parseSeconds(string(pr.Spec.Parameters[key]), limit); problem == "" {
			return d
		}
		return min(fallback, limit)
	}
	caps = caps.orDefaults()
	return read(validUntilSeconds, defaultValidUntil, caps.MaxValidUntil), read(bookingSeconds, defaultBooking, caps.MaxBooking)
}

func validatePodCount(pr *provreqv1.ProvisioningRequest, caps Caps) field.ErrorList {
	var pods int64
	for _, set := range pr.Spec.PodSets {
		pods += int64(max(set.Count, 0))
	}
	if pods <= caps.MaxPods {
		return validateKeptPlaces(pr, pods)
	}
	return field.ErrorList{field.Invalid(field.NewPath("spec", "podSets"), pods, fmt.Sprintf(
		"asks for %d pods; one request of class %s may ask for %d, so lower the counts", pods, v1alpha1.ReserveClass, caps.MaxPods))}
}

// validateTemplates reports a shared template once, at its first pod set.
func validateTemplates(namespace string, sets []pod.Set) field.ErrorList {
	// Affinity may select the pods of any set, so one gap leaves it undecided.
	if slices.ContainsFunc(sets, func(set pod.Set) bool { return set.Template == nil }) {
		return nil
	}
	var errs field.ErrorList
	seen := map[string]bool{}
	for i, set := range sets {
		if seen[set.TemplateName] {
			continue
		}
		seen[set.TemplateName] = true
		path := field.NewPath("spec", "podSets").Index(i).Child("podTemplateRef", "name")
		for _, problem := range placeholder.Unsupported(namespace, sets, i) {
			errs = append(errs, field.Invalid(path, set.TemplateName, fmt.Sprintf("in PodTemplate %q, %s", set.TemplateName, problem)))
		}
	}
	return errs
}

// The reasons of a request of the reserve class whose placeholders are with the scheduler.
const (
	ReasonPlacing       = "Placing"
	ReasonUnschedulable = "Unschedulable"
)

// The reasons for which a request of the reserve class waits, other than a lack of capacity.
const (
	ReasonYielded         = "WaitingForOlderRequest"
	ReasonLargerThanPool  = "LargerThanPool"
	ReasonWaitingForQuota = "WaitingForQuota"
	ReasonWaitingForClaim = "WaitingForClaim"
	ReasonNodeNotReady    = "NodeNotReady"
	ReasonCreateFailed    = "CreateFailed"
	ReasonReadFailed      = "ReadFailed"
)

// ReasonExceedsQuota is why a request fails that a ResourceQuota can never allow.
const ReasonExceedsQuota = "ExceedsQuota"

// IsOver reports whether a request holds no capacity, and never will again.
func IsOver(pr *provreqv1.ProvisioningRequest) bool {
	return pr.DeletionTimestamp != nil || origin.HasFinished(pr)
}
