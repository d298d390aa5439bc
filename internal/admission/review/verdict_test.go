package review_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/test/fixture"
)

func TestAVerdictSaysWhatBecameOfEachPolicy(t *testing.T) {
	reviewer := newReviewer(t, []string{
		`{validationActions: [Audit], validations: [{name: r, expression: "false", message: m, reason: Forbidden, fieldPath: spec}]}`,
		`{validationActions: [Deny, Audit], validations: [{name: r, expression: object.nope}]}`,
		`{failurePolicy: Ignore, validations: [{name: s, expression: object.nope}]}`,
		`validations: [{name: r, expression: "authorizer.path('/').check('get').allowed()"}]`,
	})
	verdict := reviewer.Validate(t.Context(), fixture.Request(t, namedWidget, ""))
	want := []review.Violation{
		{Policy: "a", Rule: "r", Action: review.Audit, Message: "m", FieldPath: "spec", Reason: metav1.StatusReasonForbidden, Audited: true},
		{Policy: "b", Rule: "r", Action: review.Deny, Message: "could not be evaluated: no such key: nope", Failed: true, Audited: true},
	}
	var failures []string
	for _, f := range verdict.Failures {
		failures = append(failures, f.Policy.Name+" "+f.Rule+": "+f.Err.Error())
	}
	if diff := cmp.Diff(want, verdict.Violations) + cmp.Diff([]string{"d"}, verdict.Unjudged) +
		cmp.Diff([]string{"b r: no such key: nope", "c s: no such key: nope"}, failures); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAllowed(t *testing.T) {
	for name, tc := range map[string]struct {
		verdict         review.Verdict
		allowed, denied bool
	}{
		"nothing":   {review.Verdict{}, true, false},
		"warnings":  {review.Verdict{Warnings: []string{"w"}, Violations: []review.Violation{{Action: review.Warn}, {Action: review.Audit}}}, true, false},
		"undecided": {review.Verdict{Undecided: []string{"u"}}, false, false},
		"a denial":  {review.Verdict{Violations: []review.Violation{{Action: review.Warn}, {Action: review.Deny}}}, false, true},
	} {
		if tc.verdict.Allowed() != tc.allowed || tc.verdict.Denied() != tc.denied {
			t.Errorf("%s: Allowed is %t and Denied is %t", name, tc.verdict.Allowed(), tc.verdict.Denied())
		}
	}
}
