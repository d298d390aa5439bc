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
