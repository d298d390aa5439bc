package status

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// BudgetHours is one limit on a Budget's hours, in the current period.
type BudgetHours struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	// Used has the idle hours too. It is nil until this period is counted.
	Used  *resource.Quantity `json:"used"`
	Limit resource.Quantity  `json:"limit"`
	Since time.Time          `json:"since"`
	Until time.Time          `json:"until"`
	// Problem is that of the budget.
	Problem string `json:"problem,omitempty"`
}

func hoursOf(b *v1alpha1.Budget, now time.Time) (limits []BudgetHours) {
	for _, name := range slices.Sorted(maps.Keys(budget.HourLimits(b))) {
		line := BudgetHours{Name: b.Name, Resource: string(name), Limit: b.Spec.Hours.Limits[name], Problem: budgetProblem(b)}
		line.Since, line.Until = budget.PeriodOf(b, now)
		if used, counted := budget.HoursUsed(b, now)[name]; counted {
			line.Used = &used
		}
		limits = append(limits, line)
	}
	return limits
}

func (p *page) hours(limits []BudgetHours) {
	if len(limits) == 0 {
		return
	}
	rows := [][]string{{"BUDGET", "HOURS OF", "UNTIL", "SPENT"}}
	for _, h := range limits {
		limit := h.Limit.AsApproximateFloat64()
		ofLimit := " of " + budget.FormatHoursOf(corev1.ResourceName(h.Resource), limit)
		text := "not counted," + ofLimit
		if h.Used != nil {
			used := h.Used.AsApproximateFloat64()
			text = budget.FormatHoursOf(corev1.ResourceName(h.Resource), used) + ofLimit
			switch {
			case used >= limit:
				text = p.paint.In(terminal.Red, text+", none left")
			case used >= budget.LowShare*limit:
				text = p.paint.In(terminal.Yellow, text)
			}
			text = p.paint.Bar(used, used, limit) + "  " + text
		}
		rows = append(rows, []string{terminal.Printable(h.Name), terminal.Printable(h.Resource), h.Until.Format(budget.TimeLayout), text + p.problem(h.Problem)})
	}
	p.table(rows)
}
