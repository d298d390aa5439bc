package check

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/redact"
)

// hide takes every such value out of a report, once all objects have been judged.
func (s *secretValues) hide(r *report.Report) {
	replacer := redact.Replacer(slices.DeleteFunc(slices.Collect(maps.Keys(s.values)), func(value string) bool { return len(value) < redact.Shortest }))
	for i := range r.Results {
		result := &r.Results[i]
		for j := range result.Violations {
			if v := &result.Violations[j]; v.Policy != "" {
				v.Message = replacer.Replace(v.Message)
			}
		}
		hideExplanation(result.Explanation, replacer.Replace)
		hideAll(result.Warnings, replacer.Replace)
	}
}

// hideSubstituted takes out of a report the values that went from a Secret into other objects. Any finding can quote one.
func hideSubstituted(r *report.Report, values []string) {
	values = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return len(value) < redact.Shortest })
	if len(values) == 0 {
		return
	}
	for _, value := range values {
		quoted := strconv.Quote(value)
		values = append(values, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
	}
	hide := redact.Loosely(values)
	hideResults(r.Results, hide)
	hideAll(r.Errors, hide)
	hideAll(r.Notes, hide)
	for i := range r.Budgets {
		r.Budgets[i].Target = hide(r.Budgets[i].Target)
	}
	if r.Change != nil {
		hideResults(r.Change.Lifted, hide)
		for i, rule := range r.Change.Rules {
			r.Change.Rules[i].Namespace, r.Change.Rules[i].Name = hide(rule.Namespace), hide(rule.Name)
		}
	}
}

func hideResults(results []report.Result, hide func(string) string) {
	for i := range results {
		result := &results[i]
		result.Namespace, result.Name, result.Target = hide(result.Namespace), hide(result.Name), hide(result.Target)
		for j := range result.Violations {
			v := &result.Violations[j]
			v.Message, v.FieldPath, v.Source = hide(v.Message), hide(v.FieldPath), hide(v.Source)
		}
		hideAll(result.Warnings, hide)
		hideAll(result.Undecided, hide)
		hideExplanation(result.Explanation, hide)
		var object any
		if json.Unmarshal(result.Object, &object) == nil {
			result.Object, _ = json.Marshal(mapJSON(object, func(value any) any { // It was decoded from JSON.
				if text, ok := value.(string); ok {
					return hide(text)
				}
				return value
			}))
		}
	}
}

func hideExplanation(e *report.Explanation, hide func(string) string) {
	for i := 0; e != nil && i < len(e.Policies); i++ {
		e.Policies[i].Detail = hide(e.Policies[i].Detail)
	}
}

func hideAll(texts []string, hide func(string) string) {
	for i := range texts {
		texts[i] = hide(texts[i])
	}
}
