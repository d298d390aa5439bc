package check

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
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
		for j := 0; result.Explanation != nil && j < len(result.Explanation.Policies); j++ {
			match := &result.Explanation.Policies[j]
			match.Detail = replacer.Replace(match.Detail)
		}
		hideAll(result.Warnings, replacer.Replace)
	}
}

// hideSubstituted takes out of a report the values that went from a Secret into other objects of the inputs. Any finding
// can quote one, and any object can be named by one.
func (r *run) hideSubstituted(shown *report.Report, inputs ...*manifest.Input) {
	var values []string
	for _, input := range inputs {
		for _, value := range input.Secrets {
			if quoted := strconv.Quote(value); len(value) >= redact.Shortest {
				values = append(values, value, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
			}
		}
	}
	if len(values) > 0 {
		hider{redact.Loosely(values), r.publicNames(inputs)}.report(shown)
	}
}

// publicNames returns names that no Secret went into: those of the authority's rules, and the kinds that stand as they
// were written. Programs go by them, and a Secret may hold any common word.
func (r *run) publicNames(inputs []*manifest.Input) sets.Set[string] {
	names := sets.New[string]()
	for key, source := range r.policies {
		_, name, _ := strings.Cut(key, " ")
		names.Insert(name)
		spec, _ := source.spec.(map[string]any)
		rules, _ := spec["validations"].([]any)
		for _, rule := range rules {
			fields, _ := rule.(map[string]any)
			name, _ := fields["name"].(string)
			names.Insert(name)
		}
	}
	for id := range r.context.items {
		names.Insert(id.kind.Kind)
		if isRule(id.kind) {
			names.Insert(id.Name)
		}
	}
	for _, input := range inputs {
		for _, entry := range input.Entries {
			if o := entry.Object; o != nil {
				for _, name := range []string{o.APIVersion, o.Kind} {
					if !names.Has(name) && bytes.Contains(o.Source.Document.Text, []byte(name)) {
						names.Insert(name)
					}
				}
			}
		}
	}
	return names
}

// hider takes secret values out of each part of a report.
type hider struct {
	hide   func(string) string
	public sets.Set[string]
}

func (h hider) texts(texts ...*string) {
	for _, text := range texts {
		*text = h.hide(*text)
	}
}

// names is texts for the names of rules and of kinds.
func (h hider) names(names ...*string) {
	for _, name := range names {
		if !h.public.Has(*name) {
			h.texts(name)
		}
	}
}

func (h hider) report(r *report.Report) {
	h.results(r.Results)
	hideAll(r.Errors, h.hide)
	hideAll(r.Notes, h.hide)
	r.Skipped = slices.Clone(r.Skipped) // It is the input's.
	for i := range r.Skipped {
		h.texts(&r.Skipped[i].File, &r.Skipped[i].Reason)
	}
	for i := range r.Budgets {
		b := &r.Budgets[i]
		h.names(&b.Budget)
		b.Target, b.Resource = h.hide(b.Target), corev1.ResourceName(h.hide(string(b.Resource)))
	}
	for i := range r.Policies {
		h.names(&r.Policies[i].Name)
		h.texts(&r.Policies[i].Screening)
	}
	if r.Change == nil {
		return
	}
	h.results(r.Change.Lifted)
	for i := range r.Change.Rules {
		rule := &r.Change.Rules[i]
		h.names(&rule.Kind)
		h.texts(&rule.Namespace, &rule.Name)
	}
}

func (h hider) results(results []report.Result) {
	for i := range results {
		result := &results[i]
		h.names(&result.APIVersion, &result.Kind)
		h.texts(&result.Namespace, &result.Name, &result.Target)
		for j := range result.Violations {
			v := &result.Violations[j]
			h.names(&v.Policy, &v.Rule, &v.Budget)
			h.texts(&v.Message, &v.FieldPath, &v.Source)
		}
		for j := range result.Waived {
			w := &result.Waived[j]
			h.names(&w.Exception, &w.Policy, &w.Rule)
		}
		hideAll(result.Warnings, h.hide)
		hideAll(result.Undecided, h.hide)
		if result.Explanation != nil {
			h.matches(result.Explanation.Policies)
		}
		var object any
		if json.Unmarshal(result.Object, &object) == nil {
			result.Object, _ = json.Marshal(mapJSON(object, h.value)) // It was decoded from JSON.
		}
	}
}

func (h hider) matches(matches []report.PolicyMatch) {
	for i := range matches {
		m := &matches[i]
		h.names(&m.Name, &m.Binding)
		h.texts(&m.Detail)
		hideAll(m.Templates, h.hide)
		for j := range m.Exceptions {
			h.names(&m.Exceptions[j])
		}
	}
}

// value hides a scalar of decoded JSON, or the keys of a mapping.
func (h hider) value(value any) any {
	switch value := value.(type) {
	case string, int64, float64:
		if text := fmt.Sprint(value); h.hide(text) != text {
			return h.hide(text)
		}
	case map[string]any:
		object := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) { // Two keys may become one.
			object[h.hide(key)] = value[key]
		}
		return object
	}
	return value
}

func hideAll(texts []string, hide func(string) string) {
	for i := range texts {
		texts[i] = hide(texts[i])
	}
}
