package origin

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// IsEnding reports whether a condition says that a request has finished for good.
func IsEnding(c metav1.Condition) bool {
	return c.Status == metav1.ConditionTrue && slices.Contains([]string{provreqv1.Failed, provreqv1.CapacityRevoked, provreqv1.BookingExpired}, c.Type)
}

// RestoredEnding returns the condition that had finished a request before it was restored, or nil. The
// request counts as finished at once, so the condition must be one that its status can be given.
func RestoredEnding(request metav1.Object) *metav1.Condition {
	r := Of(request)
	if !r.IsRestoredAs(request) || r.Ending == nil || !IsEnding(*r.Ending) || len(validation.ValidateCondition(*r.Ending, field.NewPath("ending"))) > 0 {
		return nil
	}
	return r.Ending
}

// HasFinished reports whether a request has finished, in this cluster or before a restore.
func HasFinished(request *provreqv1.ProvisioningRequest) bool {
	return slices.ContainsFunc(request.Status.Conditions, IsEnding) || RestoredEnding(request) != nil
}
