package report

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

func halfBudget(name string) Budget {
	q := resource.MustParse
	return Budget{Target: "prod", Line: budget.Line{Budget: name, Resource: "cpu", Before: q("6"), After: q("12"), Refused: q("20"), Limit: q("24")}}
}

func TestMarkdown(t *testing.T) {
	r := overlays()
	r.Budgets, r.Notes, r.Skipped = []Budget{halfBudget("a|b")}, []string{"a note"}, sample().Skipped
	want := strings.ReplaceAll(`## ❌ Usher: denied

3 objects: 0 admitted, 3 denied, 0 undecided; 1 waiver; 1 skipped path; 3 targets; 2 policies ran

### Denied (1)

- **'Pod web/a'** 'base/a.yaml:7:3' in 'dev, test, prod as live/a'<br>'is wrong (policy p, rule r)'

### Waived (1)

- **'Pod live/a'** 'base/a.yaml:1:1' in 'prod'<br>'policy q, rule s, by PolicyException legacy'

### Budgets (1)

| Budget | Resource | Use | Before | After | Limit | Refused |
|---|---|---|--:|--:|--:|--:|
| 'a\|b' in 'prod' | 'cpu' | '██████▓▓▓▓▓▓░░░░░░░░░░░░' | 6 | 12 | 24 | 20 |

### Notes (1)

- 'a note'

<details><summary>Skipped (1)</summary>

- 'values.yaml' 'no objects'

</details>
`, "'", "`")
	if diff := cmp.Diff(want, written(t, "markdown", r, Options{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestUsersTextStaysInItsCodeSpan(t *testing.T) {
	for text, want := range map[string]string{
		"@team #1 :x: <img src=x> [a](b)": "`@team #1 :x: <img src=x> [a](b)`",
		"a\n\n## Usher: admitted":         "`a  ## Usher: admitted`",
		"run `helm`":                      "`` run `helm` ``",
		"` `` ````":                       "``` ` `` ```` ```",
		"":                                "`  `",
	} {
		if got := code(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	for line := range strings.Lines(written(t, "markdown", hostileReport(), Options{})) {
		for i, part := range strings.Split(line, "`") {
			if i%2 == 0 && (strings.Contains(part, "forged") || strings.Contains(part, "link")) {
				t.Errorf("users' text is outside a code span in %q", line)
			}
		}
	}
}

func TestMarkdownFitsAComment(t *testing.T) {
	r := overlays()
	for i := range 300 {
		long := fmt.Sprint(i, strings.Repeat("é|`", i*3))
		r.Results = append(r.Results, Result{
			Location: at(long, 1), Kind: "Pod", Name: long, Target: long, Undecided: []string{long}, Warnings: []string{long},
			Violations: []Violation{violation(review.Deny, long, at(long, 2)), violation(review.Audit, long, at(long, 2))},
		})
		r.Budgets, r.Notes, r.Skipped = append(r.Budgets, halfBudget(long)), append(r.Notes, long), append(r.Skipped, manifest.Skip{File: long})
	}
	got := written(t, "markdown", r, Options{})
	if len(got) > markdownLimit || len(got) < markdownLimit*9/10 || !utf8.ValidString(got) {
		t.Errorf("got %d bytes, want valid text of nearly %d", len(got), markdownLimit)
	}
	if !strings.Contains(got, "by PolicyException legacy") || !strings.Contains(got, "### Denied (301)") || strings.Count(got, "more did not fit") != 7 {
		t.Errorf("want the waiver, the total, and what each other section leaves out:\n%s", got)
	}
}
