package report

import (
	"fmt"
	"strings"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

// totals counts an object, and what was found in it, once for each of its targets.
func (r *Report) totals() JSONSummary {
	totals := JSONSummary{Policies: r.Summary.Policies, Skipped: len(r.Skipped)}
	outcomes := map[Outcome]*int{Admitted: &totals.Admitted, Denied: &totals.Denied, Undecided: &totals.Undecided}
	targets := map[string]bool{}
	for i := range r.Results {
		result := &r.Results[i]
		if result.Target != "" {
			targets[result.Target] = true
		}
		if result.Kind == "" {
			if result.Change != Unchanged {
				totals.ReadErrors++
			}
			continue
		}
		totals.Objects++
		*outcomes[r.OutcomeOf(result)]++
		totals.Waivers += len(result.Waived)
		totals.Warnings += len(result.Warnings)
		for _, v := range result.Violations {
			if actionLevels[v.Action] == levelWarning {
				totals.Warnings++
			}
		}
	}
	totals.Targets = len(targets)
	return totals
}

// summary is the totals in one line.
func (r *Report) summary() string {
	totals := r.totals()
	policies := fmt.Sprintf("%d policies ran", totals.Policies)
	if totals.Policies == 1 {
		policies = "1 policy ran"
	}
	parts := []string{fmt.Sprintf("%s: %d admitted, %d denied, %d undecided",
		terminal.Count(totals.Objects, "object"), totals.Admitted, totals.Denied, totals.Undecided)}
	for _, extra := range []struct {
		count int
		noun  string
	}{{totals.Warnings, "warning"}, {totals.Waivers, "waiver"}, {totals.ReadErrors, "read error"}, {totals.Skipped, "skipped path"}, {totals.Targets, "target"}} {
		if extra.count > 0 {
			parts = append(parts, terminal.Count(extra.count, extra.noun))
		}
	}
	parts = append(parts, policies)
	if r.Change != nil {
		parts = append(parts, r.changeSummary())
	}
	return strings.Join(parts, "; ")
}
