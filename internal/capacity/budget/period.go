package budget

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// zones has each valid zone that was asked for, since loading one reads a file.
var zones sync.Map

// LoadZone takes "" for UTC, and refuses "Local", which would depend on the process.
func LoadZone(name string) (*time.Location, bool) {
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), true
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return time.UTC, false
	}
	zones.Store(name, zone)
	return zone, true
}

// ZoneOf is where a budget's days begin.
func ZoneOf(b *v1alpha1.Budget) *time.Location {
	zone, _ := LoadZone(cmp.Or(b.Spec.Hours, &v1alpha1.BudgetHours{}).TimeZone)
	return zone
}

// Midnight is when a date begins in a zone. The day may be outside its month, as for time.Date.
func Midnight(year int, month time.Month, day int, zone *time.Location) time.Time {
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	// Some zones skip midnight when their clocks go forward, and repeat it when they go back.
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Day()
	if start.Day() != date {
		_, start = start.ZoneBounds()
	} else if earlier := start.Add(-time.Hour); earlier.Day() == date {
		start = earlier
	}
	return start
}

// PeriodAt returns the bounds of the period that has a time, in that time's zone.
func PeriodAt(period v1alpha1.Period, at time.Time) (since, until time.Time) {
	year, month, day := at.Date()
	switch zone := at.Location(); period {
	case v1alpha1.PeriodDay:
		return Midnight(year, month, day, zone), Midnight(year, month, day+1, zone)
	case v1alpha1.PeriodWeek:
		monday := day - (int(at.Weekday())+6)%7
		return Midnight(year, month, monday, zone), Midnight(year, month, monday+7, zone)
	default:
		return Midnight(year, month, 1, zone), Midnight(year, month+1, 1, zone)
	}
}

// ValidateZoneChange refuses a zone in which another period is under way, as near the end of one. The change would
// start the allowance anew, or open one that is over.
func ValidateZoneChange(old, b *v1alpha1.Budget, now time.Time) field.ErrorList {
	if old.Spec.Hours == nil || b.Spec.Hours == nil {
		return nil
	}
	oldSince, oldUntil := PeriodAt(b.Spec.Hours.Period, now.In(ZoneOf(old)))
	since, until := PeriodOf(b, now)
	if oldSince.Format(time.DateOnly) == since.Format(time.DateOnly) {
		return nil
	}
	if oldUntil.Before(until) {
		until = oldUntil
	}
	return field.ErrorList{field.Invalid(zoneField, nil, fmt.Sprintf(
		"would move the budget from the period of %s to that of %s, which has other hours left; change it after %s, or to a nearer zone first",
		oldSince.Format(time.DateOnly), since.Format(time.DateOnly), until.Format(TimeLayout)))}
}

// PeriodOf is PeriodAt for a budget that has hours.
func PeriodOf(b *v1alpha1.Budget, at time.Time) (since, until time.Time) {
	return PeriodAt(b.Spec.Hours.Period, at.In(ZoneOf(b)))
}
