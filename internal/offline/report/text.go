package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

var levelLabels = map[level]struct {
	text  string
	color terminal.Color
}{
	levelDenied:    {"denied", terminal.Red},
	levelUndecided: {"undecided", terminal.Magenta},
	levelLifted:    {"lifted", terminal.Red},
	levelRules:     {"rules", terminal.Yellow},
	levelWarning:   {"warning", terminal.Yellow},
	levelAudit:     {"audit", terminal.Cyan},
	levelWaived:    {"waived", terminal.Yellow},
	levelNote:      {"note", terminal.Cyan},
}

func writeText(w io.Writer, r *Report, o Options) error {
	out, paint := bufio.NewWriter(w), o.Color
	writeExplanations(out, r, paint)
	findings := r.findings()
	for _, f := range findings {
		if f.File != "" {
			fmt.Fprintf(out, "%s: ", paint.In(terminal.Bold, terminal.Printable(Position(f.Location))))
		}
		label := levelLabels[f.level]
		fmt.Fprintf(out, "%s: %s\n", paint.In(label.color, label.text), terminal.Printable(f.text()))
		if f.source != "" {
			fmt.Fprintf(out, "%s %s\n", paint.In(terminal.Faint, fmt.Sprintf("%6d |", f.Line)), terminal.Printable(f.source))
		}
	}
	for _, skip := range r.Skipped {
		fmt.Fprintln(out, paint.In(terminal.Faint, terminal.Printable(skip.File+": skipped: "+skip.Reason)))
	}
	if len(findings)+len(r.Skipped) > 0 {
		fmt.Fprintln(out)
	}
	writeBudgets(out, r.Budgets, paint)
	colors := map[Outcome]terminal.Color{Admitted: terminal.Green, Denied: terminal.Red, Undecided: terminal.Magenta}
	fmt.Fprintln(out, paint.In(colors[r.Outcome()], r.summary()))
	return out.Flush()
}

func writeBudgets(w io.Writer, lines []Budget, paint terminal.Painter) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, l := range lines {
		note := ""
		if !l.Refused.IsZero() {
			note = paint.In(terminal.Red, fmt.Sprintf(", %s more refused", &l.Refused))
		}
		if l.overspends() {
			note += paint.In(terminal.Yellow, overspendsRemark)
		}
		if !l.PerHour.IsZero() {
			note += fmt.Sprintf(", and %s more for each hour of the work that states no length", &l.PerHour)
		}
		name := "budget " + l.Budget
		if l.Target != "" {
			name += " in " + l.Target
		}
		fmt.Fprintf(table, "%s\t%s\t%s  %s → %s of %s%s\n",
			terminal.Printable(name), terminal.Printable(l.subject()), l.bar(paint), &l.Before, &l.After, &l.Limit, note)
	}
	_ = table.Flush() // The caller's writer keeps the error.
}

const overspendsRemark = ", which is over the allowance"

// overspends reports whether more hours would be spent than there are. Each object is judged alone, so all may be admitted.
func (b *Budget) overspends() bool { return b.Period != "" && b.After.Cmp(b.Limit) > 0 }

// subject is the resource, and for a limit on hours, its period.
func (b *Budget) subject() string {
	if b.Period == "" {
		return string(b.Resource)
	}
	return fmt.Sprintf("%s hours a %s", b.Resource, strings.ToLower(string(b.Period)))
}

func (b *Budget) bar(paint terminal.Painter) string {
	return paint.Bar(b.Before.AsApproximateFloat64(), b.After.AsApproximateFloat64(), b.Limit.AsApproximateFloat64())
}
