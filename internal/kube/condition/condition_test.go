package condition

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSetClipsTheMessage(t *testing.T) {
	for name, c := range map[string]struct {
		setter        Setter
		message, want string
	}{
		"at the default limit":   {Setter{}, strings.Repeat("x", 1024), strings.Repeat("x", 1024)},
		"over the default limit": {Setter{}, strings.Repeat("x", 1025), strings.Repeat("x", 1021) + "..."},
		"with a limit":           {Setter{Limit: 7}, "abcdefghij", "abcd..."},
		"keeping the end":        {Setter{Limit: 7, KeepEnd: true}, "abcdefghij", "ab...ij"},
	} {
		t.Run(name, func(t *testing.T) {
			var conditions []metav1.Condition
			c.setter.Conditions = &conditions
			c.setter.Set("Ready", Status(true), "Fine", c.message)
			got := Get(conditions, "Ready")
			if diff := cmp.Diff(c.want, got.Message); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if got.LastTransitionTime.IsZero() {
				t.Error("the condition has no transition time")
			}
		})
	}
}

func TestOnlyANewStatusIsATransition(t *testing.T) {
	var conditions []metav1.Condition
	for i, step := range []struct {
		isTrue bool
		status metav1.ConditionStatus
		since  int64
	}{{true, "True", 1}, {true, "True", 1}, {false, "False", 3}} {
		n := int64(i + 1)
		Setter{Conditions: &conditions, Generation: n, Now: time.Unix(n, 0)}.Set("Ready", Status(step.isTrue), "Why", "because")
		want := []metav1.Condition{{
			Type: "Ready", Status: step.status, Reason: "Why", Message: "because", ObservedGeneration: n, LastTransitionTime: metav1.Unix(step.since, 0),
		}}
		if diff := cmp.Diff(want, conditions); diff != "" {
			t.Errorf("step %d (-want +got):\n%s", n, diff)
		}
	}
	if got := Get(conditions, "Other"); got != (metav1.Condition{}) {
		t.Errorf("a condition that was never set is %v", got)
	}
}
