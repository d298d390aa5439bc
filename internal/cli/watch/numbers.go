package watch

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// NumberChange is a number or a quantity that changed.
type NumberChange struct {
	Field string `json:"field"`
	Change
}

// quantity matches a number that is stored as a string, such as 8, 500m or 1Ti.
var quantity = regexp.MustCompile(`^-?\d{1,30}(\.\d{1,9})?([numkMGTPE]|[KMGTPE]i|e\d{1,2})?$`)

var statusField, limitsField, hoursField = fieldpath.MustParse("status"), fieldpath.MustParse("spec.limits"), fieldpath.MustParse("spec.hours.limits")

var budgetKind = schema.GroupKind{Group: v1alpha1.GroupName, Kind: "Budget"}

// ledgerParts are where a Budget keeps the writes in flight, which change with every pod, and its hours, which change
// with every minute.
var ledgerParts = []string{"status.countedVersions", "status.hours", "status.reservations"}

// numbers maps a field to its value.
type numbers map[string]string

// numbersOf returns those of an object's status, and a Budget's limits. Any other part could be confidential.
func numbersOf(object *unstructured.Unstructured) numbers {
	n := numbers{}
	status, _ := object.Object["status"].(map[string]any)
	if object.GroupVersionKind().GroupKind() == budgetKind {
		status = maps.Clone(status)
		maps.DeleteFunc(status, func(name string, _ any) bool { return slices.Contains(ledgerParts, "status."+name) })
		limits, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "limits")
		n.collect(limitsField, limits)
		hours, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "hours", "limits")
		n.collect(hoursField, hours)
	}
	n.collect(statusField, status)
	return n
}

// collect leaves out lists, whose items have no lasting names, and generations, which count nothing.
func (n numbers) collect(field fieldpath.Path, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if !strings.HasSuffix(strings.ToLower(name), "generation") {
				n.collect(field.Child(name), child)
			}
		}
	case int64, float64:
		n[field.String()] = fmt.Sprint(value)
	case string:
		if quantity.MatchString(value) {
			n[field.String()] = value
		}
	}
}

func (n numbers) changesTo(after numbers) (changes []NumberChange) {
	fields := slices.AppendSeq(slices.Collect(maps.Keys(n)), maps.Keys(after))
	slices.Sort(fields)
	for _, field := range slices.Compact(fields) {
		if n[field] != after[field] {
			changes = append(changes, NumberChange{field, Change{n[field], after[field]}})
		}
	}
	return changes
}

// isLedgerWrite reports whether the event is a Budget's bookkeeping, and nothing else.
func (e *Event) isLedgerWrite() bool {
	return e.Type == apiwatch.Modified && schema.FromAPIVersionAndKind(e.APIVersion, e.Kind).GroupKind() == budgetKind &&
		!slices.ContainsFunc(e.Changed, func(part string) bool { return !slices.Contains(ledgerParts, part) })
}
