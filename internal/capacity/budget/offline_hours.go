package budget

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// forGood is the length of what runs until it is changed.
const forGood = math.MaxInt64

// usualHours are the lengths of the periods, for a budget whose status does not say where it stands.
var usualHours = map[v1alpha1.Period]float64{v1alpha1.PeriodDay: 24, v1alpha1.PeriodWeek: 168, v1alpha1.PeriodMonth: 730}

// projection is what the files would spend of one account's hours.
type projection struct {
	hours map[corev1.ResourceName]float64
	// perHour is what the work that states no length holds.
	perHour corev1.ResourceList
}

func (a *account) period() v1alpha1.Period {
	return cmp.Or(a.budget.Spec.Hours.Period, v1alpha1.PeriodMonth)
}

// length is forGood for a proxy, and for a Work that never finishes.
func (w *Write) length() int64 {
	if w.Resource == ProxyKind.Resource || w.LongRunning {
		return forGood
	}
	return w.Seconds
}

// spendingOf is that of a workload which adds some resources.
func (w *offlineWorkload) spendingOf(adds corev1.ResourceList) spending {
	if w.lasts() {
		return spending{adds, forGood, w.workload.Now}
	}
	return spending{adds, w.workload.length(), w.workload.Now}
}

// spend notes some work that the files add. It counts to the end of the period at most.
func (a *account) spend(s spending) {
	for name := range only(s.adds, HourLimits(a.budget)) {
		if s.seconds == 0 {
			addTo(a.projected.perHour, corev1.ResourceList{name: s.adds[name]})
			continue
		}
		horizon := usualHours[a.period()]
		if HoursUsed(a.budget, s.now) != nil {
			horizon = a.budget.Status.Hours.Until.Sub(s.now).Hours()
		}
		a.projected.hours[name] += asFloat(s.adds[name]) * min(float64(s.seconds)/3600, horizon)
	}
}

// fewHours is the allowance below which whole hours say too little.
const fewHours = 10

// hoursLines has a Line for each limit on hours, in whole hours or thousandths. What is spent is rounded down, so that no allowance
// looks used up before it is, and what the files add is rounded up, so that it never looks like nothing.
func (a *account) hoursLines(now time.Time) (lines []Line) {
	// A product of fractions can be a little off the whole number that it stands for.
	const floatError = 1e-6
	limits, used := HourLimits(a.budget), HoursUsed(a.budget, now)
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		scale, stepsInAnHour := resource.Scale(0), 1.0
		if asFloat(limits[name]) < fewHours {
			scale, stepsInAnHour = resource.Milli, 1000
		}
		inNotation := func(steps float64) resource.Quantity {
			return InNotationOf(*resource.NewScaledQuantity(int64(min(steps, 1<<62)), scale), limits[name])
		}
		before, adds := math.Floor(asFloat(used[name])*stepsInAnHour+floatError), math.Ceil(a.projected.hours[name]*stepsInAnHour-floatError)
		lines = append(lines, Line{
			Budget: a.budget.Name, Resource: name, Period: a.period(), PerHour: InNotationOf(a.projected.perHour[name], limits[name]),
			Before: inNotation(before), After: inNotation(before + adds), Limit: limits[name],
		})
	}
	return lines
}
