package hours

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// +kubebuilder:rbac:groups=usher.dev,resources=clusterusagerecords;usagerecords,verbs=get;list;create;update;delete
// +kubebuilder:rbac:groups=usher.dev,resources=budgets/status,verbs=patch

const (
	// KeptMonths is how many months are kept before the current one.
	KeptMonths = 13
	// heartbeat is the most intervals by which the record of an idle budget lags, and so the most that it adds to a gap.
	heartbeat = 10
)

func (r *Recorder) listMetadata(ctx context.Context, kind string, opts ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
	if err := r.Client.List(ctx, list, opts...); err != nil {
		return nil, fmt.Errorf("listing %ss: %w", kind, err)
	}
	return list.Items, nil
}

// load finds where a budget's records end, and keeps the totals of its period current. Those include the records
// of earlier Budgets of its name, which a restore may bring at any time.
func (r *Recorder) load(ctx context.Context, a *account, now time.Time) error {
	if a.loaded && a.budget.Spec.Hours == nil {
		return nil
	}
	options := []client.ListOption{client.MatchingLabels{v1alpha1.LabelUsageBudget: BudgetLabel(a.budget.Name)}}
	if a.loaded {
		options = append(options, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	}
	stored, err := r.listMetadata(ctx, "ClusterUsageRecord", options...)
	if err != nil {
		return err
	}
	if !a.loaded {
		if err := r.resume(ctx, a, stored); err != nil {
			return err
		}
	}
	if a.budget.Spec.Hours == nil {
		return nil
	}
	since, until := a.period(now)
	totals := map[string]total{}
	if own, ok := a.totals[recordName(a.budget, a.month)]; ok && own.since == since && own.until == until {
		totals[recordName(a.budget, a.month)] = own
	}
	for i := range stored {
		name, month := stored[i].Name, stored[i].Labels[v1alpha1.LabelUsageMonth]
		known := a.totals[name]
		if _, own := totals[name]; own || month < since[:len(MonthLayout)] || month > until[:len(MonthLayout)] {
			continue
		} else if known.version == stored[i].ResourceVersion && known.since == since && known.until == until {
			totals[name] = known
			continue
		}
		whole := &v1alpha1.ClusterUsageRecord{}
		if err := r.Client.Get(ctx, client.ObjectKey{Name: name}, whole); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading ClusterUsageRecord %s: %w", name, err)
		}
		if totals[name] = (total{whole.ResourceVersion, since, until, totalOf(&whole.Spec, since, until)}); name == recordName(a.budget, a.month) {
			a.through = max(a.through, whole.Spec.Through.Unix())
		}
	}
	a.totals = totals
	return nil
}

// resume goes on from the budget's own latest record. Whether the last leader had finished the tenants' copies
// of that one and the one before is not known.
func (r *Recorder) resume(ctx context.Context, a *account, stored []metav1.PartialObjectMetadata) error {
	var months []string
	for i := range stored {
		if month := stored[i].Labels[v1alpha1.LabelUsageMonth]; stored[i].Name == recordName(a.budget, month) {
			months = append(months, month)
		}
	}
	slices.Sort(months)
	for _, month := range months[max(len(months)-2, 0):] {
		own := &v1alpha1.ClusterUsageRecord{}
		if err := r.Client.Get(ctx, client.ObjectKey{Name: recordName(a.budget, month)}, own); err != nil {
			return fmt.Errorf("reading ClusterUsageRecord %s: %w", recordName(a.budget, month), err)
		}
		a.month, a.through = month, own.Spec.Through.Unix()
		for _, day := range own.Spec.Days {
			for _, row := range day.Rows {
				if row.Namespace != "" && !row.Shared {
					a.copies[copyKey{own.Name, row.Namespace}] = a.through
				}
			}
		}
	}
	a.loaded = true
	return nil
}

// writeRecord extends the budget's latest record up to a time, or begins the next month's. Unless it must, it
// writes nothing for a short time in which nothing was used.
func (r *Recorder) writeRecord(ctx context.Context, a *account, to int64, must bool) (wrote bool, _ error) {
	if to <= a.through && a.month != "" {
		return false, nil
	}
	stored := &v1alpha1.ClusterUsageRecord{}
	if a.month != "" {
		if err := r.Client.Get(ctx, client.ObjectKey{Name: recordName(a.budget, a.month)}, stored); client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("reading its record: %w", err)
		} else if err == nil {
			// Another leader may have gone further, and a snapshot of etcd may have gone back.
			r.note(a, stored)
		}
	}
	if month := a.segmentAt(a.through, a.through+1, a.month).month(); month != stored.Spec.Month {
		stored = newRecord(a.budget, month, a.through)
	}
	namespaces, changed := a.extend(r.Meter, &stored.Spec, to)

	var err error
	switch {
	case stored.ResourceVersion == "":
		err = r.Client.Create(ctx, stored)
	case changed || must || time.Duration(to-a.through)*time.Second >= heartbeat*r.Interval:
		err = r.Client.Update(ctx, stored)
	default:
		return false, nil
	}
	for _, namespace := range namespaces {
		a.copies[copyKey{stored.Name, namespace}] = cmp.Or(a.copies[copyKey{stored.Name, namespace}], a.through)
	}
	if err != nil {
		// The write may have been stored all the same.
		a.loaded, a.totals = false, map[string]total{}
		return true, fmt.Errorf("writing ClusterUsageRecord %s: %w", stored.Name, err)
	}
	r.note(a, stored)
	return true, nil
}

// note takes the budget's latest record as it is stored.
func (r *Recorder) note(a *account, stored *v1alpha1.ClusterUsageRecord) {
	a.month, a.through = stored.Spec.Month, stored.Spec.Through.Unix()
	delete(a.totals, stored.Name)
	if a.budget.Spec.Hours != nil {
		since, until := a.period(r.Meter.clock.Now())
		a.totals[stored.Name] = total{stored.ResourceVersion, since, until, totalOf(&stored.Spec, since, until)}
	}
}

// nextStatus is nil if the budget has no hours, or its status is current. It is urgent if admission's answers change by it.
func (r *Recorder) nextStatus(a *account, now time.Time) (next *v1alpha1.BudgetHoursStatus, urgent bool) {
	b := a.budget
	if b.Spec.Hours == nil || a.deletedAt != 0 {
		return nil, false
	}
	if next = budget.NewHoursStatus(b, a.used(r.Meter, now), now); equality.Semantic.DeepEqual(next, b.Status.Hours) {
		return nil, false
	}
	stored := budget.HoursUsed(b, now)
	before, beforeNames := budget.HoursState(b, stored)
	after, afterNames := budget.HoursState(b, next.Used)
	return next, len(stored) != len(next.Used) || before != after || !slices.Equal(beforeNames, afterNames)
}

// writeStatus replaces the one field, and so meets no conflict on a busy ledger.
func (r *Recorder) writeStatus(ctx context.Context, a *account, next *v1alpha1.BudgetHoursStatus) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	operations := []operation{{"test", "/metadata/uid", a.budget.UID}, {"add", "/status/hours", next}}
	if a.budget.Status.ObservedGeneration == 0 {
		// The Budget has no status to add to until it is first counted, which takes a moment.
		a.generation = 0
		return nil
	}
	patch, _ := json.Marshal(operations)
	err := r.Client.Status().Patch(ctx, &v1alpha1.Budget{ObjectMeta: metav1.ObjectMeta{Name: a.budget.Name}}, client.RawPatch(types.JSONPatchType, patch))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing its hours: %w", err)
	}
	return nil
}

// writeCopy brings up to date the tenant's copy that has been behind for the longest.
func (r *Recorder) writeCopy(ctx context.Context, a *account) (wrote bool, _ error) {
	whole := &v1alpha1.ClusterUsageRecord{}
	for _, key := range slices.SortedFunc(maps.Keys(a.copies), func(x, y copyKey) int {
		return cmp.Or(cmp.Compare(a.copies[x], a.copies[y]), cmp.Compare(x.record, y.record), cmp.Compare(x.namespace, y.namespace))
	}) {
		delete(a.copies, key)
		if !r.namespaces.Has(key.namespace) {
			continue
		}
		wrote, err := r.copyTo(ctx, key, whole)
		if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) && !apierrors.IsNotFound(err) {
			a.copies[key] = r.Meter.clock.Now().Unix()
			return true, fmt.Errorf("copying its record to namespace %s: %w", key.namespace, err)
		} else if wrote {
			return true, nil
		}
	}
	return false, nil
}

// copyTo reads the record into whole, unless that has it already.
func (r *Recorder) copyTo(ctx context.Context, key copyKey, whole *v1alpha1.ClusterUsageRecord) (wrote bool, _ error) {
	if whole.Name != key.record {
		*whole = v1alpha1.ClusterUsageRecord{}
		if err := r.Client.Get(ctx, client.ObjectKey{Name: key.record}, whole); err != nil {
			return false, err
		}
	}
	part, stored := partOf(whole, key.namespace), &v1alpha1.UsageRecord{}
	switch err := r.Client.Get(ctx, client.ObjectKeyFromObject(part), stored); {
	case apierrors.IsNotFound(err) && len(part.Spec.Days) > 0:
		return true, r.Client.Create(ctx, part)
	case err != nil || equality.Semantic.DeepEqual(stored.Spec.Days, part.Spec.Days):
		return false, err
	}
	stored.Spec = part.Spec
	return true, r.Client.Update(ctx, stored)
}

// expire deletes, once a day, the records that are older than KeptMonths.
func (r *Recorder) expire(ctx context.Context, now time.Time) error {
	if now.Sub(r.expired) < 24*time.Hour {
		return nil
	}
	r.expired = now
	// A day's margin is for the zones in which the month has not turned yet.
	year, month, _ := now.UTC().AddDate(0, 0, -1).Date()
	oldest := time.Date(year, month-KeptMonths, 1, 0, 0, 0, 0, time.UTC).Format(MonthLayout)
	for _, kind := range []string{"ClusterUsageRecord", "UsageRecord"} {
		stored, err := r.listMetadata(ctx, kind, client.HasLabels{v1alpha1.LabelUsageMonth})
		if err != nil {
			return err
		}
		for i := range stored {
			if stored[i].SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind)); stored[i].Labels[v1alpha1.LabelUsageMonth] < oldest {
				if err := r.Client.Delete(ctx, &stored[i]); client.IgnoreNotFound(err) != nil {
					return fmt.Errorf("deleting %s %s: %w", kind, stored[i].Name, err)
				}
			}
		}
	}
	return nil
}
