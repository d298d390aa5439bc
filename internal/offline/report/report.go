// Package report holds what a check or an audit found, and writes it for people and machines.
// The same report always gives the same bytes.
package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Report is the outcome of a run.
type Report struct {
	// Results has one entry for each object, or for each piece of input that could not be read.
	Results []Result
	Skipped []manifest.Skip
	Budgets []Budget
	Summary Summary
	// Errors affect the whole run, such as a policy that could not be read. They leave
	// every result undecided.
	Errors []string
	// Notes are about the run, and change no verdict.
	Notes []string
	// Change is set for a run against a base revision.
	Change *Change
	// Policies lists those that ran, if explanations were asked for.
	Policies []ListedPolicy
}

// Summary has the totals of a run that its results do not tell.
type Summary struct {
	// Policies counts the policies that were in force for at least one object.
	Policies int
}

// Budget is one limit of a budget in one scope.
type Budget struct {
	budget.Line
	// Target names the scope. It is empty for plain files.
	Target string
}

// Waiver is a PolicyException's waiver of a policy that would have refused, warned of or changed an object.
type Waiver struct {
	// Rule is empty where the whole policy was waived.
	Exception, Policy, Rule string
}

// Result is the verdict on one object.
type Result struct {
	yamldoc.Location
	APIVersion, Kind, Namespace, Name string
	Violations                        []Violation
	Warnings, Undecided               []string
	// Target is the overlay or chart that the object comes from. It is empty for a plain file.
	Target string
	Waived []Waiver
	// Annotations are for the audit event, as in a review.Verdict.
	Annotations map[string][]string
	// Object is the object after mutation, if it was asked for. It is in JSON, as maps take ten times the memory.
	Object []byte
	// Change is set in a run against a base revision. Old counts the findings that were left out, as the base has them too.
	Change ObjectChange
	Old    int
	// Explanation is set if it was asked for, and the object got as far as the policies.
	Explanation *Explanation
}

// Violation is a violation and its place in a file.
type Violation struct {
	review.Violation
	yamldoc.Location
	// Source is the text of the line, if it may be shown.
	Source string
}

// Outcome is what became of an object or a run. Its value is the exit status.
type Outcome int

// The outcomes.
const (
	Admitted Outcome = iota
	Denied
	Undecided
)

// OutcomeOf is Denied for a result that is also undecided: no other rule could lift the denial.
func (r *Report) OutcomeOf(result *Result) Outcome {
	switch {
	case slices.ContainsFunc(result.Violations, func(v Violation) bool { return v.Action == review.Deny }):
		return Denied
	case len(result.Undecided)+len(r.Errors) > 0:
		return Undecided
	}
	return Admitted
}

// Outcome is Undecided if anything is, then Denied if anything is.
func (r *Report) Outcome() Outcome {
	if len(r.Errors) > 0 {
		return Undecided
	}
	outcome := Admitted
	for i := range r.Results {
		outcome = max(outcome, r.OutcomeOf(&r.Results[i]))
	}
	return outcome
}

// Options adjust how a report is written.
type Options struct {
	// Color is for the text format.
	Color terminal.Painter
	// Version is Usher's.
	Version string
	// RepositoryPath, if set, names a file from the root of its repository, as GitHub needs it.
	RepositoryPath func(file string) string
}

func (o Options) repositoryPath(file string) string {
	if o.RepositoryPath == nil || file == stdinName {
		return file
	}
	return o.RepositoryPath(file)
}

const stdinName = "-"

var formats = map[string]func(io.Writer, *Report, Options) error{
	"text": writeText, "json": writeJSON, "sarif": writeSARIF, "junit": writeJUnit, "github": writeGitHub, "yaml": writeYAML,
	"markdown": writeMarkdown,
}

// FormatNames lists the formats.
func FormatNames() []string { return slices.Sorted(maps.Keys(formats)) }

// CheckFormat says why a name is no format.
func CheckFormat(name string) error {
	if formats[name] == nil {
		return fmt.Errorf("unknown output format %q; use one of %s", name, strings.Join(FormatNames(), ", "))
	}
	return nil
}

// Write writes a report in a format.
func Write(w io.Writer, format string, r *Report, o Options) error {
	if err := CheckFormat(format); err != nil {
		return err
	}
	return formats[format](w, r, o)
}

// subject names the object, or is empty if none could be read.
func (r *Result) subject() string {
	if r.Namespace != "" {
		return fmt.Sprintf("%s %s/%s", r.Kind, r.Namespace, r.Name)
	}
	return strings.TrimSpace(r.Kind + " " + r.Name)
}

// Position is a location as file:line:column, with as much of that as is known.
func Position(at yamldoc.Location) string {
	if at.Line == 0 {
		return at.File
	}
	return fmt.Sprintf("%s:%d:%d", at.File, at.Line, max(at.Column, 1))
}

// Adopt adds what was found in another judgement of the object.
func (r *Result) Adopt(other *Result) {
	for _, found := range other.Violations {
		r.Add(review.Verdict{Violations: []review.Violation{found.Violation}}, func(v *Violation) { *v = found })
	}
	verdict := review.Verdict{Warnings: other.Warnings, Undecided: other.Undecided}
	for _, waiver := range other.Waived {
		verdict.Waivers = append(verdict.Waivers, review.Waiver(waiver))
	}
	r.Add(verdict, nil)
	r.Explanation = cmp.Or(other.Explanation, r.Explanation)
}

// Add merges a verdict into the result, without repeats. locate, if set, gives each new violation its place.
func (r *Result) Add(verdict review.Verdict, locate func(*Violation)) {
	known := map[review.Violation]bool{}
	for _, v := range r.Violations {
		known[v.Violation] = true
	}
	for _, found := range verdict.Violations {
		if !known[found] {
			known[found] = true
			r.Violations = append(r.Violations, Violation{Violation: found})
			if locate != nil {
				locate(&r.Violations[len(r.Violations)-1])
			}
		}
	}
	for _, waiver := range verdict.Waivers {
		if !slices.Contains(r.Waived, Waiver(waiver)) {
			r.Waived = append(r.Waived, Waiver(waiver))
		}
	}
	merged := review.Verdict{Warnings: r.Warnings, Undecided: r.Undecided, Annotations: r.Annotations}
	merged.Merge(review.Verdict{Warnings: verdict.Warnings, Undecided: verdict.Undecided, Annotations: verdict.Annotations})
	r.Warnings, r.Undecided, r.Annotations = merged.Warnings, merged.Undecided, merged.Annotations
}
