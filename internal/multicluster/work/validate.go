package work

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/multicluster/health"
)

// maxManifestBytes leaves room for the status within the 1.5 MiB that etcd stores.
const maxManifestBytes = 512 << 10

var secretKind = schema.GroupKind{Kind: "Secret"}

// Validate lists every built-in rule that w's spec breaks by itself, in a stable order, Decode's
// included. It also returns what Decode does.
func Validate(w *v1alpha1.Work) ([]Manifest, field.ErrorList) {
	manifests, errs := Decode(w)
	size := 0
	for _, raw := range w.Spec.Manifests {
		size += len(raw.Raw)
	}
	if size > maxManifestBytes {
		errs = append(errs, invalid(manifestsPath,
			"has %d bytes of JSON, and a Work may have %d; split it into several Works", size, maxManifestBytes)...)
	}
	if p := w.Spec.Placement; p != nil {
		if _, err := metav1.LabelSelectorAsSelector(&p.ClusterSelector); err != nil {
			errs = append(errs, invalid(selectorPath, "%v; correct the selector, or write {} for every member", err)...)
		}
	}
	first := map[v1alpha1.MemberObject]int{}
	for _, m := range manifests {
		id := m.Identifier().MemberObject
		id.Version = ""
		if ordinal, repeated := first[id]; repeated {
			errs = append(errs, invalid(m.Path(), "%s %q is also %s; remove one", id.Kind, id.Name, manifestsPath.Index(ordinal))...)
		} else {
			first[id] = m.Ordinal
		}
		errs = append(errs, validateContent(m)...)
	}
	for i := range w.Spec.Interpreters {
		errs = append(errs, validateInterpreter(w.Spec.Interpreters, i, manifests)...)
	}
	return manifests, errs
}

// validateContent checks the maps that Usher itself rewrites before it applies a manifest.
func validateContent(m Manifest) field.ErrorList {
	_, errs := stringMap(m, "metadata", "annotations")
	labels, found := stringMap(m, "metadata", "labels")
	errs = append(errs, found...)
	if _, set := labels[v1alpha1.LabelWorkUID]; set {
		errs = append(errs, invalid(keyPath(m.Path().Child("metadata", "labels"), v1alpha1.LabelWorkUID),
			"Usher sets this label, to mark what a Work owns; remove it")...)
	}
	if !m.IsSecret() {
		return errs
	}
	_, found = stringMap(m, "stringData")
	errs = append(errs, found...)
	data, found := stringMap(m, "data")
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if _, err := base64.StdEncoding.DecodeString(data[key]); err != nil {
			found = append(found, invalid(keyPath(m.Path().Child("data"), key), "is not base64; encode it, or move it to stringData")...)
		}
	}
	return append(errs, found...)
}

// keyPath is the path of a map's entry. Path.Key's notation is not Usher's, and would lead to no line.
func keyPath(path *field.Path, key string) *field.Path {
	return field.NewPath(fieldpath.MustParse(path.String()).Child(key).String())
}

// stringMap reads a map of strings that may be absent. A null value is the empty string.
func stringMap(m Manifest, fields ...string) (values map[string]string, errs field.ErrorList) {
	path := m.Path().Child(fields[0], fields[1:]...)
	value, _, _ := unstructured.NestedFieldNoCopy(m.Object, fields...)
	entries, ok := value.(map[string]any)
	if value != nil && !ok {
		return nil, invalid(path, "is not a map; write it as {key: value}")
	}
	values = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		values[key], ok = entries[key].(string)
		if !ok && entries[key] != nil {
			errs = append(errs, invalid(keyPath(path, key), "is not a string; put it in quotes")...)
		}
	}
	return values, errs
}

func validateInterpreter(all []v1alpha1.Interpreter, i int, manifests []Manifest) (errs field.ErrorList) {
	in, path := all[i], specPath.Child("interpreters").Index(i)
	kind := schema.GroupKind{Group: in.Group, Kind: in.Kind}
	exact := slices.ContainsFunc(manifests, func(m Manifest) bool { return m.GroupKind() == kind })
	near := slices.IndexFunc(manifests, func(m Manifest) bool { return strings.EqualFold(m.GetKind(), in.Kind) })
	switch {
	case kind == secretKind:
		errs = invalid(path.Child("kind"), "an interpreter could copy a Secret's data into the status; remove it")
	case slices.ContainsFunc(all[:i], func(o v1alpha1.Interpreter) bool { return o.Group == in.Group && o.Kind == in.Kind }):
		errs = invalid(path.Child("kind"), "%s has an interpreter already; merge the two", kind)
	case !exact && near >= 0:
		meant := manifests[near].GroupKind()
		errs = invalid(path, "matches no manifest; for %s, set group: %q and kind: %s", manifests[near].Path(), meant.Group, meant.Kind)
	}
	if in.Status == "" && in.Health == "" {
		errs = append(errs, required(path, "an interpreter needs an expression; set status, health or both")...)
	}
	if err := health.CheckStatusExpression(in.Status); err != nil {
		errs = append(errs, invalid(path.Child("status"), "%v", err)...)
	}
	if err := health.CheckHealthExpression(in.Health); err != nil {
		errs = append(errs, invalid(path.Child("health"), "%v", err)...)
	}
	return errs
}

// User is whom Usher impersonates on a member for the Works of a namespace.
func User(namespace string) string { return "usher:" + namespace }

// ValidateCluster lists every built-in rule that a MemberCluster's spec breaks. Package
// kubeconfig judges what its Secret holds.
func ValidateCluster(cluster *v1alpha1.MemberCluster) (errs field.ErrorList) {
	if name := cluster.Spec.KubeconfigSecretRef.Name; len(validation.IsDNS1123Subdomain(name)) > 0 {
		errs = invalid(specPath.Child("kubeconfigSecretRef", "name"),
			"%q is not the name of a Secret; use lower-case letters, digits, '-' and '.', with no namespace", name)
	}
	if _, err := metav1.LabelSelectorAsSelector(&cluster.Spec.NamespaceSelector); err != nil {
		errs = append(errs, invalid(specPath.Child("namespaceSelector"), "%v; correct the selector, or write {} for every namespace", err)...)
	}
	return errs
}
