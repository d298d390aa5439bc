package check

import (
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/clip"
)

var errUnresolved = view.Unknown("it reads a variable whose value only the cluster has; add its ConfigMap or Secret, with sample values, with --policies")

func unresolvedReason(names []string) string {
	return "holds a variable whose value only the cluster has (" + clip.To(200, strings.Join(names, ", ")) + "); add its ConfigMap or Secret, with sample values, with --policies"
}

func noteProblem(result *report.Result, problem *yamldoc.Problem) {
	if problem.Denied {
		result.Violations = append(result.Violations, report.Violation{Violation: review.Violation{Action: review.Deny, Message: problem.Message}, Location: problem.Location})
	} else {
		result.Undecided = append(result.Undecided, problem.Message)
	}
}

// noteDeployment adds to an item's result what its deployer would say of it.
func (it *item) noteDeployment() {
	o := it.source
	for _, problem := range o.Problems {
		noteProblem(it.result, problem)
	}
	verdict := review.Verdict{Warnings: o.Warnings}
	if o.Target.RequiresNamespace && o.Namespace == "" && it.err == nil && it.kind.Known && it.kind.Namespaced {
		verdict.Deny(namespaceField, "is not set, and %s gives none; set it, or the namespace that is deployed to", o.Target.Name)
	}
	it.note(it.result, verdict)
}

// withoutUnresolved puts an error in place of each value that has one of the variables which a deployer had to leave.
// Unlike those of a plain file, they are known not to be a program's own, wherever they stand.
func withoutUnresolved(value any, names []string) any {
	return mapJSON(value, func(value any) any {
		switch value := value.(type) {
		case string:
			if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(value, "${"+name+"}") }) {
				return errUnresolved
			}
		case []any:
			// CEL's "in" would pass over an element that is an error.
			if slices.Contains(value, any(errUnresolved)) {
				return errUnresolved
			}
		}
		return value
	})
}
