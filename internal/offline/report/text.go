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
	levelWarning:   {"warning", terminal.Yellow},
	levelAudit:     {"audit", terminal.Cyan},
	levelNote:      {"note", terminal.Cyan},
}

func writeText(w io.Writer, r *Report, o Options) error {
	out, paint := bufio.NewWriter(w), o.Color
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

func (r *Report) summary() string {
	outcomes := map[Outcome]int{}
	objects, unreadable, warnings := 0, 0, 0
	for i := range r.Results {
		result := &r.Results[i]
		if result.Kind == "" {
			unreadable++
			continue
		}
		objects++
		outcomes[r.OutcomeOf(result)]++
		for _, f := range result.findings() {
			if f.level == levelWarning {
				warnings++
			}
		}
	}
	parts := []string{fmt.Sprintf("%s: %d admitted, %d denied, %d undecided",
		terminal.Count(objects, "object"), outcomes[Admitted], outcomes[Denied], outcomes[Undecided])}
	for _, extra := range []struct {
		count int
		noun  string
	}{{warnings, "warning"}, {unreadable, "read error"}, {len(r.Skipped), "skipped path"}} {
		if extra.count > 0 {
			parts = append(parts, terminal.Count(extra.count, extra.noun))
		}
	}
	return strings.Join(parts, "; ")
}

func writeBudgets(w io.Writer, lines []Budget, paint terminal.Painter) {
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
