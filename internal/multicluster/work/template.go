package work

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A request is judged and charged together with its templates.
var (
	RequestKind  = schema.GroupKind{Group: "autoscaling.x-k8s.io", Kind: "ProvisioningRequest"}
	TemplateKind = schema.GroupKind{Kind: "PodTemplate"}
)

// templateAnnotation, on a member's PodTemplate, is a digest of the template as it was written.
// The member adds defaults, so the object itself cannot tell an edit of the Work from drift.
const templateAnnotation = "usher.dev/template-digest"

func (m Manifest) templateDigest() string {
	encoded, _ := json.Marshal(m.Object["template"]) // It was decoded from JSON.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// ReplacesTemplate reports whether m is a PodTemplate, and object was applied from another template.
func (m Manifest) ReplacesTemplate(object *unstructured.Unstructured) bool {
	if m.GroupKind() != TemplateKind || object == nil {
		return false
	}
	digest, marked := object.GetAnnotations()[templateAnnotation]
	return marked && digest != m.templateDigest()
}

// NamesTemplate reports whether one of a request's pod sets refers to a template.
func NamesTemplate(request *unstructured.Unstructured, template string) bool {
	podSets, _, _ := unstructured.NestedSlice(request.Object, "spec", "podSets")
	return slices.ContainsFunc(podSets, func(podSet any) bool {
		fields, _ := podSet.(map[string]any)
		name, _, _ := unstructured.NestedString(fields, "podTemplateRef", "name")
		return name == template
	})
}
