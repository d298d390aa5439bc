package check

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/redact"
)

var (
	secretKind       = schema.GroupKind{Kind: "Secret"}
	secretFields     = []string{"data", "stringData"}
	annotationsField = fieldpath.MustParse("metadata.annotations")
	manifestsField   = fieldpath.MustParse("spec.manifests")
	errEncrypted     = view.Unknown("it reads a value that SOPS encrypted; decrypt it into usher check -")
	// encodedCiphertext starts an encrypted value in a field of bytes, such as a Secret's data.
	encodedCiphertext = base64.StdEncoding.EncodeToString([]byte("ENC[AES256_GCM,"))
)

// secretValues are the values of the Secrets that policies have seen, and so could have quoted.
// They stay in base64, which Kubernetes' CEL cannot decode. Masking the plain text as well would
// garble any message that has the same word, and so give the value away.
type secretValues struct {
	mu     sync.Mutex
	values map[string]bool
}

func (s *secretValues) learn(kind schema.GroupKind, object map[string]any) {
	if kind == workKind.GroupKind() {
		manifests, _ := manifestsField.Get(object).([]any)
		for _, manifest := range manifests {
			carried, _ := manifest.(map[string]any)
			s.learn((&unstructured.Unstructured{Object: carried}).GroupVersionKind().GroupKind(), carried)
		}
	}
	if kind != secretKind {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for _, name := range secretFields {
		entries, _ := object[name].(map[string]any)
		for _, entry := range entries {
			text, _ := entry.(string)
			// A Secret in a Work still has its stringData, which a policy gets in base64.
			if name == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			}
			s.values[text] = true
		}
	}
	if record, ok := annotationsField.Child(corev1.LastAppliedConfigAnnotation).Get(object).(string); ok {
		s.values[strings.TrimSpace(record)] = true
	}
}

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

// keepObject puts an object, if there is one, in its result, with its Secrets masked.
func keepObject(result *report.Result, object map[string]any) {
	if object == nil {
		return
	}
	var err error
	if result.Object, err = json.Marshal(withoutSecrets(object)); err != nil {
		result.Undecided = append(result.Undecided, "the mutated object cannot be written: "+err.Error())
	}
}

func maskValues(secret map[string]any) {
	if annotations, ok := annotationsField.Get(secret).(map[string]any); ok {
		delete(annotations, corev1.LastAppliedConfigAnnotation)
	}
	for _, name := range secretFields {
		if entries, ok := secret[name].(map[string]any); ok {
			for key := range entries {
				entries[key] = redact.Hidden
			}
		}
	}
}

// withoutSecrets returns a copy in which each Secret is masked, also one that another object embeds.
func withoutSecrets(object map[string]any) any {
	return mapJSON(object, func(value any) any {
		if copied, ok := value.(map[string]any); ok && copied["kind"] == secretKind.Kind {
			maskValues(copied)
		}
		return value
	})
}

// withoutCiphertext puts an error in place of each encrypted value, so that a rule which reads
// one is undecided, and the others are judged.
func withoutCiphertext(object map[string]any) map[string]any {
	return mapJSON(object, func(value any) any {
		if text, _ := value.(string); strings.HasPrefix(text, "ENC[") || strings.HasPrefix(text, encodedCiphertext) {
			return errEncrypted
		}
		return value
	}).(map[string]any)
}

// mapJSON copies decoded JSON, and passes each value of the copy through edit, innermost first.
func mapJSON(value any, edit func(any) any) any {
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, field := range value {
			object[key] = mapJSON(field, edit)
		}
		return edit(object)
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = mapJSON(element, edit)
		}
		return edit(list)
	}
	return edit(value)
}
