package report

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/internal/admission/review"
)

func TestJSONNamesTheSourceOfAViolation(t *testing.T) {
	r := &Report{Results: []Result{{Violations: []Violation{
		{Violation: review.Violation{Action: review.Deny, Message: hostile}},
		{Violation: review.Violation{Action: review.Deny, Budget: "team-a"}},
	}}}}
	var got struct {
		Results []struct{ Violations []map[string]any }
	}
	if err := json.Unmarshal([]byte(written(t, "json", r, Options{})), &got); err != nil {
		t.Fatal(err)
	}
	want := []map[string]any{
		{"policy": "", "rule": "", "action": "Deny", "message": hostile, "fieldPath": "", "line": 0.0},
		{"budget": "team-a", "rule": "", "action": "Deny", "message": "", "fieldPath": "", "line": 0.0},
	}
	if diff := cmp.Diff(want, got.Results[0].Violations); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
