package check

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/admission/view"
)

var (
	errVariable = view.Unknown("it reads a variable that has not been substituted; render the file first, as with envsubst")

	onlyVariable   = regexp.MustCompile(`^\$(\{[A-Za-z_][^}]*\}|[A-Z_][A-Z0-9_]*)$`)
	bracedVariable = regexp.MustCompile(`\$\{[A-Za-z_][^}]*\}`)
	bareVariable   = regexp.MustCompile(`\$[A-Z_]`)

	// Under scriptFields, and in the text of textFields, a variable is for the program that runs.
	scriptFields = []string{"command", "args"}
	textFields   = []string{"env", "data", "stringData", "annotations"}
)

func (it *item) mayHaveVariables() bool { return bytes.Contains(it.data, []byte("$")) }

// withoutVariables puts an error in place of each value that is yet to be substituted, so that a rule
// which reads one is undecided, and the others are judged.
func withoutVariables(object map[string]any) map[string]any {
	marked, _ := markVariables(object, false).(map[string]any)
	return marked
}

func markVariables(value any, isText bool) any {
	switch value := value.(type) {
	case string:
		if onlyVariable.MatchString(value) || !isText && !strings.Contains(value, "\n") && bracedVariable.MatchString(value) {
			return errVariable
		}
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			// CEL's "in" would pass over an element that is an error.
			if list[i] = markVariables(element, isText); list[i] == any(errVariable) {
				return errVariable
			}
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, field := range value {
			switch image, _ := field.(string); {
			case slices.Contains(scriptFields, key):
				object[key] = field
			case key == "image" && bareVariable.MatchString(image):
				object[key] = errVariable
			default:
				object[key] = markVariables(field, isText || slices.Contains(textFields, key))
			}
		}
		return object
	}
	return value
}

// concealVariables is withoutVariables for the objects of one review, each of which it copies once.
func concealVariables(unresolved []string) func(map[string]any) map[string]any {
	known := map[unsafe.Pointer]map[string]any{}
	return func(object map[string]any) map[string]any {
		key := reflect.ValueOf(object).UnsafePointer()
		if known[key] == nil {
			if len(unresolved) > 0 {
				object, _ = withoutUnresolved(object, unresolved).(map[string]any)
			}
			known[key] = withoutVariables(object)
		}
		return known[key]
	}
}

// checkTemplates finds the variables in the typed fields of a custom workload's pods, which its CRD, if it
// has one, seldom describes.
func (c *checker) checkTemplates(ctx context.Context, it *item, object map[string]any) {
	kind := c.workloadKindOf(it)
	if kind == nil || it.kind.IsBuiltIn() || !it.mayHaveVariables() {
		return
	}
	// The review reports why there are no templates, and every server has PodTemplates.
	templates, _ := kind.Templates(ctx, c.files, it.key.Namespace, object)
	podTemplate, _ := c.files.server.Kind(corev1.SchemeGroupVersion.WithKind("PodTemplate"))
	for _, t := range templates {
		data, _ := json.Marshal(map[string]any{"template": t.Content})
		_, findings := c.files.server.Decode(podTemplate, data, it.source.Encrypted)
		for _, reason := range findings.Undecided {
			if below, ok := strings.CutPrefix(reason, "template"); ok {
				it.leaveUndecided("%s%s", t.Path, below)
			}
		}
		if t.CountErr != nil && (bracedVariable.Match(it.data) || bareVariable.Match(it.data)) {
			it.leaveUndecided("%s: the number of its pods is not known: %v; substitute the variables first, as with envsubst", t.Path, t.CountErr)
		}
	}
}
