package webhooks

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
)

func TestResponse(t *testing.T) {
	response := responseFor(&policy.Request{}, &review.Verdict{
		Violations: []review.Violation{
			{Policy: "a", Action: review.Audit, Message: "noted", Audited: true},
			{Policy: "b", Action: review.Warn, Message: "name \x1b[2J"},
			{Policy: "c", Rule: "r", Action: review.Deny, Message: "no\n  forged: line", Reason: metav1.StatusReasonInvalid},
		},
		Annotations: map[string][]string{strings.Repeat("p", 200) + ".key": {"value"}},
	})
	if got, want := response.Result.Message, "1 violation\n  no   forged: line (policy c, rule r)"; got != want || response.Result.Code != 422 {
		t.Errorf("got %d %q, want 422 %q", response.Result.Code, got, want)
	}
	if diff := cmp.Diff([]string{"name  [2J (policy b)"}, response.Warnings); diff != "" {
		t.Error(diff)
	}
	if got, want := response.AuditAnnotations["violations"], `[{"policy":"a","action":"Audit","message":"noted"}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for key := range response.AuditAnnotations {
		if problems := validation.IsQualifiedName("validate.usher.dev/" + key); len(problems) > 0 || len(response.AuditAnnotations) != 2 {
			t.Errorf("annotation %s of %d: %v", key, len(response.AuditAnnotations), problems)
		}
	}
}

func TestWhatIsUndecidedIsRefused(t *testing.T) {
	response := responseFor(&policy.Request{}, &review.Verdict{Undecided: []string{"a read failed"}})
	if response.Allowed || response.Result.Code != 500 || !strings.Contains(response.Result.Message, "a read failed") {
		t.Errorf("got %+v", response)
	}
}
