package work

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/member"
)

// failureOf tells the member's refusal from a failure to get its answer. The status code cannot:
// a field that does not exist is a 500.
func failureOf(err error) finding {
	var status apierrors.APIStatus
	switch {
	case apierrors.IsConflict(err):
		return finding{v1alpha1.ReasonWaiting, "the object changed on the member meanwhile, so Usher will look again"}
	case !errors.As(err, &status), apierrors.IsUnexpectedServerError(err), apierrors.IsTimeout(err), apierrors.IsServerTimeout(err),
		apierrors.IsServiceUnavailable(err), apierrors.IsTooManyRequests(err), apierrors.IsUnauthorized(err):
		return finding{v1alpha1.ReasonMemberError, member.Describe(err)}
	}
	return finding{v1alpha1.ReasonRefused, describeRefusal(err, status)}
}

// describeRefusal adds the fix to the member's words where Usher knows it.
func describeRefusal(err error, status apierrors.APIStatus) string {
	message := err.Error()
	// Only its text tells the authorizer's refusal from a quota's or a webhook's.
	if apierrors.IsForbidden(err) && strings.Contains(message, `is forbidden: User "`) && !strings.Contains(message, "cannot impersonate") {
		return message + "; ask the member's administrator for that right, which usher join --kind grants for most kinds in the Work's namespace"
	}
	details := status.Status().Details
	if !apierrors.IsInvalid(err) || details == nil || len(details.Causes) == 0 {
		return message
	}
	var fields []string
	for _, cause := range details.Causes {
		if !strings.HasSuffix(cause.Message, validation.FieldImmutableErrorMsg) {
			return message
		}
		fields = append(fields, cause.Field)
	}
	// The member quotes the value, which for a Job is its whole pod template.
	return fmt.Sprintf("%s: %s; undo the edit, or give the object a new name", strings.Join(fields, ", "), validation.FieldImmutableErrorMsg)
}
