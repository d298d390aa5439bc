package hours

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// MonthLayout is that of a record's month.
const MonthLayout = "2006-01"

const (
	// maxDayBytes keeps a month's record at half of what etcd stores.
	maxDayBytes = 24 << 10
	maxDayRows  = 512
	// maxOtherResources bounds the devices of a day that its budget does not name. A pod that names its node can invent any.
	maxOtherResources = 32
)

// BudgetLabel is the value of v1alpha1.LabelUsageBudget.
func BudgetLabel(name string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(name))) }

// recordName has the Budget's UID, so that a restored Budget leaves the name free for its restored record.
func recordName(b *v1alpha1.Budget, month string) string {
	return fmt.Sprintf("%s.%s.%.4x", strings.TrimRight(b.Name[:min(len(b.Name), 200)], ".-"), month, sha256.Sum256([]byte(b.UID)))
}

func newRecord(b *v1alpha1.Budget, month string, through int64) *v1alpha1.ClusterUsageRecord {
	return &v1alpha1.ClusterUsageRecord{
		ObjectMeta: metav1.ObjectMeta{Name: recordName(b, month), Labels: map[string]string{v1alpha1.LabelUsageMonth: month, v1alpha1.LabelUsageBudget: BudgetLabel(b.Name)}},
		Spec:       v1alpha1.UsageRecordSpec{Budget: b.Name, Month: month, Through: timeOf(through)},
	}
}

func timeOf(unix int64) metav1.Time { return metav1.NewTime(time.Unix(unix, 0).UTC()) }

// addDay adds rows to a date of a record. named are the resources that the budget limits.
func addDay(record *v1alpha1.UsageRecordSpec, date string, more rows, named []corev1.ResourceName) {
	if len(more) == 0 {
		return
	}
	i, found := slices.BinarySearchFunc(record.Days, date, func(day v1alpha1.UsageDay, date string) int { return cmp.Compare(day.Date, date) })
	if !found {
		record.Days = slices.Insert(record.Days, i, v1alpha1.UsageDay{Date: date})
	}
	keepKnownResources(more, record.Days[i].Rows, named)
	for _, row := range record.Days[i].Rows {
		more.add(row)
	}
	record.Days[i].Rows = fold(more)
}

// keepKnownResources takes out of more the resources that would be too many for a day, those of the fewest rows first.
func keepKnownResources(more rows, stored []v1alpha1.UsageRow, named []corev1.ResourceName) {
	known, rowsOf := sets.New[corev1.ResourceName](), map[corev1.ResourceName]int{}
	for _, row := range stored {
		known.Insert(slices.Collect(maps.Keys(quota.Add(row.Used, row.Idle)))...)
	}
	for _, row := range more {
		for name := range quota.Add(row.Used, row.Idle) {
			rowsOf[name]++
		}
	}
	known.Delete(named...)
	for _, name := range slices.SortedFunc(maps.Keys(rowsOf), func(a, b corev1.ResourceName) int { return cmp.Or(rowsOf[b]-rowsOf[a], cmp.Compare(a, b)) }) {
		switch {
		case known.Has(name), slices.Contains(named, name):
			delete(rowsOf, name)
		case known.Len() < maxOtherResources:
			known.Insert(name)
			delete(rowsOf, name)
		}
	}
	for _, row := range more {
		for _, list := range []corev1.ResourceList{row.Used, row.Idle} {
			maps.DeleteFunc(list, func(name corev1.ResourceName, _ quantity) bool { return rowsOf[name] > 0 })
		}
	}
}

// fold returns a day's rows in order, and within its bounds. The smallest rows become their namespace's rest, and
// if that is not enough, the smallest of those become the budget's.
func fold(all rows) []v1alpha1.UsageRow {
	sizeOf := func(row *v1alpha1.UsageRow) int {
		if row == nil {
			return 0
		}
		encoded, _ := json.Marshal(row)
		return len(encoded) + 1
	}
	var size int
	for _, row := range all {
		size += sizeOf(row)
	}
	for _, rest := range []func(v1alpha1.UsageOwner) v1alpha1.UsageOwner{
		func(o v1alpha1.UsageOwner) v1alpha1.UsageOwner {
			return v1alpha1.UsageOwner{Namespace: o.Namespace, Shared: o.Shared}
		},
		func(o v1alpha1.UsageOwner) v1alpha1.UsageOwner { return v1alpha1.UsageOwner{Shared: o.Shared} },
	} {
		if size <= maxDayBytes && len(all) <= maxDayRows {
			break
		}
		for _, row := range smallestFirst(all) {
			if into := rest(row.UsageOwner); into != row.UsageOwner && (size > maxDayBytes || len(all) > maxDayRows) {
				size -= sizeOf(row) + sizeOf(all[into])
				delete(all, row.UsageOwner)
				all.add(v1alpha1.UsageRow{UsageOwner: into, Used: row.Used, Idle: row.Idle})
				size += sizeOf(all[into])
			}
		}
	}
	sorted := make([]v1alpha1.UsageRow, 0, len(all))
	for _, row := range all {
		sorted = append(sorted, *row)
	}
	slices.SortFunc(sorted, func(a, b v1alpha1.UsageRow) int { return compareOwners(a.UsageOwner, b.UsageOwner) })
	return sorted
}

func compareOwners(a, b v1alpha1.UsageOwner) int {
	rank := map[bool]int{true: 1}
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), rank[a.Shared]-rank[b.Shared])
}

// smallestFirst measures a row by its largest share of the day's total of any resource.
func smallestFirst(all rows) []*v1alpha1.UsageRow {
	totals, shares := map[corev1.ResourceName]float64{}, make(map[*v1alpha1.UsageRow]float64, len(all))
	each := func(do func(row *v1alpha1.UsageRow, name corev1.ResourceName, amount float64)) {
		for _, row := range all {
			for _, list := range []corev1.ResourceList{row.Used, row.Idle} {
				for name, amount := range list {
					do(row, name, amount.AsApproximateFloat64())
				}
			}
		}
	}
	each(func(_ *v1alpha1.UsageRow, name corev1.ResourceName, amount float64) { totals[name] += amount })
	each(func(row *v1alpha1.UsageRow, name corev1.ResourceName, amount float64) {
		shares[row] = max(shares[row], amount/totals[name])
	})
	return slices.SortedFunc(maps.Values(all), func(a, b *v1alpha1.UsageRow) int {
		return cmp.Or(cmp.Compare(shares[a], shares[b]), compareOwners(b.UsageOwner, a.UsageOwner))
	})
}

// addGap takes a gap that starts after every other.
func addGap(record *v1alpha1.UsageRecordSpec, gap interval) {
	if gap.seconds() == 0 {
		return
	}
	gaps := record.Gaps
	if last := len(gaps) - 1; last >= 0 && gaps[last].To.Unix() >= gap.from {
		gaps[last].To = timeOf(gap.to)
		return
	}
	gaps = append(gaps, v1alpha1.UsageGap{From: timeOf(gap.from), To: timeOf(gap.to)})
	if len(gaps) > v1alpha1.MaxUsageGaps {
		nearest := 1
		for i := 2; i < len(gaps); i++ {
			if gaps[i].From.Sub(gaps[i-1].To.Time) < gaps[nearest].From.Sub(gaps[nearest-1].To.Time) {
				nearest = i
			}
		}
		gaps[nearest-1].To = gaps[nearest].To
		gaps = slices.Delete(gaps, nearest, nearest+1)
	}
	record.Gaps = gaps
}

// totalOf adds up a record's used and idle resource-seconds, from one date until before another.
func totalOf(record *v1alpha1.UsageRecordSpec, since, until string) (total corev1.ResourceList) {
	for _, day := range record.Days {
		for _, row := range day.Rows {
			if day.Date >= since && day.Date < until {
				total = quota.Add(quota.Add(total, row.Used), row.Idle)
			}
		}
	}
	return total
}

// partOf is a tenant's copy of a record. A shared row is in the copy of another.
func partOf(record *v1alpha1.ClusterUsageRecord, namespace string) *v1alpha1.UsageRecord {
	part := &v1alpha1.UsageRecord{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: record.Name, Labels: record.Labels}, Spec: record.Spec}
	part.Spec.Days = nil
	for _, day := range record.Spec.Days {
		if day.Rows = slices.DeleteFunc(slices.Clone(day.Rows), func(row v1alpha1.UsageRow) bool { return row.Namespace != namespace || row.Shared }); len(day.Rows) > 0 {
			part.Spec.Days = append(part.Spec.Days, day)
		}
	}
	return part
}
