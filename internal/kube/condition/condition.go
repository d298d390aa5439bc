// Package condition sets the conditions in an object's status.
package condition

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/text/clip"
)

// MaxMessage is the most bytes that an Event's note may hold. Conditions keep to it, so that an
// Event can repeat one.
const MaxMessage = 1024

// Setter sets the conditions of one generation of an object.
type Setter struct {
	Conditions *[]metav1.Condition
	Generation int64
	// Now is the time of a transition. The default is the system's time.
	Now time.Time
	// Limit is the most bytes of a message. The default is MaxMessage.
	Limit int
	// KeepEnd makes a long message lose its middle instead of its end.
	KeepEnd bool
}

// Set adds or updates a condition. Its transition time changes only when its status does.
func (s Setter) Set(conditionType string, status metav1.ConditionStatus, reason, message string) {
	shorten := clip.To
	if s.KeepEnd {
		shorten = clip.Middle
	}
	meta.SetStatusCondition(s.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: shorten(cmp.Or(s.Limit, MaxMessage), message),
		ObservedGeneration: s.Generation, LastTransitionTime: metav1.NewTime(s.Now),
	})
}

// Status converts a bool to True or False.
func Status(isTrue bool) metav1.ConditionStatus {
	if isTrue {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// Get returns the condition of a type, or the zero condition if there is none.
func Get(conditions []metav1.Condition, conditionType string) metav1.Condition {
	if found := meta.FindStatusCondition(conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}
