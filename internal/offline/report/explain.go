package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Policy is one that ran. Its fields are those of the json format.
type Policy struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// ListedPolicy is a Policy in the list of all that ran.
type ListedPolicy struct {
	Policy
	// Screened and Screening say whether a cluster can pass objects without calling Usher. A native policy has neither.
	Screened  *bool  `json:"screened,omitempty"`
	Screening string `json:"screening,omitempty"`
}

// Explanation says which policies met an object. Its fields are those of the json format.
type Explanation struct {
	Operation string        `json:"operation"`
	Policies  []PolicyMatch `json:"policies"`
}

// PolicyMatch says whether one policy met an object. A native policy has one for each Binding.
type PolicyMatch struct {
	Policy
	Binding string `json:"binding,omitempty"`
	Met     bool   `json:"met"`
	// Cause and Detail say why it did not.
	Cause  string `json:"cause,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Templates are the fields whose pods it met, and Exceptions the names of those that waived it.
	Templates  []string `json:"templates,omitempty"`
	Exceptions []string `json:"exceptions,omitempty"`
}

// unknownCause is the Cause of a policy that may have met the object.
const unknownCause = "Unknown"

func (m *PolicyMatch) text() (verdict, text string, color terminal.Color) {
	text = m.Kind + " " + m.Name
	if m.Binding != "" {
		text += ", bound by " + m.Binding
	}
	switch {
	case m.Cause == unknownCause:
		return "unknown", text + ": " + m.Detail, terminal.Magenta
	case !m.Met:
		return "not met", text + ": " + m.Detail, terminal.Faint
	case len(m.Templates) > 0:
		text += ": through the pods of " + strings.Join(m.Templates, ", ")
	}
	if len(m.Exceptions) > 0 {
		return "waived", text + ", by PolicyException " + strings.Join(m.Exceptions, ", "), terminal.Yellow
	}
	return "met", text, terminal.Green
}

// writeExplanations has a paragraph for each object, and then a line for each policy.
func writeExplanations(w io.Writer, r *Report, paint terminal.Painter) {
	met := map[Policy]int{}
	for i := range r.Results {
		result := &r.Results[i]
		if result.Explanation == nil {
			continue
		}
		heading := fmt.Sprintf("%s of %s", result.Explanation.Operation, result.subject())
		if result.Target != "" {
			heading += " [in " + result.Target + "]"
		}
		fmt.Fprintf(w, "%s: %s\n", paint.In(terminal.Bold, terminal.Printable(Position(result.Location))), terminal.Printable(heading))
		counted := map[Policy]bool{}
		for _, match := range result.Explanation.Policies {
			verdict, text, color := match.text()
			fmt.Fprintf(w, "  %s  %s\n", paint.In(color, fmt.Sprintf("%-7s", verdict)), terminal.Printable(text))
			if match.Met && !counted[match.Policy] {
				counted[match.Policy] = true
				met[match.Policy]++
			}
		}
		fmt.Fprintln(w)
	}
	for _, p := range r.Policies {
		fmt.Fprintf(w, "%s: met %s\n", terminal.Printable(p.Kind+" "+p.Name), terminal.Count(met[p.Policy], "object"))
		if p.Screening != "" {
			fmt.Fprintf(w, "  %s\n", paint.In(terminal.Faint, terminal.Printable(p.Screening)))
		}
	}
	if len(r.Policies) > 0 {
		fmt.Fprintln(w)
	}
}
