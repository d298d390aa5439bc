package budget

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

var tenDaysLeft = time.Date(2027, time.January, 21, 23, 0, 0, 0, time.UTC)

// allowance has 1,000 GPU-hours a month and no other limit, and has spent some of January's.
func allowance(spent int64) *v1alpha1.Budget {
	b := budgetOf("a", 0)
	b.Spec = v1alpha1.BudgetSpec{Hours: &v1alpha1.BudgetHours{TimeZone: "Europe/Berlin", Limits: gpus(1000)}}
	b.Status.Hours = NewHoursStatus(b, gpus(spent), tenDaysLeft)
	return b
}

const (
	reset    = "2027-02-01 00:00 CET"
	allSpent = "a has spent 1000 of its 1000 hours of nvidia.com/gpu; they come back at " + reset
)

func TestHoursAtAdmission(t *testing.T) {
	const day = "activeDeadlineSeconds: 86400"
	for name, test := range map[string]struct {
		spent  int64
		stored []Holder
		write  Holder
		later  time.Duration
		want   string
	}{
		"plenty":                          {spent: 799, write: podOf("p", 8)},
		"spent":                           {spent: 1000, write: podOf("p", 1), want: allSpent},
		"what needs none of them":         {spent: 1000, write: podOf("p", 0)},
		"a pod whose request was let in":  {spent: 1000, stored: []Holder{requestOf("job", 8)}, write: podOf("p", 8, consumesJob)},
		"a status of the last period":     {spent: 1000, write: podOf("p", 8), later: 240 * time.Hour},
		"a length that fits":              {spent: 500, write: podOf("p", 8, day)},
		"one that the reset cuts in time": {spent: 700, write: podOf("p", 1, "activeDeadlineSeconds: 9223372036854775807")},
		"one that does not": {
			spent: 700, write: podOf("p", 16, day), want: "needs 384 hours of nvidia.com/gpu, for 16 over 24h, and only 300 are left: " +
				"a has spent 700 of its 1000 hours of nvidia.com/gpu; shorten it or ask for less, or wait until " + reset,
		},
		"few left": {
			spent: 800, stored: []Holder{podOf("old", 6)}, write: podOf("p", 2),
			want: "warning: a has spent 800 of its 1000 hours of nvidia.com/gpu; at this rate they run out at 2027-01-23 01:00 CET",
		},
		"but enough": {
			spent: 800, write: podOf("p", 1), later: 100 * time.Hour,
			want: "warning: a has spent 800 of its 1000 hours of nvidia.com/gpu; at this rate they last until the reset at " + reset,
		},
	} {
		write := writeOf(test.write)
		write.Now = tenDaysLeft.Add(test.later)
		if got := messagesOf(decideLast(listedUsage(test.stored...), allowance(test.spent), write).objections); got != test.want {
			t.Errorf("%s: got\n %s\nwant\n %s", name, got, test.want)
		}
	}
}

func TestWritesWaitForHoursToBeCounted(t *testing.T) {
	const wait = "what exists is not counted yet" + checkControllers
	for name, test := range map[string]struct {
		edit func(*v1alpha1.Budget)
		gpus int
		want string
	}{
		"a new Budget":            {func(b *v1alpha1.Budget) { b.Status.Hours = nil }, 1, wait},
		"another period":          {func(b *v1alpha1.Budget) { b.Spec.Hours.Period = v1alpha1.PeriodWeek }, 1, wait},
		"another zone":            {func(b *v1alpha1.Budget) { b.Spec.Hours.TimeZone = "UTC" }, 1, wait},
		"another limit":           {func(b *v1alpha1.Budget) { b.Status.Hours.Used = corev1.ResourceList{"cpu": one} }, 1, wait},
		"a higher limit":          {func(b *v1alpha1.Budget) { b.Spec.Hours.Limits = gpus(2000) }, 1, ""},
		"what needs none of them": {func(b *v1alpha1.Budget) { b.Status.Hours = nil }, 0, ""},
	} {
		b, write := allowance(1000), writeOf(podOf("p", test.gpus))
		test.edit(b)
		write.Now = tenDaysLeft
		if got := messagesOf(decideLast(listedUsage(), b, write).objections); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestHoursAndWorkloads(t *testing.T) {
	for name, test := range map[string]struct {
		spent    int64
		workload Workload
		want     string
	}{
		"a new one":        {1000, Workload{Pods: podSets(2, 4)}, allSpent},
		"an edit":          {1000, Workload{Pods: podSets(2, 4), Before: podSets(2, 4)}, ""},
		"an autoscaler":    {1000, Workload{Pods: podSets(3, 4), Before: podSets(2, 4), Scaled: true}, "warning: " + allSpent},
		"a suspended one":  {1000, Workload{Pods: podSets(2, 4), Deferred: true}, "warning: " + allSpent},
		"its own deadline": {700, Workload{Pods: podSets(2, 4, "activeDeadlineSeconds: 999999"), Seconds: 3600}, ""},
		"its pods'": {700, Workload{Pods: podSets(2, 4, "activeDeadlineSeconds: 180000")}, "needs 400 hours of nvidia.com/gpu, for 8 over 50h, and only 300 are left: " +
			"a has spent 700 of its 1000 hours of nvidia.com/gpu; shorten it or ask for less, or wait until " + reset},
	} {
		u := listedUsage()
		j, _ := u.judgeFor(allowance(test.spent))
		test.workload.Namespace, test.workload.Now = "a", tenDaysLeft
		if got := messagesOf(u.forecast(j, &test.workload).objections()); got != test.want {
			t.Errorf("%s: got\n %s\nwant\n %s", name, got, test.want)
		}
	}
}

func TestTheFiguresOfHours(t *testing.T) {
	for _, test := range []struct {
		name               corev1.ResourceName
		limit, spent, adds string
		// The work lasts a minute.
		summary, line, message string
	}{
		{"cpu", "1000", "700500m", "2", "cpu 700.5/1000", "700 → 701", ""},
		{"cpu", "50m", "10m", "2", "cpu 0.01/0.05", "10m → 44m", ""},
		{"cpu", "1", "999m", "2", "cpu 1/1", "999m → 1033m", "and only <0.01 are left"},
		{"memory", "100Gi", "99Gi", "120Gi", "memory 99Gi/100Gi", "99Gi → 101Gi", "needs 2Gi hours of memory, for 120Gi over 1m, and only 1Gi are left: a has spent 99Gi of its 100Gi"},
	} {
		list := func(amount string) corev1.ResourceList {
			return corev1.ResourceList{test.name: resource.MustParse(amount)}
		}
		b := allowance(0)
		b.Spec.Hours.Limits = list(test.limit)
		b.Status.Hours = NewHoursStatus(b, list(test.spent), tenDaysLeft)
		a, work := newAccount(b, listedUsage()), spending{list(test.adds), 60, tenDaysLeft}
		a.spend(work)
		l, message := a.hoursLines(tenDaysLeft)[0], messagesOf(a.hoursObjections(work))
		line := fmt.Sprintf("%s → %s", &l.Before, &l.After)
		if b.Status.Hours.Summary != test.summary || line != test.line || !strings.Contains(message, test.message) || (message == "") != (test.message == "") {
			t.Errorf("%+v: got %q, %q and %q", test, b.Status.Hours.Summary, line, message)
		}
	}
}

func TestTheConditionOfHours(t *testing.T) {
	for spent, want := range map[int64]string{799: "False HoursLeft", 800: "True NearlySpent", 1000: "True Spent"} {
		b := allowance(spent)
		SummarizeHours(b, tenDaysLeft)
		if c := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionHoursLow); fmt.Sprint(c.Status, " ", c.Reason) != want {
			t.Errorf("at %d: got %+v, want %s", spent, c, want)
		}
		b.Spec.Hours = nil
		if SummarizeHours(b, tenDaysLeft); b.Status.Hours != nil || len(b.Status.Conditions) > 0 {
			t.Errorf("without hours, the status is %+v", b.Status)
		}
	}
}

func TestAChangeOfZoneKeepsThePeriod(t *testing.T) {
	for _, test := range []struct {
		period             v1alpha1.Period
		from, to, at, want string
	}{
		{v1alpha1.PeriodMonth, "UTC", "Pacific/Auckland", "2027-01-30T20:00:00Z", ""},
		{v1alpha1.PeriodMonth, "UTC", "Pacific/Auckland", "2027-01-31T20:00:00Z", "of 2027-01-01 to that of 2027-02-01, which has other hours left; change it after 2027-02-01 00:00 UTC"},
		{v1alpha1.PeriodMonth, "UTC", "Pacific/Auckland", "2027-02-01T00:00:00Z", ""},
		{v1alpha1.PeriodMonth, "", "America/Los_Angeles", "2027-02-01T02:00:00Z", "of 2027-02-01 to that of 2027-01-01, which has other hours left; change it after 2027-02-01 00:00 PST"},
		{v1alpha1.PeriodWeek, "UTC", "Asia/Tokyo", "2027-01-12T20:00:00Z", ""},
		{v1alpha1.PeriodDay, "UTC", "Asia/Tokyo", "2027-01-12T20:00:00Z", "change it after 2027-01-13 00:00 UTC"},
	} {
		in := func(zone string) *v1alpha1.Budget {
			return &v1alpha1.Budget{Spec: v1alpha1.BudgetSpec{Hours: &v1alpha1.BudgetHours{Period: test.period, TimeZone: zone}}}
		}
		at, _ := time.Parse(time.RFC3339, test.at)
		if errs := ValidateZoneChange(in(test.from), in(test.to), at); (len(errs) == 0) != (test.want == "") || len(errs) > 0 && !strings.Contains(errs[0].Detail, test.want) {
			t.Errorf("%+v: got %v", test, errs)
		}
	}
}

func TestPeriods(t *testing.T) {
	for _, test := range []struct {
		period   v1alpha1.Period
		zone, at string
		since    string
		hours    float64
	}{
		{v1alpha1.PeriodMonth, "Europe/Berlin", "2027-02-28T23:00:00Z", "2027-03-01T00:00:00+01:00", 743},
		{v1alpha1.PeriodWeek, "", "2027-01-03T23:59:59Z", "2026-12-28T00:00:00Z", 168},
		{v1alpha1.PeriodWeek, "", "2027-01-04T00:00:00Z", "2027-01-04T00:00:00Z", 168},
		{v1alpha1.PeriodDay, "America/Havana", "2026-03-08T12:00:00Z", "2026-03-08T01:00:00-04:00", 23},
		{v1alpha1.PeriodDay, "America/Havana", "2026-11-01T12:00:00Z", "2026-11-01T00:00:00-04:00", 25},
		{v1alpha1.PeriodDay, "Asia/Beirut", "2026-03-29T12:00:00Z", "2026-03-29T01:00:00+03:00", 23},
	} {
		at, _ := time.Parse(time.RFC3339, test.at)
		since, until := PeriodOf(&v1alpha1.Budget{Spec: v1alpha1.BudgetSpec{Hours: &v1alpha1.BudgetHours{Period: test.period, TimeZone: test.zone}}}, at)
		if since.Format(time.RFC3339) != test.since || until.Sub(since).Hours() != test.hours {
			t.Errorf("%+v: got %s to %s", test, since, until)
		}
	}
	for _, zone := range []string{"Local", "Berlin", "CEST", "../etc/passwd"} {
		b := allowance(0)
		if b.Spec.Hours.TimeZone = zone; len(Validate(b)) != 1 {
			t.Errorf("the zone %q gives %v", zone, Validate(b))
		}
	}
}
