package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/hours"
)

// seconds are resource-seconds.
type seconds struct{ used, idle resource.Quantity }

func (s *seconds) add(more seconds) {
	s.used.Add(more.used)
	s.idle.Add(more.idle)
}

// days maps a date to its usage.
type days map[string]*seconds

func (d days) add(date string, more seconds) {
	if more.used.IsZero() && more.idle.IsZero() {
		return
	}
	if d[date] == nil {
		d[date] = &seconds{}
	}
	d[date].add(more)
}

// inHours returns their sum, and each of them in order.
func (d days) inHours() (Hours, []Day) {
	var sum seconds
	each := []Day{}
	for _, date := range slices.Sorted(maps.Keys(d)) {
		sum.add(*d[date])
		each = append(each, Day{date, Hours{hoursOf(d[date].used), hoursOf(d[date].idle)}})
	}
	return Hours{hoursOf(sum.used), hoursOf(sum.idle)}, each
}

type lineKey struct {
	Owner
	Item
}

type lineSum struct {
	from, to string
	days     days
}

// summer adds up records as they are listed, so that few are held whole.
type summer struct {
	Options
	report *Report
	stored map[string]*v1alpha1.Budget

	budgets map[string]*Budget
	lines   map[lineKey]*lineSum
	// folded has the budgets with rows that lost their namespace, if the report keeps to one.
	folded map[string]bool
}

func newSummer(o Options) *summer {
	r := &Report{
		Version: 1, By: o.By, Budgets: []*Budget{}, Allowances: []Allowance{}, Lines: []Line{}, Totals: []Total{}, Forbidden: []string{}, Notes: []string{},
		now: o.Now, catalog: newCatalog(),
	}
	if o.Narrow {
		r.Namespace = o.Namespace
	}
	return &summer{o, r, map[string]*v1alpha1.Budget{}, map[string]*Budget{}, map[lineKey]*lineSum{}, map[string]bool{}}
}

// budgetNamed takes a record's zone for a Budget that is gone or unreadable.
func (s *summer) budgetNamed(name, recordedZone string) *Budget {
	if b := s.budgets[name]; b != nil {
		return b
	}
	b := &Budget{Name: name, Gaps: []Gap{}, Deleted: !s.isForbidden(budgetsResource), byName: map[corev1.ResourceName]days{}}
	zone, _ := budget.LoadZone(recordedZone)
	var period v1alpha1.Period
	if stored := s.stored[name]; stored != nil {
		b.Deleted, zone, period = false, budget.ZoneOf(stored), cmp.Or(stored.Spec.Hours, &v1alpha1.BudgetHours{}).Period
		for limited := range budget.HourLimits(stored) {
			b.byName[limited] = days{}
		}
	}
	b.since, b.until = s.Period.bounds(period, s.Now.In(zone))
	b.From, b.To, b.TimeZone = b.since.Format(time.DateOnly), b.until.Add(-time.Second).Format(time.DateOnly), zone.String()
	return b
}

func (s *summer) add(record *v1alpha1.UsageRecordSpec) {
	b := s.budgetNamed(record.Budget, record.TimeZone)
	if record.Month < b.From[:len(hours.MonthLayout)] || record.Month > b.To[:len(hours.MonthLayout)] || record.Through.Time.Before(b.since) {
		return
	}
	s.budgets[b.Name] = b
	if through := earlier(record.Through.Time, b.until).UTC(); b.Through == nil || through.After(*b.Through) {
		b.Through = &through
	}
	for _, gap := range record.Gaps {
		if from, to := later(gap.From.Time, b.since), earlier(gap.To.Time, b.until); from.Before(to) {
			b.Gaps = append(b.Gaps, Gap{from.UTC(), to.UTC()})
		}
	}
	for _, day := range record.Days {
		if day.Date < b.From || day.Date > b.To {
			continue
		}
		for i := range day.Rows {
			s.addRow(b, day.Date, &day.Rows[i])
		}
	}
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (s *summer) addRow(b *Budget, date string, row *v1alpha1.UsageRow) {
	for name, sum := range b.byName {
		sum.add(date, seconds{row.Used[name], row.Idle[name]})
	}
	// One budget by itself has nothing twice.
	shared := row.Shared && s.Budget == ""
	if s.report.Namespace != "" && row.Namespace != s.report.Namespace {
		if row.Namespace == "" && !shared {
			s.folded[b.Name] = true
		}
		return
	}
	owner := s.ownerOf(b.Name, row.UsageOwner)
	if owner.Shared = shared; shared && (s.Itemized || s.By != ByBudget) {
		return
	}
	b.inNamespace = true
	addTo := func(item Item, more seconds) {
		line := s.lines[lineKey{owner, item}]
		if line == nil {
			line = &lineSum{b.From, b.To, days{}}
			s.lines[lineKey{owner, item}] = line
		}
		line.from, line.to = min(line.from, b.From), max(line.to, b.To)
		line.days.add(date, more)
	}
	for item, amount := range s.report.catalog.split(row.Used) {
		addTo(item, seconds{used: amount})
	}
	for item, amount := range s.report.catalog.split(row.Idle) {
		addTo(item, seconds{idle: amount})
	}
}

func (s *summer) ownerOf(budgetName string, o v1alpha1.UsageOwner) Owner {
	switch {
	case s.Itemized:
		return Owner{Budget: budgetName, Namespace: o.Namespace, Kind: o.Kind, Name: o.Name}
	case s.By == ByBudget:
		return Owner{Budget: budgetName}
	case s.By == ByNamespace:
		return Owner{Namespace: o.Namespace}
	case s.By == ByWorkload:
		return Owner{Namespace: o.Namespace, Kind: o.Kind, Name: o.Name}
	}
	return Owner{}
}

func (s *summer) finish() *Report {
	r := s.report
	for name := range s.stored {
		if r.Namespace == "" && !s.isForbidden(clusterRecordsResource) && cmp.Or(s.Budget, name) == name {
			s.budgets[name] = s.budgetNamed(name, "")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.budgets)) {
		if b := s.budgets[name]; r.Namespace == "" || b.inNamespace || s.Budget != "" {
			b.Gaps = merge(b.Gaps)
			r.Budgets, r.Allowances = append(r.Budgets, b), append(r.Allowances, s.allowancesOf(b)...)
		}
	}
	for key, sum := range s.lines {
		line := Line{Owner: key.Owner, Item: key.Item, From: sum.from, To: sum.to}
		line.Hours, line.Days = sum.days.inHours()
		if price, currency := r.catalog.price(key.Item); currency != "" {
			line.Cost = &Cost{currency, Hours{line.Used.times(price), line.Idle.times(price)}}
		}
		r.Lines = append(r.Lines, line)
	}
	slices.SortFunc(r.Lines, compareLines)
	for i := range r.Lines {
		r.addToTotal(&r.Lines[i])
	}
	r.Notes = s.notes()
	return r
}

// compareLines keeps a resource's lines together, with the largest first and the shared ones last.
func compareLines(a, b Line) int {
	rank := map[bool]int{true: 1}
	if order := cmp.Or(cmp.Compare(a.Resource, b.Resource), rank[a.Shared]-rank[b.Shared]); order != 0 {
		return order
	}
	return cmp.Or(b.spent().dec().Cmp(a.spent().dec()),
		slices.Compare([]string{a.Budget, a.Namespace, a.Kind, a.Name, a.Class}, []string{b.Budget, b.Namespace, b.Kind, b.Name, b.Class}))
}

// addToTotal takes the lines in order.
func (r *Report) addToTotal(line *Line) {
	if line.Shared {
		return
	}
	if len(r.Totals) == 0 || r.Totals[len(r.Totals)-1].Resource != line.Resource {
		r.Totals = append(r.Totals, Total{Resource: line.Resource, Costs: []Cost{}})
	}
	total := &r.Totals[len(r.Totals)-1]
	if total.Hours = total.plus(line.Hours); line.Cost == nil {
		return
	}
	i, found := slices.BinarySearchFunc(total.Costs, line.Cost.Currency, func(c Cost, currency string) int { return cmp.Compare(c.Currency, currency) })
	if !found {
		total.Costs = slices.Insert(total.Costs, i, Cost{Currency: line.Cost.Currency})
	}
	total.Costs[i].Hours = total.Costs[i].plus(line.Cost.Hours)
}

// allowancesOf has nothing unless the report covers exactly one of the budget's periods.
func (s *summer) allowancesOf(b *Budget) (all []Allowance) {
	stored := s.stored[b.Name]
	if stored == nil || stored.Spec.Hours == nil {
		return nil
	}
	if since, until := budget.PeriodOf(stored, b.since); !since.Equal(b.since) || !until.Equal(b.until) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(b.byName)) {
		a := Allowance{Budget: b.Name, Resource: name, Limit: decimalOf(stored.Spec.Hours.Limits[name]), Days: []Day{}}
		if !s.isForbidden(clusterRecordsResource) && b.Through != nil {
			sum, each := b.byName[name].inHours()
			a.Spent, a.Idle, a.Days = new(sum.spent()), &sum.Idle, each
		} else if spent, ok := budget.HoursUsed(stored, b.since)[name]; ok {
			a.Spent = new(decimalOf(spent))
		}
		all = append(all, a)
	}
	return all
}

// merge sorts gaps, and joins those that touch.
func merge(gaps []Gap) []Gap {
	merged := []Gap{}
	for _, gap := range slices.SortedFunc(slices.Values(gaps), func(a, b Gap) int { return a.From.Compare(b.From) }) {
		if last := len(merged) - 1; last >= 0 && !gap.From.After(merged[last].To) {
			merged[last].To = later(merged[last].To, gap.To)
		} else {
			merged = append(merged, gap)
		}
	}
	return merged
}
