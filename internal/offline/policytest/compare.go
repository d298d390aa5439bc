package policytest

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// builtIn stands in a test's rules for the schema and the built-in rules.
const builtIn = "built-in"

// compare returns the lines of a Failure's diff, or none if the result is as expected.
func (e *expectation) compare(submitted []byte, result *report.Result) (diff []string) {
	if got := verdictOf(result); got != e.Verdict {
		diff = append(diff, "- verdict: "+e.Verdict, "+ verdict: "+got)
	}
	diff = append(diff, e.compareRules(result.Violations)...)

	messages := slices.Concat(result.Undecided, result.Warnings)
	for _, v := range result.Violations {
		messages = append(messages, v.Violation.String())
	}
	for _, part := range e.Messages {
		if !slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(message, part) }) {
			diff = append(diff, "- message: "+part)
		}
	}
	object := comparedObject(submitted, result.Object)
	for _, path := range slices.Sorted(maps.Keys(e.Fields)) {
		want, _ := json.Marshal(e.Fields[path])
		if got, _ := json.Marshal(fieldpath.MustParse(path).Get(object)); string(got) != string(want) {
			diff = append(diff, "- "+path+": "+string(want), "+ "+path+": "+string(got))
		}
	}
	if len(diff) > 0 {
		for _, message := range messages {
			diff = append(diff, "  "+message)
		}
	}
	return diff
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
