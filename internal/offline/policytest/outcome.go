package policytest

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/offline/report/junit"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Outcome is the result of running test files.
type Outcome struct {
	Passed   int
	Failures []Failure
	// Errors are about files that could not be used.
	Errors []string
	// Untested are the rules, as policy/rule, that no test breaks.
	Untested []string

	// cases has the tests and the unusable files, in the order of the run.
	cases []junit.Case
}

// Failure is a test whose result was not the expected one.
type Failure struct {
	File, Name string
	// Diff has lines that start with "- " for what was expected, "+ " for what came instead,
	// or two spaces for what explains it.
	Diff []string
}

func (o *Outcome) add(file, name string, diff []string) {
	test := junit.Case{Name: name, Class: file, File: file}
	if len(diff) > 0 {
		o.Failures = append(o.Failures, Failure{file, name, diff})
		test.Failure = &junit.Message{Summary: "not as expected (-expected +got)", Text: strings.Join(diff, "\n")}
	} else {
		o.Passed++
	}
	o.cases = append(o.cases, test)
}

// Write prints the outcome for people.
func (o *Outcome) Write(w io.Writer, paint terminal.Painter) error {
	out := bufio.NewWriter(w)
	colors := map[byte]terminal.Color{'-': terminal.Green, '+': terminal.Red, ' ': terminal.Faint}
	for _, failure := range o.Failures {
		fmt.Fprintf(out, "%s %s\n", paint.In(terminal.Red, "FAIL"), terminal.Printable(failure.File+": "+failure.Name+" (-expected +got)"))
		for _, line := range failure.Diff {
			fmt.Fprintln(out, "    "+paint.In(colors[line[0]], terminal.Printable(line)))
		}
	}
	for _, message := range o.Errors {
		fmt.Fprintln(out, paint.In(terminal.Red, "ERROR"), terminal.Printable(message))
	}
	if len(o.Untested) > 0 {
		fmt.Fprintln(out, paint.In(terminal.Yellow, "Rules that no test breaks:"))
		for _, rule := range o.Untested {
			fmt.Fprintln(out, "    "+rule)
		}
	}
	fmt.Fprintln(out, o.summary())
	return out.Flush()
}

// WriteJUnit writes the outcome for a CI server. An untested rule is a skipped test, or with
// requireCoverage a failed one.
func (o *Outcome) WriteJUnit(w io.Writer, requireCoverage bool) error {
	cases := slices.Clone(o.cases)
	for _, rule := range o.Untested {
		test, message := junit.Case{Name: rule, Class: "coverage"}, &junit.Message{Summary: "no test breaks this rule"}
		if requireCoverage {
			test.Failure = message
		} else {
			test.Skipped = message
		}
		cases = append(cases, test)
	}
	return junit.Write(w, "usher test", cases, o.summary())
}

func (o *Outcome) summary() string {
	text := fmt.Sprintf("%s: %d passed, %d failed", terminal.Count(o.Passed+len(o.Failures), "test"), o.Passed, len(o.Failures))
	if len(o.Errors) > 0 {
		text += fmt.Sprintf("; %s could not be used", terminal.Count(len(o.Errors), "file"))
	}
	return text
}
