package hours

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// account is what a Recorder remembers of one Budget. A restart may lose all of it.
type account struct {
	budget *v1alpha1.Budget
	// deletedAt is when the Budget was found to be gone, or 0.
	deletedAt int64
	// epochs say what the budget covered at each time that is not recorded yet. The first has no start.
	epochs []epoch

	// month is that of its latest record, or "" if it has none. through is where that ends, or where its first will begin.
	month   string
	through int64
	loaded  bool
	// totals has, by a record's name, its part of the current period.
	totals map[string]total
	// copies has, for each tenant's copy that is behind, since when.
	copies map[copyKey]int64

	// turn counts its writes, and next is when it may make another. generation is the one that its status describes.
	turn       int
	next       time.Time
	generation int64
}

type total struct {
	version, since, until string
	seconds               corev1.ResourceList
}

type copyKey struct{ record, namespace string }

// epoch is a time in which a budget's spec and its namespaces stayed the same.
type epoch struct {
	from int64
	zone *time.Location
	// namespaces says of each whether it is shared.
	namespaces map[string]bool
	// named are the resources that the budget limits.
	named []corev1.ResourceName
}

// meters reports whether a resource is counted. CPU and memory are only if the budget names them, since every pod has some.
func (e *epoch) meters(name corev1.ResourceName) bool {
	return device.Is(name) || budget.IsProxies(name) || slices.Contains(e.named, name)
}

// enter starts an epoch, if anything has changed. A namespace that is new to the cluster has belonged from its start.
func (a *account) enter(next epoch, isNew func(namespace string) bool) {
	for i := range a.epochs {
		for namespace, shared := range next.namespaces {
			if isNew(namespace) {
				a.epochs[i].namespaces[namespace] = shared
			}
		}
	}
	if last := len(a.epochs) - 1; last < 0 || a.epochs[last].zone != next.zone ||
		!maps.Equal(a.epochs[last].namespaces, next.namespaces) || !slices.Equal(a.epochs[last].named, next.named) {
		a.epochs = append(a.epochs, next)
	}
	for len(a.epochs) > 1 && a.loaded && a.epochs[1].from <= a.through {
		a.epochs = slices.Delete(a.epochs, 0, 1)
	}
}

// segment is a time within one date and one epoch.
type segment struct {
	interval
	date  string
	epoch *epoch
}

// segmentAt returns the longest segment that starts at a time and ends by another. A record is closed once the
// next month's has begun, so a change of zone takes no date back before the first of month.
func (a *account) segmentAt(from, to int64, month string) segment {
	i := len(a.epochs) - 1
	for ; i > 0 && a.epochs[i].from > from; i-- {
		to = min(to, a.epochs[i].from)
	}
	local := time.Unix(from, 0).In(a.epochs[i].zone)
	_, midnight := budget.PeriodAt(v1alpha1.PeriodDay, local)
	return segment{interval{from, min(to, max(midnight.Unix(), from+1))}, max(local.Format(time.DateOnly), month+"-01"), &a.epochs[i]}
}

func (s segment) month() string { return s.date[:len(MonthLayout)] }

// sumUp passes a segment's rows to into.
func (m *Meter) sumUp(s segment, metered func(corev1.ResourceName) bool, into func(v1alpha1.UsageRow)) {
	for namespace, shared := range s.epoch.namespaces {
		m.mu.Lock()
		m.sum(summer{window: s.interval, metered: metered, owner: v1alpha1.UsageOwner{Namespace: namespace, Shared: shared}, into: into})
		m.mu.Unlock()
	}
}

// extend counts into a record from where it ends until a time, or the end of its month. It returns the
// namespaces that have more in it for their tenants, and whether anything but the time has changed.
func (a *account) extend(m *Meter, record *v1alpha1.UsageRecordSpec, to int64) (namespaces []string, changed bool) {
	from := record.Through.Unix()
	through := from
	for through < to {
		s := a.segmentAt(through, to, record.Month)
		if s.month() != record.Month {
			changed = true
			break
		}
		more := rows{}
		m.sumUp(s, s.epoch.meters, more.add)
		for owner := range more {
			if changed = true; !owner.Shared {
				namespaces = append(namespaces, owner.Namespace)
			}
		}
		addDay(record, s.date, more, s.epoch.named)
		through, record.TimeZone = s.to, s.epoch.zone.String()
	}
	gap := interval{from, min(through, m.knownSince())}
	addGap(record, gap)
	record.Through, record.TimeZone = timeOf(through), cmp.Or(record.TimeZone, a.epochs[0].zone.String())
	return namespaces, changed || gap.seconds() > 0
}

// period returns the first date of the budget's current period, and that of the next.
func (a *account) period(now time.Time) (since, until string) {
	start, end := budget.PeriodOf(a.budget, now)
	return start.Format(time.DateOnly), end.Format(time.DateOnly)
}

// used adds to the records' totals what is not in them yet, and returns resource-hours.
func (a *account) used(m *Meter, now time.Time) corev1.ResourceList {
	limits := budget.HourLimits(a.budget)
	since, until := a.period(now)
	var seconds corev1.ResourceList
	for _, t := range a.totals {
		seconds = quota.Add(seconds, t.seconds)
	}
	for from, month := a.through, a.month; from < now.Unix(); {
		s := a.segmentAt(from, now.Unix(), month)
		if s.date >= since && s.date < until {
			m.sumUp(s, func(name corev1.ResourceName) bool {
				_, limited := limits[name]
				return limited && s.epoch.meters(name)
			}, func(row v1alpha1.UsageRow) { seconds = quota.Add(quota.Add(seconds, row.Used), row.Idle) })
		}
		from, month = s.to, s.month()
	}
	used := corev1.ResourceList{}
	for name := range limits {
		used[name] = InHours(seconds[name])
	}
	return used
}

// InHours turns resource-seconds into resource-hours, rounded down to a thousandth. A number too large for that, as of
// bytes, is rounded to whole hours.
func InHours(seconds resource.Quantity) resource.Quantity {
	hours := seconds.AsApproximateFloat64() / 3600
	if hours < 1e12 {
		return *resource.NewMilliQuantity(seconds.MilliValue()/3600, resource.DecimalSI)
	}
	return *resource.NewQuantity(int64(min(hours, 1<<62)), resource.DecimalSI)
}
