package report

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/report/junit"
)

// writeJUnit makes each object a test: a denial is a failure, and an undecided one an error. CI servers
// follow a test by its name and class, so neither has a line number.
func writeJUnit(w io.Writer, r *Report, _ Options) error {
	var cases []junit.Case
	for i := range r.Results {
		cases = append(cases, r.junitCase(&r.Results[i]))
	}
	if len(r.Errors) > 0 {
		cases = append(cases, junit.Case{Name: "run", Class: "usher", Error: &junit.Message{Summary: "undecided", Text: strings.Join(r.Errors, "\n")}})
	}
	for _, skip := range r.Skipped {
		cases = append(cases, junit.Case{Name: "read", Class: skip.File, File: skip.File, Skipped: &junit.Message{Summary: skip.Reason}})
	}
	notes := slices.Clone(r.Notes)
	for _, f := range r.Change.findings() {
		notes = append(notes, Position(f.Location)+": "+levelLabels[f.level].text+": "+f.text())
	}
	return junit.Write(w, "usher", cases, strings.Join(append(notes, r.summary()), "\n"))
}

func (r *Report) junitCase(result *Result) junit.Case {
	test := junit.Case{Name: cmp.Or(result.subject(), "read"), Class: cmp.Or(result.File, "cluster"), File: result.File}
	if result.Target != "" {
		test.Name += " in " + result.Target
	}
	var lines []string
	for _, f := range result.findings() {
		lines = append(lines, strings.TrimPrefix(Position(f.Location)+": "+levelLabels[f.level].text+": "+f.message, ": "))
		if f.remark != "" {
			lines[len(lines)-1] += " [" + f.remark + "]"
		}
	}
	text := strings.Join(append(lines, r.Errors...), "\n")
	switch r.OutcomeOf(result) {
	case Denied:
		test.Failure = &junit.Message{Summary: "denied", Text: text}
	case Undecided:
		test.Error = &junit.Message{Summary: "undecided", Text: text}
	case Admitted:
		test.Output = text
	}
	return test
}
