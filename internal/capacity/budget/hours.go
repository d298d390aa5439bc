package budget

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/text/clip"
	"github.com/usher-k8s/usher/internal/text/phrase"
)

// LowShare is the part of an allowance from which Usher warns.
const LowShare = 0.8

// TimeLayout is how a time is shown to people.
const TimeLayout = "2006-01-02 15:04 MST"

// HourLimits is nil for a budget that has no allowance over time.
func HourLimits(b *v1alpha1.Budget) corev1.ResourceList {
	if b.Spec.Hours == nil {
		return nil
	}
	return b.Spec.Hours.Limits
}

// HoursUsed is what a budget's status has for the period of a time. A status of any other period has nothing.
func HoursUsed(b *v1alpha1.Budget, now time.Time) corev1.ResourceList {
	if b.Spec.Hours == nil || b.Status.Hours == nil {
		return nil
	}
	if since, until := PeriodOf(b, now); !b.Status.Hours.Since.Time.Equal(since) || !b.Status.Hours.Until.Time.Equal(until) {
		return nil
	}
	return b.Status.Hours.Used
}

// HoursAreCounted reports whether a budget's status says what is spent of each allowance. It does not just after the
// Budget is created, when earlier ones of its name may have spent it all, or after its period or its limits have changed.
// A period that has simply run out is followed by one with nothing spent.
func HoursAreCounted(b *v1alpha1.Budget, now time.Time) bool {
	switch status := b.Status.Hours; {
	case b.Spec.Hours == nil:
		return true
	case status == nil:
		return false
	case now.Before(status.Since.Time) || !now.Before(status.Until.Time):
		return true
	}
	return len(only(HoursUsed(b, now), HourLimits(b))) == len(HourLimits(b))
}

// FormatHours has at most two decimals for a few hours, and one for many.
func FormatHours(hours float64) string {
	scale := 10.0
	if hours < 10 {
		scale = 100
	}
	return strconv.FormatFloat(math.Round(hours*scale)/scale, 'f', -1, 64)
}

// FormatHoursOf has bytes in Gi, and never shows some hours as none.
func FormatHoursOf(name corev1.ResourceName, hours float64) string {
	var unit string
	if IsBytes(name) && hours > 0 {
		hours, unit = hours/(1<<30), "Gi"
	}
	if hours > 0 && hours < 0.005 {
		return "<0.01" + unit
	}
	return FormatHours(hours) + unit
}

// IsBytes reports whether a resource is measured in bytes.
func IsBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// spending is what some work would take from an allowance.
type spending struct {
	// adds is what it holds beyond what the budget counts already.
	adds corev1.ResourceList
	// seconds is the length that it states, or 0.
	seconds int64
	now     time.Time
}

// hoursObjections refuses new work once the hours are spent, and work that states its length and cannot finish within
// what is left. What runs after the reset is the next period's. When few hours are left it warns.
func (j *judge) hoursObjections(s spending) (objections []Objection) {
	b := j.budget
	limits, used := HourLimits(b), HoursUsed(b, s.now)
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if !isPositive(s.adds[name]) {
			continue
		}
		_, until := PeriodOf(b, s.now)
		limit, spent, adds := asFloat(limits[name]), asFloat(used[name]), asFloat(s.adds[name])
		length := min(float64(s.seconds), until.Sub(s.now).Seconds()) / 3600
		show := func(hours float64) string { return FormatHoursOf(name, hours) }
		inHours := func(hours float64) string { return phrase.Of(show(hours), "hour") }
		numbers := fmt.Sprintf("%s has spent %s of its %s of %s", b.Name, show(spent), inHours(limit), name)
		reset := "they come back at " + until.Format(TimeLayout)
		o := Objection{Budget: b}
		switch left := limit - spent; {
		case left <= 0:
			o.Message = numbers + "; " + reset
		case adds*length > left:
			o.Message = fmt.Sprintf("needs %s of %s, for %s over %s, and only %s left: %s; shorten it or ask for less, or wait until %s",
				inHours(adds*length), name, show(adds), phrase.Duration(time.Duration(length*float64(time.Hour)).Round(time.Second)),
				phrase.Are(show(left)), numbers, until.Format(TimeLayout))
		case spent >= LowShare*limit:
			o.Advisory, o.Message = true, numbers+"; at this rate they last until the reset at "+until.Format(TimeLayout)
			if lasts := left / (asFloat(j.held[name]) + adds); lasts < until.Sub(s.now).Hours() {
				o.Message = numbers + "; at this rate they run out at " + s.now.Add(time.Duration(lasts*float64(time.Hour))).In(until.Location()).Format(TimeLayout)
			}
		default:
			continue
		}
		objections = append(objections, o)
	}
	return objections
}

func asFloat(q resource.Quantity) float64 { return q.AsApproximateFloat64() }

// NewHoursStatus describes the period of a time, in which a budget that has hours has used so many.
func NewHoursStatus(b *v1alpha1.Budget, used corev1.ResourceList, now time.Time) *v1alpha1.BudgetHoursStatus {
	since, until := PeriodOf(b, now)
	status := &v1alpha1.BudgetHoursStatus{Since: metav1.NewTime(since), Until: metav1.NewTime(until), Used: corev1.ResourceList{}}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(HourLimits(b))) {
		status.Used[name] = used[name]
		all = append(all, fmt.Sprintf("%s %s/%s", name, FormatHoursOf(name, asFloat(used[name])), FormatHoursOf(name, asFloat(HourLimits(b)[name]))))
	}
	status.Summary = clip.To(maxSummary, strings.Join(all, ", "))
	return status
}

// HoursState returns the reason of the condition HoursLow, for a budget that has used so many hours, and the
// resources that it is about.
func HoursState(b *v1alpha1.Budget, used corev1.ResourceList) (reason string, names []string) {
	var spent, low []string
	for _, name := range slices.Sorted(maps.Keys(HourLimits(b))) {
		if limit := HourLimits(b)[name]; !exceeds(limit, used[name]) {
			spent = append(spent, string(name))
		} else if asFloat(used[name]) >= LowShare*asFloat(limit) {
			low = append(low, string(name))
		}
	}
	switch {
	case len(spent) > 0:
		return v1alpha1.ReasonSpent, spent
	case len(low) > 0:
		return v1alpha1.ReasonNearlySpent, low
	}
	return v1alpha1.ReasonHoursLeft, nil
}

// SummarizeHours sets the condition HoursLow, or removes all that is about hours from a budget that has none. The
// message has no number that grows, so that time alone causes no write.
func SummarizeHours(b *v1alpha1.Budget, now time.Time) {
	if b.Spec.Hours == nil {
		b.Status.Hours = nil
		meta.RemoveStatusCondition(&b.Status.Conditions, v1alpha1.ConditionHoursLow)
		return
	}
	_, until := PeriodOf(b, now)
	reason, names := HoursState(b, HoursUsed(b, now))
	message := map[string]string{
		v1alpha1.ReasonHoursLeft:   "under 80% of the hours are spent",
		v1alpha1.ReasonNearlySpent: "80% or more of the hours of " + strings.Join(names, ", ") + " are spent",
		v1alpha1.ReasonSpent:       "the hours of " + strings.Join(names, ", ") + " are spent, and nothing is evicted",
	}[reason]
	condition.Setter{Conditions: &b.Status.Conditions, Generation: b.Generation}.Set(v1alpha1.ConditionHoursLow,
		condition.Status(reason != v1alpha1.ReasonHoursLeft), reason, message+"; they come back at "+until.Format(TimeLayout))
}
