package report

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// JSONBudget is one limit of a budget, before and after the input. Amounts are Kubernetes quantities.
type JSONBudget struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	Before   string `json:"before"`
	After    string `json:"after"`
	Refused  string `json:"refused"`
	Limit    string `json:"limit"`
}

func jsonBudgets(lines []budget.Line) (budgets []JSONBudget) {
	for _, l := range lines {
		budgets = append(budgets, JSONBudget{l.Budget, string(l.Resource), l.Before.String(), l.After.String(), l.Refused.String(), l.Limit.String()})
	}
	return budgets
}

func writeBudgets(w io.Writer, lines []budget.Line, paint terminal.Painter) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, l := range lines {
		note := ""
		if !l.Refused.IsZero() {
			note = paint.In(terminal.Red, fmt.Sprintf(", %s more refused", &l.Refused))
		}
		bar := paint.Bar(l.Before.AsApproximateFloat64(), l.After.AsApproximateFloat64(), l.Limit.AsApproximateFloat64())
		fmt.Fprintf(table, "%s\t%s\t%s  %s → %s of %s%s\n",
			terminal.Printable("budget "+l.Budget), terminal.Printable(string(l.Resource)), bar, &l.Before, &l.After, &l.Limit, note)
	}
	_ = table.Flush() // The caller's writer keeps the error.
}
