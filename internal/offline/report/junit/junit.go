// Package junit writes the XML in which CI servers read the results of tests.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
)

// Case is one test. CI servers follow it by its name and class. It has passed unless it has a Message.
type Case struct {
	Name    string   `xml:"name,attr"`
	Class   string   `xml:"classname,attr"`
	File    string   `xml:"file,attr,omitempty"`
	Failure *Message `xml:"failure"`
	Error   *Message `xml:"error"`
	Skipped *Message `xml:"skipped"`
	Output  string   `xml:"system-out,omitempty"`
}

// Message says why a test did not pass.
type Message struct {
	Summary string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

type (
	suites struct {
		XMLName xml.Name `xml:"testsuites"`
		counts
		Suite suite `xml:"testsuite"`
	}
	suite struct {
		Name string `xml:"name,attr"`
		counts
		Skipped int    `xml:"skipped,attr"`
		Cases   []Case `xml:"testcase"`
		Output  string `xml:"system-out"`
	}
	counts struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}
)

// Write writes one suite. It numbers the tests of one name and class, of which GitLab would keep only one.
func Write(w io.Writer, name string, cases []Case, output string) error {
	s := suite{Name: name, counts: counts{Tests: len(cases)}, Output: output}
	seen := map[[2]string]int{}
	for _, test := range cases {
		key := [2]string{test.Class, test.Name}
		if seen[key]++; seen[key] > 1 {
			test.Name += fmt.Sprintf(" (%d)", seen[key])
		}
		switch {
		case test.Failure != nil:
			s.Failures++
		case test.Error != nil:
			s.Errors++
		case test.Skipped != nil:
			s.Skipped++
		}
		s.Cases = append(s.Cases, test)
	}
	document, err := xml.MarshalIndent(suites{counts: s.counts, Suite: s}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(document)+"\n")
	}
	return err
}
