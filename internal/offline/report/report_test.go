package report

import (
	"strings"
	"testing"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

func at(file string, line int) yamldoc.Location {
	return yamldoc.Location{File: file, Line: line, Column: min(line, 3)}
}

func violation(action review.Action, message string, location yamldoc.Location) Violation {
	return Violation{Violation: review.Violation{Policy: "p", Rule: "r", Action: action, Message: message}, Location: location}
}

// sample has one of each outcome.
func sample() *Report {
	return &Report{
		Results: []Result{
			{Location: at("a.yaml", 1), Kind: "Pod", Namespace: "web", Name: "a", Violations: []Violation{violation(review.Deny, "is wrong", at("my patch.yaml", 7))}},
			{Location: at("-", 4), Kind: "Pod", Namespace: "web", Name: "b", Violations: []Violation{violation(review.Warn, "is odd", at("-", 5))}},
			{Location: at("gone.yaml", 0), Undecided: []string{"does not exist"}},
		},
		Skipped: []manifest.Skip{{File: "values.yaml", Reason: "no objects"}},
		Notes:   []string{"a note"},
	}
}

// hostile means something in each of the formats.
const hostile = "x\n::error::forged\r##[error]forged \x1b[2J\x00 100%0A </failure>]]>& [link](https://example.com) [link\\](https://example.com)"

// hostileReport has that text wherever users' text can be.
func hostileReport() *Report {
	v := violation(review.Deny, hostile, at(hostile, 2))
	v.Rule, v.Source = hostile, hostile
	return &Report{
		Results: []Result{{
			Location: at(hostile, 1), Kind: hostile, Name: hostile, Target: hostile,
			Violations: []Violation{v}, Warnings: []string{hostile}, Waived: []Waiver{{hostile, hostile, hostile}},
		}},
		Skipped: []manifest.Skip{{File: hostile, Reason: hostile}},
		Errors:  []string{hostile},
	}
}

// overlays has one base in three targets. In prod, its Pod is in another namespace and has a waiver.
func overlays() *Report {
	r := &Report{Summary: Summary{Policies: 2}}
	for _, target := range []string{"dev", "test", "prod"} {
		r.Results = append(r.Results, Result{
			Location: at("base/a.yaml", 1), Kind: "Pod", Namespace: "web", Name: "a", Target: target,
			Violations: []Violation{violation(review.Deny, "is wrong", at("base/a.yaml", 7))},
		})
	}
	r.Results[2].Namespace, r.Results[2].Waived = "live", []Waiver{{Exception: "legacy", Policy: "q", Rule: "s"}}
	return r
}

func written(t *testing.T, format string, r *Report, o Options) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, format, r, o); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestOutcome(t *testing.T) {
	denied := Result{Violations: []Violation{violation(review.Deny, "", at("", 0))}}
	warned := Result{Violations: []Violation{violation(review.Warn, "", at("", 0))}, Warnings: []string{"w"}}
	undecided := Result{Undecided: []string{"u"}}
	for name, c := range map[string]struct {
		report Report
		want   Outcome
	}{
		"warnings and notes":      {Report{Results: []Result{warned}, Notes: []string{"n"}}, Admitted},
		"one denied":              {Report{Results: []Result{denied, warned}}, Denied},
		"another undecided":       {Report{Results: []Result{undecided, denied}}, Undecided},
		"the same also undecided": {Report{Results: []Result{{Violations: denied.Violations, Undecided: undecided.Undecided}}}, Denied},
		"a run in doubt":          {Report{Results: []Result{denied}, Errors: []string{"e"}}, Undecided},
	} {
		if got := c.report.Outcome(); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
