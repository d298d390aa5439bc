package review

import (
	"cmp"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Action is what a violation does to the request.
type Action = admissionregistrationv1.ValidationAction

// The actions.
const (
	Deny  = admissionregistrationv1.Deny
	Warn  = admissionregistrationv1.Warn
	Audit = admissionregistrationv1.Audit
)

// Violation is one broken rule. Policy and Budget are both empty for a built-in rule.
type Violation struct {
	Policy    string
	Budget    string
	Rule      string
	Action    Action
	Message   string
	FieldPath string
	// Reason is the HTTP status that the rule asks for, if any.
	Reason metav1.StatusReason
	// Failed means that the rule could not be evaluated, and counts as broken for that.
	Failed bool
	// Audited means that the violation goes in the audit event, whatever else it does.
	Audited bool
}

// Detail is the message and where it comes from.
func (v Violation) Detail() string {
	switch {
	case v.Budget != "":
		return fmt.Sprintf("%s (budget %s)", v.Message, v.Budget)
	case v.Policy != "":
		return fmt.Sprintf("%s (%s)", v.Message, source(v.Policy, v.Rule))
	}
	return v.Message
}

// String is the violation's line in a verdict.
func (v Violation) String() string {
	if v.FieldPath == "" {
		return v.Detail()
	}
	return v.FieldPath + ": " + v.Detail()
}

func source(policyName, rule string) string {
	if rule == "" {
		return "policy " + policyName
	}
	return "policy " + policyName + ", rule " + rule
}

// Failure is a policy, or one rule of it, that could not be evaluated.
type Failure struct {
	Policy *policy.Policy
	Rule   string
	Err    error
}

// Waiver is an exception that a request needed. Rule is empty where it needed all of the policy waived.
type Waiver struct {
	Exception, Policy, Rule string
}

// Verdict is the answer to a request.
type Verdict struct {
	// Violations come from built-in rules, then policies by name, then budgets.
	Violations []Violation
	// Warnings are Usher's own. A policy's are violations with the action Warn.
	Warnings []string
	// Undecided says why rules could not be judged.
	Undecided []string
	// Failures are for status and metrics. What they do to the request is already in the
	// fields above.
	Failures []Failure
	// Unjudged names the policies behind Undecided.
	Unjudged []string
	// Matched has the policies whose validations matched.
	Matched []*policy.Policy
	Waivers []Waiver
	// Annotations are for the audit event. A key has each of its values once.
	Annotations map[string][]string
}

// Allowed reports whether everything was judged and nothing denies.
func (v *Verdict) Allowed() bool { return len(v.Undecided) == 0 && !v.Denied() }

// Denied reports whether a violation denies the request.
func (v *Verdict) Denied() bool {
	return slices.ContainsFunc(v.Violations, func(v Violation) bool { return v.Action == Deny })
}

// Merge adds what other found.
func (v *Verdict) Merge(other Verdict) {
	v.Violations, v.Waivers = appendAllNew(v.Violations, other.Violations), appendAllNew(v.Waivers, other.Waivers)
	v.Warnings, v.Undecided = appendAllNew(v.Warnings, other.Warnings), appendAllNew(v.Undecided, other.Undecided)
	v.Failures, v.Unjudged = append(v.Failures, other.Failures...), append(v.Unjudged, other.Unjudged...)
	for key, values := range other.Annotations {
		v.annotate(key, values...)
	}
}

// Refuse adds the errors of a schema or a built-in rule, whose Detail is a whole message.
func (v *Verdict) Refuse(errs field.ErrorList) {
	violations := make([]Violation, len(errs))
	for i, err := range errs {
		violations[i] = Violation{Action: Deny, FieldPath: err.Field, Message: err.Detail}
	}
	v.Violations = appendAllNew(v.Violations, violations)
}

// Deny adds the violation of a built-in rule.
func (v *Verdict) Deny(at fieldpath.Path, format string, args ...any) {
	v.Violate(Violation{Action: Deny, FieldPath: at.String(), Message: fmt.Sprintf(format, args...)})
}

// AddObjections adds those of budgets. One that names no field is about the one at.
func (v *Verdict) AddObjections(objections []budget.Objection, at fieldpath.Path) {
	for _, o := range objections {
		violation := Violation{Budget: o.Budget.Name, Action: Warn, FieldPath: cmp.Or(o.Field, at.String()), Message: o.Message, Reason: o.Reason}
		if o.Refuses() {
			violation.Action = Deny
		}
		v.Violate(violation)
	}
}

// Violate adds a violation, once.
func (v *Verdict) Violate(violation Violation) { v.Violations = appendNew(v.Violations, violation) }

// Warn adds a warning of Usher's own, once.
func (v *Verdict) Warn(format string, args ...any) {
	v.Warnings = appendNew(v.Warnings, fmt.Sprintf(format, args...))
}

func (v *Verdict) leaveUndecided(format string, args ...any) {
	v.Undecided = appendNew(v.Undecided, fmt.Sprintf(format, args...))
}

func (v *Verdict) annotate(key string, values ...string) {
	if v.Annotations == nil {
		v.Annotations = map[string][]string{}
	}
	for _, value := range values {
		v.Annotations[key] = appendNew(v.Annotations[key], value)
	}
}

// Sort puts the violations in their stable order. Those of one policy or budget keep theirs.
func (v *Verdict) Sort() {
	slices.SortStableFunc(v.Violations, func(a, b Violation) int {
		return cmp.Or(cmp.Compare(a.Budget, b.Budget), cmp.Compare(a.Policy, b.Policy))
	})
}

func appendNew[T comparable](list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

// appendAllNew is appendNew for each of values, in linear time.
func appendAllNew[T comparable](list, values []T) []T {
	if len(values) == 0 {
		return list
	}
	seen := sets.New(list...)
	for _, value := range values {
		if !seen.Has(value) {
			seen.Insert(value)
			list = append(list, value)
		}
	}
	return list
}
