package work

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/text/redact"
)

// serverFields are in a manifest that was copied from a cluster, and mean nothing on another.
var serverFields = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink",
}

// Desired returns what to apply for a valid manifest of w. A cluster-scoped kind has no namespace.
func (m Manifest) Desired(w *v1alpha1.Work, namespace string) *unstructured.Unstructured {
	object := m.DeepCopy()
	for _, name := range serverFields {
		unstructured.RemoveNestedField(object.Object, "metadata", name)
	}
	object.SetNamespace(namespace)
	labels, _ := stringMap(m, "metadata", "labels")
	labels[v1alpha1.LabelWorkUID] = string(w.UID)
	object.SetLabels(labels)
	annotations, _ := stringMap(m, "metadata", "annotations")
	annotations[v1alpha1.AnnotationWork] = w.Namespace + "/" + w.Name
	if m.GroupKind() == TemplateKind {
		annotations[templateAnnotation] = m.templateDigest()
	}
	object.SetAnnotations(annotations)
	if m.IsSecret() {
		// Owning stringData, which is never stored, would neither show drift nor remove a key.
		delete(object.Object, "stringData")
		delete(object.Object, "data")
		data := map[string]any{}
		for key, value := range m.secretData() {
			data[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
		if len(data) > 0 {
			object.Object["data"] = data
		}
	}
	return object
}

// secretData returns a Secret's values as the API server would store them.
func (m Manifest) secretData() map[string]string {
	values := map[string]string{}
	data, _ := stringMap(m, "data")
	for key, encoded := range data {
		// Validate has refused what is not base64.
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		values[key] = string(decoded)
	}
	plain, _ := stringMap(m, "stringData")
	maps.Copy(values, plain)
	return values
}

// Mask hides the values of a Work's Secrets in what comes back from a member. The zero Mask
// hides nothing.
type Mask struct{ replacer *strings.Replacer }

// NewMask knows each value in the forms in which a server is likely to quote it.
func NewMask(manifests []Manifest) Mask {
	forms := sets.New[string]()
	for _, m := range manifests {
		if !m.IsSecret() {
			continue
		}
		for _, value := range m.secretData() {
			forms.Insert(quotedForms(value)...)
		}
	}
	if len(forms) == 0 {
		return Mask{}
	}
	return Mask{redact.Replacer(forms.UnsortedList())}
}

func quotedForms(value string) []string {
	if value == "" {
		return nil
	}
	forms := []string{base64.StdEncoding.EncodeToString([]byte(value))}
	trimmed, quoted := strings.TrimSpace(value), strconv.Quote(value)
	// A short value is hidden only where it stands in quotes.
	if len(trimmed) < redact.Shortest {
		return append(forms, quoted, "'"+value+"'")
	}
	asJSON, _ := json.Marshal(value) // A string always encodes.
	return append(forms, trimmed, quoted[1:len(quoted)-1], string(asJSON[1:len(asJSON)-1]), fmt.Sprintf("%d", []byte(value)))
}

// Text returns text with the values hidden.
func (m Mask) Text(text string) string {
	if m.replacer == nil {
		return text
	}
	return m.replacer.Replace(text)
}

// Fields returns an object with the values hidden in each string, and leaves the original alone.
// Keys stay, since readers find fields by them.
func (m Mask) Fields(object map[string]any) map[string]any {
	if m.replacer == nil {
		return object
	}
	masked := make(map[string]any, len(object))
	for key, value := range object {
		masked[key] = m.value(value)
	}
	return masked
}

func (m Mask) value(value any) any {
	switch value := value.(type) {
	case string:
		return m.Text(value)
	case map[string]any:
		return m.Fields(value)
	case []any:
		masked := make([]any, len(value))
		for i, element := range value {
			masked[i] = m.value(element)
		}
		return masked
	}
	return value
}
