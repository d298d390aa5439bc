package work

import (
	"cmp"
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/jsondiff"
)

// Defaults has, by Key, a JSON patch with what the hub's GPU classes and policies added to a manifest
// when it was admitted. It is the value of v1alpha1.AnnotationManifestDefaults.
//
// They are not written into spec.manifests. That list is replaced whole by each apply, so the same file
// would look like a change, take newer defaults, and never match in a GitOps tool.
type Defaults map[string]json.RawMessage

// DefaultsOf returns a Work's defaults. Only the webhook and a restore write them.
func DefaultsOf(w *v1alpha1.Work) (defaults Defaults) {
	_ = json.Unmarshal([]byte(w.Annotations[v1alpha1.AnnotationManifestDefaults]), &defaults)
	return defaults
}

// Set records how a manifest differs from the object that is to be sent for it.
func (d Defaults) Set(m Manifest, sent map[string]any) {
	if operations := jsondiff.Patch(m.AsWritten(), sent); len(operations) > 0 {
		d[m.Key()], _ = json.Marshal(operations) // All of it was decoded from JSON.
	}
}

// String is the annotation's value, and empty for a Work that needs none.
func (d Defaults) String() string {
	if len(d) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(d)
	return string(encoded)
}

// AsWritten is the manifest without its defaults.
func (m Manifest) AsWritten() map[string]any { return cmp.Or(m.written, m.Unstructured).Object }

// takeDefaults leaves the manifest naming the same object.
func (m *Manifest) takeDefaults(d Defaults) error {
	if len(d) == 0 || d[m.Key()] == nil {
		return nil
	}
	patch, err := jsonpatch.DecodePatch(d[m.Key()])
	if err != nil {
		return err
	}
	// Usher's patches copy nothing.
	if m.Sent, err = patch.ApplyWithOptions(m.Sent, &jsonpatch.ApplyOptions{AccumulatedCopySizeLimit: 1}); err != nil {
		return err
	}
	written, sent := m.Unstructured, &unstructured.Unstructured{}
	if err := sent.UnmarshalJSON(m.Sent); err != nil {
		return err
	}
	sent.SetGroupVersionKind(written.GroupVersionKind())
	sent.SetName(written.GetName())
	sent.SetNamespace(written.GetNamespace())
	m.Unstructured, m.written = sent, written
	return nil
}
