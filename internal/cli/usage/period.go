package usage

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/hours"
)

// The periods that have names.
const (
	Current   = "current"
	ThisMonth = "this-month"
	LastMonth = "last-month"
)

// maxYears is well beyond the time for which records are kept.
const maxYears = 3

// Period is the dates of a report. Its zero value is each budget's current period.
type Period struct {
	name string
	// first and last are inclusive. They are set if it has no name.
	first, last time.Time
}

// ParsePeriod takes a name, a month, a date, or two months or dates with ".." between them.
func ParsePeriod(text string) (Period, error) {
	switch text {
	case Current:
		return Period{}, nil
	case ThisMonth, LastMonth:
		return Period{name: text}, nil
	}
	from, to, isRange := strings.Cut(text, "..")
	if !isRange {
		to = from
	}
	first, _, fromOK := parseDates(from)
	_, last, toOK := parseDates(to)
	switch {
	case !fromOK || !toOK:
		return Period{}, fmt.Errorf("%q is no period; use %s, %s, %s, a month such as 2027-01, a date such as 2027-01-31, or a range such as 2027-01..2027-03",
			text, Current, ThisMonth, LastMonth)
	case last.Before(first):
		return Period{}, fmt.Errorf("%q ends before it begins; put the earlier date first", text)
	case last.After(first.AddDate(maxYears, 0, 0)):
		return Period{}, fmt.Errorf("%q is longer than %d years; records are kept for %d months", text, maxYears, hours.KeptMonths)
	}
	return Period{first: first, last: last}, nil
}

func parseDates(text string) (first, last time.Time, ok bool) {
	if month, err := time.Parse(hours.MonthLayout, text); err == nil {
		return month, month.AddDate(0, 1, -1), month.Year() > 1
	}
	date, err := time.Parse(time.DateOnly, text)
	return date, date, err == nil && date.Year() > 1
}

func (p Period) isCurrent() bool { return p == Period{} }

// bounds returns the period's start and end in the zone of now. own is the budget's period, if it has one.
func (p Period) bounds(own v1alpha1.Period, now time.Time) (since, until time.Time) {
	switch {
	case p.isCurrent():
		return budget.PeriodAt(cmp.Or(own, v1alpha1.PeriodMonth), now)
	case p.name == ThisMonth:
		return budget.PeriodAt(v1alpha1.PeriodMonth, now)
	case p.name == LastMonth:
		since, _ = budget.PeriodAt(v1alpha1.PeriodMonth, now)
		return budget.PeriodAt(v1alpha1.PeriodMonth, since.Add(-time.Second))
	}
	return midnight(p.first, 0, now.Location()), midnight(p.last, 1, now.Location())
}

// midnight is the start, in a zone, of the date that is some days after another.
func midnight(date time.Time, days int, zone *time.Location) time.Time {
	return budget.Midnight(date.Year(), date.Month(), date.Day()+days, zone)
}

// months lists those that the period touches for a budget in any zone.
func (p Period) months(now time.Time) (months []string) {
	first, last := p.first, p.last
	if first.IsZero() {
		// A week may begin in the month before, and a zone may be a day away.
		first, last = now.UTC().AddDate(0, 0, -8), now.UTC().AddDate(0, 0, 1)
	}
	month := time.Date(first.Year(), first.Month(), 1, 0, 0, 0, 0, time.UTC)
	if p.name == LastMonth {
		month = month.AddDate(0, -1, 0)
	}
	for ; !month.After(last); month = month.AddDate(0, 1, 0) {
		months = append(months, month.Format(hours.MonthLayout))
	}
	return months
}
