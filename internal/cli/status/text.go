package status

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// nearlyFull is the share from which a figure is coloured. The alert rule has the same.
const nearlyFull = 0.9

// WriteText writes a table for each kind that has objects. Ages are up to now.
func (s *Status) WriteText(w io.Writer, paint terminal.Painter, now time.Time) error {
	p := &page{out: bufio.NewWriter(w), paint: paint, now: now, allNamespaces: s.Namespace == ""}
	p.budgets(s.Budgets)
	p.hours(s.BudgetHours)
	p.holders(s.Budgets, s.HoldersNamespace == "")
	p.gpuClasses(s.GPUClasses)
	p.members(s.Members, len(s.GPUClasses) > 0)
	p.items("REQUEST", "CLASS", s.Requests)
	p.pools(s.Pools)
	p.items("PROXY", "PROVIDER", withoutServingMembers(s.Proxies, s.Pools))
	p.items("WORK", "CLUSTER", s.Works)
	if len(s.Requests)+len(s.Proxies)+len(s.Pools)+len(s.Works) == 0 {
		where := "any namespace."
		if !p.allNamespaces {
			where = "namespace " + terminal.Printable(s.Namespace) + ". -A shows all namespaces."
		}
		p.table([][]string{{"Found no requests, proxies or Works in " + where}})
	}
	return p.out.Flush()
}

type page struct {
	out           *bufio.Writer
	paint         terminal.Painter
	now           time.Time
	allNamespaces bool
	started       bool
}

func (p *page) table(rows [][]string) {
	if p.started {
		fmt.Fprintln(p.out)
	}
	p.started = true
	table := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // p.out keeps the error.
}

func (p *page) budgets(limits []Budget) {
	if len(limits) == 0 {
		return
	}
	rows := [][]string{{"BUDGET", "RESOURCE", "USED"}}
	for _, b := range limits {
		usage := "not counted, of " + b.Limit.String()
		if b.Used != nil {
			usage = p.usage(b.Used.AsApproximateFloat64(), b.Limit.AsApproximateFloat64(), fmt.Sprintf("%s of %s", b.Used, &b.Limit))
		}
		rows = append(rows, []string{terminal.Printable(b.Name), terminal.Printable(b.Resource), usage + p.problem(b.Problem)})
	}
	p.table(rows)
}

// holdersShown is how many of a limit's holders get a row. The rest share one.
const holdersShown = 10

func (p *page) holders(limits []Budget, withNamespace bool) {
	rows := [][]string{{"BUDGET", "RESOURCE", "HOLDER", "CLASS", "HELD", "RUNNING", "RESERVED-IDLE", "WAITING"}}
	for _, b := range limits {
		add := func(holder string, classes []string, a Amounts, onMember bool) {
			parts := []string{a.Running.String(), a.ReservedIdle.String(), a.Waiting.String()}
			if onMember {
				// The hub sees no pod there, and a 0 would say that the devices stand idle.
				parts = []string{"-", "-", "-"}
			}
			rows = append(rows, append([]string{
				terminal.Printable(b.Name), terminal.Printable(b.Resource), terminal.Printable(holder), terminal.Printable(cmp.Or(strings.Join(classes, ","), "-")),
				a.Held.String(),
			}, parts...))
		}
		for i, h := range b.Holders {
			if rest := b.Holders[i:]; i == holdersShown && len(rest) > 1 {
				add(fmt.Sprintf("and %d more", len(rest)), nil, sumOf(rest).inNotationOf(b.Limit), false)
				break
			}
			name := h.Name
			if withNamespace {
				name = h.Namespace + "/" + name
			}
			add(h.Kind+" "+name, h.GPUClasses, h.Amounts, h.Kind == budget.WorkKind.Kind)
		}
	}
	if len(rows) > 1 {
		p.table(rows)
	}
}

func (p *page) gpuClasses(classes []GPUClass) {
	if len(classes) == 0 {
		return
	}
	rows := [][]string{{"GPU CLASS", "RESOURCE", "USED"}}
	for _, c := range classes {
		usage := "not counted"
		if c.Total != nil && c.Free != nil {
			used := *c.Total - *c.Free
			usage = p.usage(float64(used), float64(*c.Total), fmt.Sprintf("%d of %d", used, *c.Total))
		}
		if c.MaxFreePerNode != nil && *c.MaxFreePerNode > 0 {
			usage += fmt.Sprintf(", at most %d free on one node", *c.MaxFreePerNode)
		}
		rows = append(rows, []string{terminal.Printable(c.Name), terminal.Printable(c.Resource), usage + p.problem(c.Problem)})
	}
	p.table(rows)
}

func (p *page) usage(used, limit float64, figures string) string {
	switch {
	case used > limit:
		figures = p.paint.In(terminal.Red, figures+", over the limit")
	case used > 0 && used >= nearlyFull*limit:
		figures = p.paint.In(terminal.Yellow, figures)
	}
	return p.paint.Bar(used, used, limit) + "  " + figures
}

func (p *page) problem(text string) string {
	if text == "" {
		return ""
	}
	return "  " + p.paint.In(terminal.Yellow, "("+terminal.Printable(text)+")")
}

var badStates = []string{provreqv1.Failed, provreqv1.CapacityRevoked, string(v1alpha1.HealthUnhealthy), string(v1alpha1.HealthFailed)}

func (p *page) items(noun, source string, items []Item) {
	if len(items) == 0 {
		return
	}
	rows := [][]string{{noun, source, p.paint.In(terminal.Plain, "STATE"), "AGE", "DETAIL"}}
	for _, item := range items {
		rows = append(rows, p.row(item))
	}
	p.table(rows)
}

func (p *page) row(item Item) []string {
	name, color, detail := item.Name, terminal.Green, cmp.Or(item.Message, item.Reason)
	if p.allNamespaces {
		name = item.Namespace + "/" + name
	}
	if item.WaitingFor != "" {
		color, detail = terminal.Yellow, strings.TrimSuffix("waiting for "+item.WaitingFor+": "+detail, ": ")
	}
	if slices.Contains(badStates, item.State) {
		color = terminal.Red
	}
	return []string{
		terminal.Printable(name), terminal.Printable(cmp.Or(item.Source, "-")), p.paint.In(color, terminal.Printable(item.State)),
		duration.HumanDuration(p.now.Sub(item.Created.Time)), terminal.Printable(cmp.Or(detail, "-")),
	}
}
