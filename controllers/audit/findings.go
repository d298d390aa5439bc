package audit

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	openreports "github.com/openreports/reports-api/apis/openreports.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// The results that a report has.
const (
	failed  openreports.Result = "fail"
	errored openreports.Result = "error"
	warned  openreports.Result = "warn"
)

// resultOrder starts with what a full report leaves out last.
var resultOrder = []openreports.Result{failed, errored, warned}

// The properties of a result.
const (
	fieldProperty      = "field"
	controllerProperty = "controller"
)

// subject is a stored object.
type subject struct {
	kind          schema.GroupKind
	version, name string
	uid           types.UID
	// controller is the Kind/name of the object that made it, if any.
	controller string
}

// finding is one result of a report. It is comparable, and the same in every audit that finds it.
type finding struct {
	subject
	policy, rule, field, message string
	result                       openreports.Result
}

// findingsOf returns each violation of a stored object once.
func findingsOf(object *unstructured.Unstructured, verdict *review.Verdict) (findings []finding) {
	gvk := object.GroupVersionKind()
	// A policy on every kind would otherwise keep a report alive with a finding about that report.
	if gvk.Group == openreports.GroupName && isOwn(object) {
		return nil
	}
	s := subject{kind: gvk.GroupKind(), version: gvk.Version, name: object.GetName(), uid: object.GetUID()}
	if owner := metav1.GetControllerOf(object); owner != nil {
		s.controller = clip.To(maxText, owner.Kind+"/"+owner.Name)
	}
	seen := map[finding]bool{}
	for _, p := range verdict.Matched {
		for _, v := range verdict.Violations {
			if v.Policy != p.Name {
				continue
			}
			if f := newFinding(s, p, v); !seen[f] {
				seen[f], findings = true, append(findings, f)
			}
		}
	}
	return findings
}

func newFinding(s subject, p *policy.Policy, v review.Violation) finding {
	f := finding{subject: s, policy: v.Policy, rule: v.Rule, field: clip.To(maxText, v.FieldPath), message: v.Message, result: failed}
	if v.Failed {
		f.result = errored
	} else if v.Action == review.Warn {
		f.result = warned
	}
	if mayQuoteSecrets(s.kind, p) {
		f.message = plainMessage(p, v)
	}
	// Policy Reporter tells the results of one rule and object apart by their messages alone.
	if f.field != "" {
		f.message = f.field + ": " + f.message
	}
	f.message = clip.To(2*maxText, f.message)
	return f
}

var secretKinds = []schema.GroupKind{{Kind: "Secret"}, {Group: v1alpha1.GroupName, Kind: "Work"}}

// mayQuoteSecrets reports whether a policy's expressions get what a namespace's viewers may not read.
func mayQuoteSecrets(kind schema.GroupKind, p *policy.Policy) bool {
	return slices.Contains(secretKinds, kind) || p.Spec.ParamKind != nil || len(p.Spec.Lookups) > 0
}

// plainMessage has only what the policy's author wrote.
func plainMessage(p *policy.Policy, v review.Violation) string {
	if i := slices.Index(p.Rules(), v.Rule); i >= 0 && !v.Failed {
		return cmp.Or(p.Spec.Validations[i].Message, "breaks this rule; usher audit says why")
	}
	return "could not be evaluated; usher audit says why"
}

// compareFindings puts first what a reader needs most: failures before warnings, and a workload before its many pods.
func compareFindings(a, b *finding) int {
	return cmp.Or(
		cmp.Compare(slices.Index(resultOrder, a.result), slices.Index(resultOrder, b.result)),
		cmp.Compare(min(len(a.controller), 1), min(len(b.controller), 1)),
		cmp.Compare(a.kind.Kind, b.kind.Kind), cmp.Compare(a.kind.Group, b.kind.Group), cmp.Compare(a.name, b.name),
		cmp.Compare(a.policy, b.policy), cmp.Compare(a.rule, b.rule), cmp.Compare(a.message, b.message))
}

func (f *finding) asResult(namespace string, since metav1.Timestamp) openreports.ReportResult {
	result := openreports.ReportResult{
		Source: source, Policy: f.policy, Rule: f.rule, Result: f.result, Description: f.message, Timestamp: since, Scored: f.result != warned,
		Subjects: []corev1.ObjectReference{{
			APIVersion: f.kind.WithVersion(f.version).GroupVersion().String(), Kind: f.kind.Kind, Namespace: namespace, Name: f.name, UID: f.uid,
		}},
		Properties: map[string]string{fieldProperty: f.field, controllerProperty: f.controller},
	}
	maps.DeleteFunc(result.Properties, func(_, value string) bool { return value == "" })
	return result
}

// findingIn undoes asResult. It returns false for a result that Usher would not have written.
func findingIn(result *openreports.ReportResult) (finding, bool) {
	if len(result.Subjects) != 1 || !slices.Contains(resultOrder, result.Result) {
		return finding{}, false
	}
	object := &result.Subjects[0]
	gvk := object.GroupVersionKind()
	return finding{
		subject: subject{kind: gvk.GroupKind(), version: gvk.Version, name: object.Name, uid: object.UID, controller: result.Properties[controllerProperty]},
		policy:  result.Policy, rule: result.Rule, field: result.Properties[fieldProperty], message: result.Description, result: result.Result,
	}, true
}

// bytes is no less than what the finding adds to a report's JSON.
func (f *finding) bytes(namespace string) int {
	encoded, _ := json.Marshal(f.asResult(namespace, metav1.Timestamp{Seconds: 1 << 40})) // It has only strings and numbers.
	return len(encoded) + len(",")
}
