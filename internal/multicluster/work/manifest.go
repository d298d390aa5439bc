// Package work holds the built-in rules for Works and MemberClusters, as pure functions.
//
// The Detail of each error is a whole message that says what to change, because callers show
// only the field and the Detail. None quotes the data of a Secret.
package work

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const maxNameLength = 253

var (
	specPath      = field.NewPath("spec")
	manifestsPath = specPath.Child("manifests")
	kindPattern   = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]{0,62}$`)
)

// Manifest is one of a Work's manifests, decoded.
type Manifest struct {
	// Unstructured is the manifest with its Defaults, and Sent the JSON of that.
	*unstructured.Unstructured
	Sent []byte
	// Ordinal is its index in spec.manifests.
	Ordinal int
	// Namespace is where the object goes if its kind is namespaced: its own, or else the Work's.
	Namespace string

	// written is nil if it has no defaults.
	written *unstructured.Unstructured
}

// Path is where the Work has the manifest.
func (m Manifest) Path() *field.Path { return manifestsPath.Index(m.Ordinal) }

// GroupKind is the manifest's group and kind.
func (m Manifest) GroupKind() schema.GroupKind { return m.GroupVersionKind().GroupKind() }

// IsSecret reports whether the manifest is a Secret.
func (m Manifest) IsSecret() bool { return m.GroupKind() == secretKind }

// Identifier names the manifest's object, taking its kind to be namespaced.
func (m Manifest) Identifier() v1alpha1.ManifestIdentifier {
	kind := m.GroupVersionKind()
	return v1alpha1.ManifestIdentifier{Ordinal: int32(m.Ordinal), MemberObject: v1alpha1.MemberObject{
		Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespace: m.Namespace, Name: m.GetName(),
	}}
}

// Key names the manifest in a Work's records.
func (m Manifest) Key() string { return Key(m.Identifier().MemberObject) }

// Key names an object in a Work's records. It is stored, and the first kinds that had a record go without their group.
func Key(o v1alpha1.MemberObject) string {
	kind := schema.GroupKind{Group: o.Group, Kind: o.Kind}
	if kind == RequestKind || kind.Group == v1alpha1.GroupName {
		return o.Kind + "/" + o.Namespace + "/" + o.Name
	}
	return o.Kind + "." + o.Group + "/" + o.Namespace + "/" + o.Name
}

// Find returns the manifest with a Key, or nil.
func Find(manifests []Manifest, key string) *Manifest {
	for i := range manifests {
		if strings.HasSuffix(key, manifests[i].GetName()) && manifests[i].Key() == key {
			return &manifests[i]
		}
	}
	return nil
}

// Decode returns the manifests that name an object, in order and with their defaults, and the errors of the others.
func Decode(w *v1alpha1.Work) (manifests []Manifest, errs field.ErrorList) {
	defaults := DefaultsOf(w)
	for i, raw := range w.Spec.Manifests {
		m := Manifest{Unstructured: &unstructured.Unstructured{}, Sent: raw.Raw, Ordinal: i}
		if err := json.Unmarshal(raw.Raw, &m.Object); err != nil || m.Object == nil {
			errs = append(errs, invalid(m.Path(), "is not an object; write a manifest with apiVersion, kind and metadata.name")...)
			continue
		}
		found := checkType(m)
		if !isList(m) {
			found = append(found, checkName(m)...)
		}
		errs = append(errs, found...)
		if len(found) > 0 {
			continue
		}
		m.Namespace = cmp.Or(m.GetNamespace(), w.Namespace)
		if err := m.takeDefaults(defaults); err != nil {
			errs = append(errs, invalid(m.Path(), "its defaults do not fit it; remove the annotation %s", v1alpha1.AnnotationManifestDefaults)...)
			continue
		}
		manifests = append(manifests, m)
	}
	return manifests, errs
}

func isList(m Manifest) bool {
	return m.GetKind() == "List" || strings.HasSuffix(m.GetKind(), "List") && m.IsList()
}

// checkType is strict because the group and version become part of a URL.
func checkType(m Manifest) (errs field.ErrorList) {
	gv, err := schema.ParseGroupVersion(m.GetAPIVersion())
	switch path := m.Path().Child("apiVersion"); {
	case m.GetAPIVersion() == "":
		errs = required(path, "a manifest needs an apiVersion; set one such as v1 or apps/v1")
	case err != nil || gv.String() != m.GetAPIVersion() || len(validation.IsDNS1035Label(gv.Version)) > 0 ||
		gv.Group != "" && len(validation.IsDNS1123Subdomain(gv.Group)) > 0:
		errs = invalid(path, "%.100q is not an apiVersion; write it as v1 or apps/v1", m.GetAPIVersion())
	}
	switch path, kind := m.Path().Child("kind"), m.GetKind(); {
	case kind == "":
		return append(errs, required(path, "a manifest needs a kind; set one such as ConfigMap")...)
	case !kindPattern.MatchString(kind):
		return append(errs, invalid(path, "%.100q is not a kind; write it as ConfigMap is written", kind)...)
	case isList(m):
		return append(errs, invalid(path, "a %s cannot be a manifest; put each of its items in spec.manifests", kind)...)
	}
	return errs
}

func checkName(m Manifest) (errs field.ErrorList) {
	metadata := m.Path().Child("metadata")
	switch name := m.GetName(); {
	case m.GetGenerateName() != "":
		errs = invalid(metadata.Child("generateName"), "a Work finds its objects by name; remove generateName and set metadata.name")
	case name == "":
		errs = required(metadata.Child("name"), "a manifest needs a name; set metadata.name to a string")
	case len(name) > maxNameLength || len(content.IsPathSegmentName(name)) > 0:
		errs = invalid(metadata.Child("name"), "%.100q is not a name; use at most %d characters, without '/' or '%%'", name, maxNameLength)
	}
	value, _, _ := unstructured.NestedFieldNoCopy(m.Object, "metadata", "namespace")
	if namespace, ok := value.(string); value != nil && !ok || namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		errs = append(errs, invalid(metadata.Child("namespace"),
			"%.100q is not a namespace; use a string of lower-case letters, digits and '-', or leave it out", fmt.Sprint(value))...)
	}
	return errs
}

func invalid(path *field.Path, format string, args ...any) field.ErrorList {
	return field.ErrorList{field.Invalid(path, field.OmitValueType{}, fmt.Sprintf(format, args...))}
}

func required(path *field.Path, message string) field.ErrorList {
	return field.ErrorList{field.Required(path, message)}
}
