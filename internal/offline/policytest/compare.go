package policytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// builtIn stands in a test's rules for the schema and the built-in rules.
const builtIn = "built-in"

// compare returns how a result differs from the expected verdict, rules, messages and fields.
func (e *expectation) compare(submitted []byte, result *report.Result) (diff []string) {
	if got := verdictOf(result); got != e.Verdict {
		diff = append(diff, "- verdict: "+e.Verdict, "+ verdict: "+got)
	}
	diff = append(diff, e.compareRules(result.Violations)...)

	messages := messagesOf(result)
	for _, part := range e.Messages {
		if !slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(message, part) }) {
			diff = append(diff, "- message: "+part)
		}
	}
	var object map[string]any
	_ = utiljson.Unmarshal(result.Object, &object) // An object that did not decode has no JSON, and so no fields.
	object = withoutPodDefaults(submitted, object)
	for _, path := range slices.Sorted(maps.Keys(e.Fields)) {
		diff = append(diff, diffValues(path, e.Fields[path], fieldpath.MustParse(path).Get(object))...)
	}
	return diff
}

func messagesOf(result *report.Result) []string {
	messages := slices.Concat(result.Undecided, result.Warnings)
	for _, v := range result.Violations {
		messages = append(messages, v.Violation.String())
	}
	return messages
}

// explain returns the lines that end a Failure's diff.
func explain(result *report.Result) (lines []string) {
	for _, message := range messagesOf(result) {
		lines = append(lines, "  "+message)
	}
	if slices.ContainsFunc(result.Undecided, func(reason string) bool { return strings.Contains(reason, " --") }) {
		lines = append(lines, "  A test takes none of those flags; give it the fields context, user or authorizer.")
	}
	return lines
}

// compareAnnotations fails for a key that no policy has, whose absence would prove nothing.
func (e *expectation) compareAnnotations(annotations map[string][]string, policies *policy.Set) (diff []string, err error) {
	for _, key := range slices.Sorted(maps.Keys(e.AuditAnnotations)) {
		var declared, values []string
		for _, p := range policies.All() {
			for _, annotation := range p.Spec.AuditAnnotations {
				if key == annotation.Key || key == p.Name+"/"+annotation.Key {
					declared = append(declared, p.Name+"."+annotation.Key)
				}
			}
		}
		if len(declared) == 0 {
			return nil, fmt.Errorf("expect.auditAnnotations: no policy has the key %q; write it as key or policy/key", key)
		}
		slices.Sort(declared)
		for _, name := range slices.Compact(declared) {
			values = append(values, annotations[name]...)
		}
		var got *string
		if slices.Sort(values); len(values) > 0 {
			got = new(strings.Join(values, ", "))
		}
		diff = append(diff, diffValues("audit annotation "+key, e.AuditAnnotations[key], got)...)
	}
	return diff, nil
}

// diffValues returns two lines of a diff if the values differ in JSON.
func diffValues(name string, want, got any) []string {
	wantText, _ := json.Marshal(want) // Both were decoded from JSON.
	gotText, _ := json.Marshal(got)
	if bytes.Equal(wantText, gotText) {
		return nil
	}
	return []string{"- " + name + ": " + string(wantText), "+ " + name + ": " + string(gotText)}
}

func verdictOf(result *report.Result) string {
	does := func(action review.Action) bool {
		return slices.ContainsFunc(result.Violations, func(v report.Violation) bool { return v.Action == action })
	}
	switch {
	case does(review.Deny):
		return deny
	case len(result.Undecided) > 0:
		return undecided
	case does(review.Warn):
		return warn
	}
	return allow
}

func (e *expectation) compareRules(violations []report.Violation) (diff []string) {
	names := func(v report.Violation) []string {
		source := cmp.Or(v.Policy, v.Budget, builtIn)
		return []string{strings.TrimSuffix(source+"/"+v.Rule, "/"), v.Rule}
	}
	for _, rule := range e.Rules {
		if !slices.ContainsFunc(violations, func(v report.Violation) bool { return slices.Contains(names(v), rule) }) {
			diff = append(diff, "- rule: "+rule)
		}
	}
	for _, v := range violations {
		listed := slices.ContainsFunc(names(v), func(name string) bool { return slices.Contains(e.Rules, name) })
		// A mistake in a test's object, or an error in a rule, must not pass for the expected denial.
		switch {
		case !listed && (e.Rules != nil || v.Policy+v.Budget == ""):
			diff = append(diff, "+ rule: "+names(v)[0])
		case v.Failed && !slices.ContainsFunc(e.Messages, func(part string) bool { return strings.Contains(v.Message, part) }):
			diff = append(diff, "+ error: "+names(v)[0]+"; if that is expected, put its text in messages")
		}
	}
	return slices.Compact(diff)
}
