package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
)

type (
	junitSuites struct {
		XMLName xml.Name `xml:"testsuites"`
		junitCounts
		Suite junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name string `xml:"name,attr"`
		junitCounts
		Skipped int         `xml:"skipped,attr"`
		Cases   []junitCase `xml:"testcase"`
		Output  string      `xml:"system-out"`
	}
	junitCounts struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}
	junitCase struct {
		Name    string        `xml:"name,attr"`
		Class   string        `xml:"classname,attr"`
		File    string        `xml:"file,attr,omitempty"`
		Failure *junitMessage `xml:"failure"`
		Error   *junitMessage `xml:"error"`
		Skipped *junitMessage `xml:"skipped"`
		Output  string        `xml:"system-out,omitempty"`
	}
	junitMessage struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
)

// writeJUnit makes each object a test: a denial is a failure, and an undecided one an error. CI servers
// follow a test by its name and class, so neither has a line number.
func writeJUnit(w io.Writer, r *Report, _ Options) error {
	suite := junitSuite{Name: "usher", Skipped: len(r.Skipped)}
	for i := range r.Results {
		result := &r.Results[i]
		test := junitCase{Name: cmp.Or(result.subject(), "read"), Class: cmp.Or(result.File, "cluster"), File: result.File}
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
			test.Failure, suite.Failures = &junitMessage{"denied", text}, suite.Failures+1
		case Undecided:
			test.Error, suite.Errors = &junitMessage{"undecided", text}, suite.Errors+1
		case Admitted:
			test.Output = text
		}
		suite.Cases = append(suite.Cases, test)
	}
	if len(r.Errors) > 0 {
		suite.Errors++
		suite.Cases = append(suite.Cases, junitCase{Name: "run", Class: "usher", Error: &junitMessage{"undecided", strings.Join(r.Errors, "\n")}})
	}
	for _, skip := range r.Skipped {
		suite.Cases = append(suite.Cases, junitCase{Name: "read", Class: skip.File, File: skip.File, Skipped: &junitMessage{Message: skip.Reason}})
	}
	numberRepeats(suite.Cases)
	notes := slices.Clone(r.Notes)
	for _, f := range r.Change.findings() {
		notes = append(notes, Position(f.Location)+": "+levelLabels[f.level].text+": "+f.text())
	}
	suite.Tests, suite.Output = len(suite.Cases), strings.Join(append(notes, r.summary()), "\n")

	document, err := xml.MarshalIndent(junitSuites{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(document)+"\n")
	}
	return err
}

// numberRepeats tells apart the tests of one name and class, of which GitLab would keep only one.
func numberRepeats(tests []junitCase) {
	counts := map[[2]string]int{}
	for i, test := range tests {
		key := [2]string{test.Class, test.Name}
		if counts[key]++; counts[key] > 1 {
			tests[i].Name += fmt.Sprintf(" (%d)", counts[key])
		}
	}
}
