package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/capacity/budget"
)

func TestBudgetBars(t *testing.T) {
	line := func(name, before, after, refused, limit string) Budget {
		q := resource.MustParse
		return Budget{Line: budget.Line{Budget: name, Resource: "cpu", Before: q(before), After: q(after), Refused: q(refused), Limit: q(limit)}}
	}
	var got strings.Builder
	writeBudgets(&got, []Budget{
		line("half", "6", "12", "20", "24"),
		line("speck", "0", "1m", "0", "100"),
		line("nearly", "0", "999", "0", "1k"),
		line("nudge", "50", "51", "0", "100"),
		line("over", "30", "31", "0", "24"),
		line("closed", "0", "0", "1", "0"),
	}, false)
	const want = `budget half    cpu  ██████▓▓▓▓▓▓░░░░░░░░░░░░  6 → 12 of 24, 20 more refused
budget speck   cpu  ▓░░░░░░░░░░░░░░░░░░░░░░░  0 → 1m of 100
budget nearly  cpu  ▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓░  0 → 999 of 1k
budget nudge   cpu  ████████████▓░░░░░░░░░░░  50 → 51 of 100
budget over    cpu  ████████████████████████  30 → 31 of 24
budget closed  cpu  ░░░░░░░░░░░░░░░░░░░░░░░░  0 → 0 of 0, 1 more refused
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestHoursInEachFormat(t *testing.T) {
	q := resource.MustParse
	r := &Report{Budgets: []Budget{
		{Line: budget.Line{Budget: "a", Resource: "cpu", After: q("6"), Limit: q("24")}},
		{Line: budget.Line{Budget: "a", Resource: "cpu", Period: "Month", Before: q("1k"), After: q("2k"), PerHour: q("8"), Limit: q("4k")}},
		{Line: budget.Line{Budget: "b", Resource: "cpu", Period: "Day", After: q("48"), Limit: q("24")}, Target: "prod"},
	}}
	for format, want := range map[string][]string{
		"text": {
			"budget a cpu ▓▓▓▓▓▓░░░░░░░░░░░░░░░░░░ 0 → 6 of 24 budget",
			"budget a cpu hours a month ██████▓▓▓▓▓▓░░░░░░░░░░░░ 1k → 2k of 4k, and 8 more for each hour of the work that states no length",
			"budget b in prod cpu hours a day ▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓▓ 0 → 48 of 24, which is over the allowance",
		},
		"markdown": {
			"| 0 | 6 | 24 | 0 |",
			"| `a` | `cpu hours a month` | `██████▓▓▓▓▓▓░░░░░░░░░░░░` | 1k | 2k, and 8 an hour | 4k | - |",
			"| `b` in `prod` | `cpu hours a day` |",
			"| 0 | 48, which is over the allowance | 24 | - |",
		},
		"json": {
			`"budgets": [ { "name": "a", "resource": "cpu", "before": "0", "after": "6", "refused": "0", "limit": "24" } ]`,
			`"budgetHours": [ { "name": "a", "resource": "cpu", "period": "Month", "before": "1k", "after": "2k", "perHour": "8", "limit": "4k" },`,
			`"perHour": "0", "limit": "24", "target": "prod" } ]`,
		},
	} {
		var got strings.Builder
		if err := Write(&got, format, r, Options{}); err != nil {
			t.Fatal(err)
		}
		for _, part := range want {
			if !strings.Contains(strings.Join(strings.Fields(got.String()), " "), part) {
				t.Errorf("the %s lacks %q:\n%s", format, part, &got)
			}
		}
	}
}
