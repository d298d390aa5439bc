package apiserver

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// nameRule is a check and how to tell someone to meet it. The libraries' own messages run to a
// paragraph and end in a regular expression.
type nameRule struct {
	check  func(string) []string
	advice string
}

var (
	subdomain   = nameRule{content.IsDNS1123Subdomain, "use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end"}
	dnsLabel    = nameRule{content.IsDNS1123Label, "use at most 63 lower-case letters, digits and '-', with a letter or digit at each end"}
	pathSegment = nameRule{content.IsPathSegmentName, "use no '/' or '%', and more than '.' or '..'"}
	labelValue  = nameRule{content.IsLabelValue, "use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"}
	labelKey    = nameRule{content.IsLabelKey, "use an optional prefix such as example.com/ and then at most 63 letters, digits, '-', '_' and '.'"}
)

func (r nameRule) validate(path *field.Path, what, value string) field.ErrorList {
	if len(r.check(value)) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, value, fmt.Sprintf("%s is not a valid %s; %s", show(value), what, r.advice))}
}

func (k Kind) nameRule() nameRule {
	if k.goType == nil {
		return subdomain
	}
	switch k.GVK.Kind {
	case "Namespace", "Service", "StatefulSet":
		return dnsLabel
	case "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "PodDisruptionBudget", "Event", "APIService",
		"CertificateSigningRequest", "ClusterTrustBundle", "IPAddress", "CSIDriver", "LeaseCandidate", "StorageVersion":
		return pathSegment
	}
	return subdomain
}

// validateMetadata accepts a missing namespace, which the request supplies.
func validateMetadata(kind Kind, object metav1.Object, isNew bool) (errs field.ErrorList) {
	// A review is answered and never stored.
	if kind.goType != nil && strings.HasSuffix(kind.GVK.Kind, "Review") {
		return nil
	}
	path := field.NewPath("metadata")
	if isNew {
		errs = validateName(kind.nameRule(), object, path)
	}
	if namespace := object.GetNamespace(); namespace != "" {
		errs = append(errs, dnsLabel.validate(path.Child("namespace"), "namespace", namespace)...)
	}
	errs = append(errs, validateLabels(path.Child("labels"), object.GetLabels())...)
	errs = append(errs, validateAnnotations(path.Child("annotations"), object.GetAnnotations())...)
	errs = append(errs, apivalidation.ValidateOwnerReferences(object.GetOwnerReferences(), path.Child("ownerReferences"))...)
	for i, finalizer := range object.GetFinalizers() {
		errs = append(errs, labelKey.validate(path.Child("finalizers").Index(i), "finalizer", finalizer)...)
	}
	return errs
}

func validateName(rule nameRule, object metav1.Object, path *field.Path) field.ErrorList {
	name, prefix := object.GetName(), object.GetGenerateName()
	if name == "" {
		return field.ErrorList{field.Required(path.Child("name"), "set name or generateName")}
	}
	errs := rule.validate(path.Child("name"), "name", name)
	if len(errs) > 0 && prefix != "" && strings.HasSuffix(name, fixedSuffix) {
		return field.ErrorList{field.Invalid(path.Child("generateName"), prefix, fmt.Sprintf("%s cannot start a name; %s", show(prefix), rule.advice))}
	}
	return errs
}

func validateLabels(path *field.Path, labels map[string]string) (errs field.ErrorList) {
	for key, value := range labels {
		errs = append(errs, labelKey.validate(path.Key(key), "label key", key)...)
		errs = append(errs, labelValue.validate(path.Key(key), "label value", value)...)
	}
	return errs
}

func validateAnnotations(path *field.Path, annotations map[string]string) (errs field.ErrorList) {
	for key := range annotations {
		if len(labelKey.check(strings.ToLower(key))) > 0 {
			errs = append(errs, badKey(path, key, "is not a valid annotation key; "+labelKey.advice))
		}
	}
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		errs = append(errs, field.TooLong(path, "", apivalidation.TotalAnnotationSizeLimitB))
	}
	return errs
}

// badKey is an error about a key, whatever its value holds.
func badKey(path *field.Path, key, detail string) *field.Error {
	return field.Invalid(path.Key(key), key, show(key)+" "+detail).WithOrigin(keyOrigin)
}

const keyOrigin = "key"
