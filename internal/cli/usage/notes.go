package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/text/phrase"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

func (s *summer) notes() []string {
	r, notes := s.report, []string{}
	const askForRules = "; ask for a ClusterRoleBinding to usher-rules-reader"
	if s.isForbidden(clusterRecordsResource) {
		notes = append(notes, "you may not list ClusterUsageRecords, so this has only the copies in "+describeNamespace(r.Namespace)+", which are some minutes behind")
	}
	if s.isForbidden(budgetsResource) {
		notes = append(notes, "you may not list Budgets, so no allowance is shown, and the current period is taken to be the month"+askForRules)
	}
	if s.isForbidden(gpuClassesResource) {
		notes = append(notes, "you may not list GPUClasses, so no cost is shown"+askForRules)
	}
	if len(r.catalog.unknown) > 0 {
		notes = append(notes, "cannot read "+listSome(sets.List(r.catalog.unknown))+", so those hours are matched to a resource by their amounts")
	}
	if len(r.catalog.overlapping) > 0 {
		notes = append(notes, "other GPU classes have devices of "+listSome(sets.List(r.catalog.overlapping))+" too; each is shown once, in the narrowest class that has a price")
	}
	if len(s.folded) > 0 {
		notes = append(notes, "on some days the records of "+listSome(slices.Sorted(maps.Keys(s.folded)))+" keep the smallest namespaces as one, so this one may lack some hours")
	}
	if s.Period.isCurrent() && slices.ContainsFunc(r.Budgets, func(b *Budget) bool { return b.From != r.Budgets[0].From || b.To != r.Budgets[0].To }) {
		notes = append(notes, "the budgets' current periods differ; --period "+ThisMonth+" gives them the same")
	}
	return notes
}

// listSome names the first few.
func listSome(names []string) string {
	const shown = 5
	if len(names) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// Coverage says in a few sentences which dates the report has, how far the records reach, and what they lack.
func (r *Report) Coverage() (sentences []string) {
	if len(r.Budgets) == 0 {
		return []string{"Found no records of " + describeNamespace(r.Namespace) + " for that period. Only a namespace that a Budget selects is metered."}
	}
	byDates := map[string][]*Budget{}
	var unrecorded []string
	var gaps []Gap
	for _, b := range r.Budgets {
		dates := fmt.Sprintf("%s to %s (%s)", b.From, b.To, b.TimeZone)
		if b.Deleted {
			dates += ", since deleted"
		}
		if gaps = append(gaps, b.Gaps...); b.Through == nil {
			unrecorded = append(unrecorded, b.Name)
		} else {
			byDates[dates] = append(byDates[dates], b)
		}
	}
	for _, dates := range slices.Sorted(maps.Keys(byDates)) {
		sentences = append(sentences, describeReach(byDates[dates], dates))
	}
	if r.Namespace != "" && len(r.Lines) == 0 && len(byDates) > 0 {
		sentences = append(sentences, "Those records have no hours of "+describeNamespace(r.Namespace)+".")
	}
	if len(unrecorded) > 0 {
		sentences = append(sentences, listSome(unrecorded)+": no records for that period.")
	}
	if gaps = merge(gaps); len(gaps) > 0 {
		sentences = append(sentences, describeGaps(gaps))
	}
	return sentences
}

// describeReach goes by the one of some budgets that is furthest behind.
func describeReach(budgets []*Budget, dates string) string {
	var names []string
	for _, b := range budgets {
		names = append(names, b.Name)
	}
	last := slices.MinFunc(budgets, func(a, b *Budget) int { return a.Through.Compare(*b.Through) })
	reach := "to the end"
	if last.Through.Before(last.until) {
		reach = "through " + last.Through.In(last.until.Location()).Format(budget.TimeLayout)
	}
	return fmt.Sprintf("%s: %s, recorded %s.", listSome(names), dates, reach)
}

func describeGaps(gaps []Gap) string {
	length := func(g Gap) time.Duration { return g.To.Sub(g.From) }
	var sum time.Duration
	for _, gap := range gaps {
		sum += length(gap)
	}
	text := fmt.Sprintf("Usher was not watching for %s, in %s", phrase.Duration(sum), terminal.Count(len(gaps), "gap"))
	// Every restart leaves a short one.
	if longest := slices.MaxFunc(gaps, func(a, b Gap) int { return cmp.Compare(length(a), length(b)) }); length(longest) >= 15*time.Minute {
		if len(gaps) > 1 {
			text += ", the longest of " + phrase.Duration(length(longest))
		}
		text += " from " + longest.From.Format(budget.TimeLayout) + ". What was deleted in a gap lacks its part"
	}
	return text + "."
}
