package webhooks

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Kubernetes' limits on an audit annotation.
const (
	maxAuditKey   = 63
	maxAuditValue = 10 << 10
)

var statusCodes = map[metav1.StatusReason]int32{
	metav1.StatusReasonUnauthorized:          http.StatusUnauthorized,
	metav1.StatusReasonAlreadyExists:         http.StatusConflict,
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonInvalid:               http.StatusUnprocessableEntity,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
	metav1.StatusReasonInternalError:         http.StatusInternalServerError,
}

func responseFor(request *policy.Request, verdict *review.Verdict) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{Allowed: verdict.Allowed(), AuditAnnotations: auditAnnotations(verdict)}
	for _, warning := range verdict.Warnings {
		response.Warnings = append(response.Warnings, terminal.Printable(warning))
	}
	for _, violation := range verdict.Violations {
		if violation.Action == review.Warn {
			response.Warnings = append(response.Warnings, terminal.Printable(violation.String()))
		}
	}
	if !response.Allowed {
		response.Result = denial(request, verdict)
	}
	return response
}

// denial lists everything that stands in the request's way, as lines and as causes.
func denial(request *policy.Request, verdict *review.Verdict) *metav1.Status {
	details := &metav1.StatusDetails{Name: request.Name, Group: request.Kind.Group, Kind: request.Kind.Kind}
	var reason metav1.StatusReason
	var lines strings.Builder
	for _, violation := range verdict.Violations {
		if violation.Action == review.Deny {
			reason = cmp.Or(reason, violation.Reason, metav1.StatusReasonForbidden)
			lines.WriteString("\n  " + terminal.Printable(violation.String()))
			details.Causes = append(details.Causes, metav1.StatusCause{
				Type: metav1.CauseTypeForbidden, Field: violation.FieldPath, Message: violation.Detail(),
			})
		}
	}
	headline := terminal.Count(len(details.Causes), "violation")
	if len(details.Causes) == 0 {
		reason, headline = metav1.StatusReasonInternalError, "it could not be judged; try again"
	}
	for _, cause := range verdict.Undecided {
		lines.WriteString("\n  " + terminal.Printable(cause))
		details.Causes = append(details.Causes, metav1.StatusCause{Type: metav1.CauseTypeInternal, Message: cause})
	}
	if reason == metav1.StatusReasonInvalid {
		// For this reason kubectl prints each cause as "field: message".
		for i := range details.Causes {
			details.Causes[i].Field = cmp.Or(details.Causes[i].Field, "object")
		}
	}
	return &metav1.Status{
		Status: metav1.StatusFailure, Reason: reason, Code: statusCodes[reason], Message: headline + lines.String(), Details: details,
	}
}

type auditedViolation struct {
	Policy    string        `json:"policy"`
	Rule      string        `json:"rule,omitempty"`
	Action    review.Action `json:"action"`
	FieldPath string        `json:"fieldPath,omitempty"`
	Message   string        `json:"message"`
}

func auditAnnotations(verdict *review.Verdict) map[string]string {
	annotations := map[string]string{}
	for key, values := range verdict.Annotations {
		// The API server drops a longer key. Its end, which is the policy's own key, is kept.
		if len(key) > maxAuditKey {
			digest := fmt.Sprintf("%.4x-", sha256.Sum256([]byte(key)))
			key = digest + key[len(key)-maxAuditKey+len(digest):]
		}
		annotations[key] = clip.To(maxAuditValue, strings.Join(slices.Sorted(slices.Values(values)), ", "))
	}
	var audited []auditedViolation
	for _, v := range verdict.Violations {
		if v.Audited {
			audited = append(audited, auditedViolation{v.Policy, v.Rule, v.Action, v.FieldPath, v.Message})
		}
	}
	if len(audited) > 0 {
		encoded, _ := json.Marshal(audited)
		annotations["violations"] = string(encoded)
	}
	return annotations
}
