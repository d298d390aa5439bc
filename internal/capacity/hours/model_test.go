package hours

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// tick divides every zone's offset, so no tick has a midnight within it.
const tick = 30 * time.Minute

// model runs a world at random, and keeps beside it what an all-seeing clerk would.
type model struct {
	*world
	*rand.Rand
	start time.Time
	lives []*life
	teams map[string]string
	zone  *time.Location
	// ticks has what the budget covered in each.
	ticks []coverage
	// gaps are the times that a crash left unrecorded. downFor counts the ticks until the restart.
	gaps    []interval
	downFor int
	flaky   bool
}

type life struct {
	pod *corev1.Pod
	interval
	gpus int64
}

type coverage struct {
	zone       *time.Location
	namespaces []string
}

func (m *model) coverage() coverage {
	return coverage{m.zone, slices.DeleteFunc(slices.Collect(maps.Keys(m.teams)), func(namespace string) bool { return m.teams[namespace] != "a" })}
}

// changePods starts, ends and deletes pods at random seconds of the tick that begins now.
func (m *model) changePods() {
	end := m.clock.Now().Add(tick)
	for m.IntN(3) > 0 {
		m.clock.SetTime(m.clock.Now().Add(time.Duration(m.Int64N(int64(end.Sub(m.clock.Now()).Seconds()))) * time.Second))
		now := m.clock.Now()
		stored := slices.DeleteFunc(slices.Clone(m.lives), func(l *life) bool { return m.pods[l.pod.Name] == nil })
		if len(stored) < 1+m.IntN(8) {
			l := &life{interval: interval{now.Unix(), 1 << 40}, gpus: 1 + m.Int64N(8)}
			l.pod = m.bind(fmt.Sprint("n", m.IntN(3)), fmt.Sprint("p", len(m.lives)), []string{"h100", "a100"}[m.IntN(2)], l.gpus)
			m.lives = append(m.lives, l)
			continue
		}
		l := stored[m.IntN(len(stored))]
		if l.to > now.Unix() && m.IntN(2) == 0 {
			// The kubelet reports an end a little late.
			l.to = max(now.Unix()-m.Int64N(60), l.from)
			m.finish(l.pod, time.Unix(l.to, 0))
		} else {
			l.to = min(l.to, now.Unix())
			m.delete(l.pod)
		}
	}
	m.clock.SetTime(end)
}

func (m *model) edit(zones []string) {
	switch b := m.budgetA(); m.IntN(40) {
	case 0, 1:
		namespace, team := fmt.Sprint("n", m.IntN(3)), []string{"a", "a", "b"}[m.IntN(3)]
		m.teams[namespace] = team
		m.setTeam(namespace, team)
	case 2:
		b.Spec.Hours.TimeZone, b.Spec.Hours.Period = zones[m.IntN(len(zones))], []v1alpha1.Period{v1alpha1.PeriodDay, v1alpha1.PeriodWeek, v1alpha1.PeriodMonth}[m.IntN(3)]
		m.zone, _ = time.LoadLocation(b.Spec.Hours.TimeZone)
		b.Generation++
		m.must(m.client.Update(context.Background(), b))
	}
}

// restart loses what was not recorded of the pods that are gone, and when each edit was made.
func (m *model) restart() {
	through := m.start.Unix()
	for _, record := range m.records("a") {
		through = max(through, record.Spec.Through.Unix())
	}
	for _, l := range m.lives {
		if m.pods[l.pod.Name] == nil {
			l.to = min(l.to, through)
		}
	}
	for i := int(time.Unix(through, 0).Sub(m.start) / tick); i < len(m.ticks); i++ {
		m.ticks[i] = m.coverage()
	}
	m.gaps = append(m.gaps, interval{through, m.clock.Now().Unix()})
	m.startLeader()
}

// sum adds up the GPU-seconds of each date and namespace, tick by tick.
func (m *model) sum() map[string]int64 {
	sums, month := map[string]int64{}, ""
	for i, covered := range m.ticks {
		from := m.start.Add(time.Duration(i) * tick)
		date := max(from.In(covered.zone).Format(time.DateOnly), month+"-01")
		month = date[:7]
		for _, l := range m.lives {
			if seconds := min(l.to, from.Add(tick).Unix()) - max(l.from, from.Unix()); seconds > 0 && slices.Contains(covered.namespaces, l.pod.Namespace) {
				sums[fmt.Sprint(date, " ", l.pod.Namespace, " ", gpu)] += seconds * l.gpus
				sums[fmt.Sprint(date, " ", l.pod.Namespace, " ", v1alpha1.ResourceGPUClassPrefix, l.pod.Spec.NodeName)] += seconds * l.gpus
			}
		}
	}
	return sums
}

func addUp(into map[string]int64, record *v1alpha1.UsageRecordSpec) {
	for _, day := range record.Days {
		for _, row := range day.Rows {
			for name, seconds := range row.Used {
				into[fmt.Sprint(day.Date, " ", row.Namespace, " ", name)] += seconds.Value()
			}
		}
	}
}

// failWrites has some writes of records fail, half of them after they were stored.
func (m *model) failWrites() {
	sometimes := func(object client.Object, write func() error) error {
		if _, isBudget := object.(*v1alpha1.Budget); isBudget || !m.flaky || m.IntN(10) > 0 {
			return write()
		} else if m.IntN(2) == 0 {
			_ = write()
		}
		return errors.New("the connection was lost")
	}
	m.client = interceptor.NewClient(m.client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, _ ...client.CreateOption) error {
			return sometimes(o, func() error { return c.Create(ctx, o) })
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, _ ...client.UpdateOption) error {
			return sometimes(o, func() error { return c.Update(ctx, o) })
		},
	})
}

func (m *model) run(zones []string, twoLeaders bool) {
	m.zone, _ = time.LoadLocation(zones[0])
	for i := range 3 {
		m.teams[fmt.Sprint("n", i)] = "a"
		m.setTeam(fmt.Sprint("n", i), "a")
	}
	m.addBudget("a", &v1alpha1.BudgetHours{TimeZone: zones[0], Limits: amounts(gpu, 1_000_000)})
	m.failWrites()
	if m.startLeader(); twoLeaders {
		m.startLeader()
	}
	for m.flaky = true; len(m.ticks) < 200 || m.downFor > 0; {
		m.edit(zones)
		if m.downFor--; m.downFor == 0 {
			m.restart()
		}
		_ = m.step()
		if !twoLeaders && m.downFor < 0 && m.IntN(30) == 0 {
			m.leaders, m.downFor = nil, 1+m.IntN(10)
		}
		m.ticks = append(m.ticks, m.coverage())
		m.changePods()
	}
	m.flaky = false
	for _, l := range m.lives {
		if m.pods[l.pod.Name] != nil && l.to > m.clock.Now().Unix() {
			l.to = m.clock.Now().Unix()
			m.finish(l.pod, m.clock.Now())
		}
	}
	m.pass(16 * m.interval)
}

func (m *model) check() {
	want, recorded, copied := m.sum(), map[string]int64{}, map[string]int64{}
	var gaps []interval
	for _, record := range m.records("a") {
		addUp(recorded, &record.Spec)
		for _, gap := range record.Spec.Gaps {
			gaps = append(gaps, interval{gap.From.Unix(), gap.To.Unix()})
		}
	}
	var copies v1alpha1.UsageRecordList
	m.must(m.client.List(context.Background(), &copies))
	for i := range copies.Items {
		addUp(copied, &copies.Items[i].Spec)
	}
	if diff := cmp.Diff(want, recorded) + cmp.Diff(want, copied); diff != "" || len(want) < 10 {
		m.Errorf("the records, and then the tenants' copies (-want +got):\n%s", diff)
	}
	if want, got := union(m.gaps), union(gaps); got != want || union(append(gaps, m.gaps...)) != want {
		m.Errorf("the gaps are %v, want %v", gaps, m.gaps)
	}

	b := m.budgetA()
	since, until := b.Status.Hours.Since.In(m.zone), b.Status.Hours.Until.In(m.zone)
	var seconds int64
	for key, sum := range want {
		if key[:10] >= since.Format(time.DateOnly) && key[:10] < until.Format(time.DateOnly) && key[14:] == string(gpu) {
			seconds += sum
		}
	}
	if used := budget.HoursUsed(b, m.clock.Now())[gpu]; used.MilliValue() != seconds*1000/3600 || m.clock.Now().Before(since) || !m.clock.Now().Before(until) {
		m.Errorf("the status is %+v, want %d GPU-seconds", b.Status.Hours, seconds)
	}
}

func FuzzTheRecordsAgreeWithAnIndependentSum(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		// All but the second have the end of a month. The first three have a change of the clocks, Havana's at midnight.
		scene := []struct {
			start string
			zones []string
		}{
			{"2027-10-29T00:00:00Z", []string{"Europe/Berlin"}},
			{"2029-03-09T00:00:00Z", []string{"America/Havana", "Asia/Kolkata"}},
			{"2026-10-29T12:00:00Z", []string{"America/Havana", "Pacific/Auckland", "Pacific/Honolulu"}},
			{"2026-12-29T00:00:00Z", []string{"UTC", "Pacific/Kiritimati", "America/Los_Angeles"}},
		}[seed%4]
		m := &model{world: newWorld(t, at(scene.start), 2*tick), Rand: rand.New(rand.NewPCG(seed, 1)), start: at(scene.start), teams: map[string]string{}}
		m.run(scene.zones, seed%8 == 7)
		m.check()
	})
}
