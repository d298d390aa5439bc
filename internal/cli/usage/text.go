package usage

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// WriteText writes the allowances, the lines with their totals, and the coverage.
func (r *Report) WriteText(w io.Writer, paint terminal.Painter) error {
	p := &page{Report: r, out: bufio.NewWriter(w), paint: paint}
	p.findDates()
	if r.By == ByBudget {
		p.allowances()
	}
	p.lines()
	for _, sentence := range r.Coverage() {
		fmt.Fprintln(p.out, terminal.Printable(sentence))
	}
	return p.out.Flush()
}

type page struct {
	*Report
	out   *bufio.Writer
	paint terminal.Painter
	// first is the first date of every sparkline, and length its number of days.
	first  time.Time
	length int
}

// findDates ends the sparklines today.
func (p *page) findDates() {
	if len(p.Budgets) == 0 {
		return
	}
	first, last := p.Budgets[0].From, ""
	for _, b := range p.Budgets {
		first, last = min(first, b.From), max(last, min(b.To, p.now.In(b.since.Location()).Format(time.DateOnly)))
	}
	p.first, _ = time.Parse(time.DateOnly, first)
	p.length = max(p.indexOf(last)+1, 1)
}

func (p *page) indexOf(date string) int {
	parsed, _ := time.Parse(time.DateOnly, date)
	return int(parsed.Sub(p.first).Hours() / 24)
}

// maxSparkline is the most cells of a sparkline. In a longer period each has several days.
const maxSparkline = 62

func (p *page) daysInACell() int { return (p.length + maxSparkline - 1) / maxSparkline }

func (p *page) sparklineTitle() string {
	if p.daysInACell() > 1 {
		return fmt.Sprintf("EVERY %d DAYS", p.daysInACell())
	}
	return "DAILY"
}

// sparkline is scaled to its own largest cell. It is blank outside two dates, of which the report knows nothing.
func (p *page) sparkline(days []Day, from, to string) string {
	cells := make([]float64, (p.length-1)/p.daysInACell()+1)
	for _, day := range days {
		cells[min(max(p.indexOf(day.Date)/p.daysInACell(), 0), len(cells)-1)] += day.spent().float()
	}
	marks, largest := []rune("·▁▂▃▄▅▆▇█"), cmp.Or(slices.Max(cells), 1)
	var line strings.Builder
	first, last := p.indexOf(from)/p.daysInACell(), p.indexOf(to)/p.daysInACell()
	for i, cell := range cells {
		if i < first || i > last {
			line.WriteRune(' ')
		} else {
			line.WriteRune(marks[int(math.Ceil(cell/largest*float64(len(marks)-1)))])
		}
	}
	return line.String()
}

// table puts a bar at the end of each row, where its colours cannot upset the columns. The first row is the header.
func (p *page) table(rows [][]string, bars []string) {
	if len(bars) == 0 {
		return
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for i, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, terminal.Printable(cell), "\t")
		}
		if i > 0 {
			fmt.Fprint(table, bars[i-1])
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // A Builder does not fail.
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(p.out, strings.TrimRight(line, " \n"))
	}
	fmt.Fprintln(p.out)
}

func (p *page) allowances() {
	rows, bars := [][]string{{"BUDGET", "ALLOWANCE", "SPENT", "IDLE", p.sparklineTitle()}}, []string(nil)
	budgets := map[string]*Budget{}
	for _, b := range p.Budgets {
		budgets[b.Name] = b
	}
	for _, a := range p.Allowances {
		spent, idle, sparkline, bar := "unknown,", "-", "-", ""
		if a.Spent != nil {
			total := a.Spent.float()
			spent, bar = formatHours(a.Resource, *a.Spent), p.paint.Bar(total-cmp.Or(a.Idle, &Decimal{}).float(), total, a.Limit.float())
			if a.Spent.dec().Cmp(a.Limit.dec()) >= 0 {
				bar += "  " + p.paint.In(terminal.Red, "spent")
			}
		}
		if a.Idle != nil {
			idle, sparkline = formatHours(a.Resource, *a.Idle), p.sparkline(a.Days, budgets[a.Budget].From, budgets[a.Budget].To)
		}
		rows, bars = append(rows, []string{a.Budget, string(a.Resource), spent + " of " + formatHours(a.Resource, a.Limit), idle, sparkline}), append(bars, bar)
	}
	p.table(rows, bars)
}

// lines draws each line's share of its resource.
func (p *page) lines() {
	priced := slices.ContainsFunc(p.Lines, func(l Line) bool { return l.Cost != nil })
	var rows [][]string
	add := func(owner, resource, class, used, idle, cost, idleCost, sparkline string) {
		row := []string{owner, resource, class, used, idle}
		if p.By == ByClass {
			row = []string{cmp.Or(owner, class), resource, used, idle}
		}
		if priced {
			row = append(row, cost, idleCost)
		}
		rows = append(rows, append(row, sparkline))
	}
	add(strings.ToUpper(p.By), "RESOURCE", "CLASS", "USED", "IDLE", "COST", "OF IT IDLE", p.sparklineTitle())

	totals, count := map[corev1.ResourceName]Total{}, 0
	for _, total := range p.Totals {
		totals[total.Resource] = total
	}
	var bars []string
	for i, l := range p.Lines {
		total, counted := totals[l.Resource]
		var costs []Cost
		if l.Cost != nil {
			costs = []Cost{*l.Cost}
		}
		cost, idleCost := formatCosts(costs)
		add(p.describe(l.Owner), string(l.Resource), cmp.Or(l.Class, "-"), formatHours(l.Resource, l.Used), formatHours(l.Resource, l.Idle), cost, idleCost, p.sparkline(l.Days, l.From, l.To))
		bars, count = append(bars, p.paint.Bar(l.Used.float(), l.spent().float(), total.spent().float())), count+1
		if i+1 < len(p.Lines) && p.Lines[i+1].Resource == l.Resource {
			continue
		}
		if counted && count > 1 {
			cost, idleCost = formatCosts(total.Costs)
			add("(total)", string(l.Resource), "", formatHours(l.Resource, total.Used), formatHours(l.Resource, total.Idle), cost, idleCost, "")
			bars = append(bars, "")
		}
		count = 0
	}
	p.table(rows, bars)
}

// describe puts in parentheses what is no name, since no name has those.
func (p *page) describe(o Owner) string {
	switch {
	case o.Shared:
		return o.Budget + " (shared)"
	case p.By == ByBudget || p.By == ByClass:
		return o.Budget
	case o.Namespace == "":
		return "(other namespaces)"
	case p.By == ByNamespace:
		return o.Namespace
	case o.Kind == "":
		return "(others in " + o.Namespace + ")"
	case p.Namespace != "":
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

func formatHours(name corev1.ResourceName, hours Decimal) string {
	return budget.FormatHoursOf(name, hours.float())
}

func formatCosts(costs []Cost) (all, idle string) {
	var alls, idles []string
	for _, c := range costs {
		alls, idles = append(alls, c.spent().cents()+" "+c.Currency), append(idles, c.Idle.cents()+" "+c.Currency)
	}
	return cmp.Or(strings.Join(alls, " + "), "-"), cmp.Or(strings.Join(idles, " + "), "-")
}
