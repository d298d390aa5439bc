package hours

import (
	"cmp"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/text/clip"
)

type quantity = resource.Quantity

// rows are a day's, by their owners.
type rows map[v1alpha1.UsageOwner]*v1alpha1.UsageRow

func (r rows) add(more v1alpha1.UsageRow) {
	if len(more.Used)+len(more.Idle) == 0 {
		return
	}
	row := r[more.UsageOwner]
	if row == nil {
		row = &v1alpha1.UsageRow{UsageOwner: more.UsageOwner}
		r[more.UsageOwner] = row
	}
	row.Used, row.Idle = quota.Add(row.Used, more.Used), quota.Add(row.Idle, more.Idle)
}

// interval is a time in Unix seconds, without its end.
type interval struct{ from, to int64 }

func (i interval) within(other interval) interval {
	return interval{max(i.from, other.from), min(i.to, other.to)}
}

func (i interval) seconds() int64 { return max(i.to-i.from, 0) }

// union is the number of seconds that are in any of some intervals.
func union(all []interval) (seconds int64) {
	slices.SortFunc(all, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	var reached int64
	for _, i := range all {
		seconds, reached = seconds+interval{max(i.from, reached), i.to}.seconds(), max(reached, i.to)
	}
	return seconds
}

// summer adds up one namespace's spans within a window.
type summer struct {
	window interval
	// metered says which resources count.
	metered func(corev1.ResourceName) bool
	// owner has the namespace, and whether that is shared.
	owner v1alpha1.UsageOwner
	into  func(v1alpha1.UsageRow)
}

func (s *summer) part(of *span) interval {
	return interval{of.from, cmp.Or(of.to, s.window.to)}.within(s.window)
}

// times returns resource-seconds, in plain decimals.
func (s *summer) times(list corev1.ResourceList, seconds int64) (product corev1.ResourceList) {
	for name, amount := range list {
		if seconds > 0 && amount.Sign() > 0 && s.metered(name) {
			if product == nil {
				product = corev1.ResourceList{}
			}
			exact := amount.DeepCopy()
			exact.Mul(seconds)
			plain := *resource.NewQuantity(0, resource.DecimalExponent)
			plain.Add(exact)
			plain.Format = resource.DecimalExponent
			product[name] = plain
		}
	}
	return product
}

func (s *summer) row(workload budget.Reference) v1alpha1.UsageRow {
	// A tenant writes a pod's owner reference.
	owner := s.owner
	owner.Kind, owner.Name = clip.To(63, workload.Kind), clip.To(253, workload.Name)
	return v1alpha1.UsageRow{UsageOwner: owner}
}

// sum gives a row for each workload and holding. The caller holds the meter's lock.
func (m *Meter) sum(s summer) {
	type part struct {
		workload unique.Handle[budget.Reference]
		holding  *holding
		idle     bool
	}
	type claim struct {
		devices corev1.ResourceList
		inUse   []interval
	}
	seconds, claims := map[part]int64{}, map[string]claim{}
	var bookings []*span
	consumers := map[unique.Handle[string]][]*span{}
	for _, one := range m.spans[s.owner.Namespace] {
		within := s.part(one)
		switch {
		case within.seconds() == 0:
			continue
		case one.source == ofBooking:
			bookings = append(bookings, one)
			continue
		case one.request.Value() != "":
			consumers[one.request] = append(consumers[one.request], one)
		}
		seconds[part{one.workload, one.holding, one.source == ofPlaceholder}] += within.seconds()
		for name, devices := range one.holding.shared {
			claims[name] = claim{quota.Max(claims[name].devices, devices), append(claims[name].inUse, within)}
		}
	}
	for p, total := range seconds {
		row := s.row(p.workload.Value())
		if row.Used = s.times(p.holding.own, total); p.idle {
			row.Used, row.Idle = nil, row.Used
		}
		s.into(row)
	}
	for name, c := range claims {
		row := s.row(budget.Reference{Kind: budget.ClaimKind.Kind, Name: name})
		row.Used = s.times(c.devices, union(c.inUse))
		s.into(row)
	}
	for _, booking := range bookings {
		var taken corev1.ResourceList
		for _, consumer := range consumers[booking.request] {
			taken = quota.Add(taken, s.times(consumer.holding.own, s.part(consumer).within(s.part(booking)).seconds()))
		}
		row := s.row(booking.workload.Value())
		row.Idle = budget.Growth(taken, s.times(booking.holding.own, s.part(booking).seconds()))
		s.into(row)
	}
}
