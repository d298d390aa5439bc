package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// gpuClasses validates the classes themselves, whose licence Secrets are in Usher's namespace.
func gpuClasses(namespace string) review.Kind {
	validate := func(ctx context.Context, r *review.Review, class *v1alpha1.GPUClass) error {
		enforce(r, class, validateGPUClass)
		if class.Spec.License == nil {
			return nil
		}
		return requireSecret(ctx, r, field.NewPath("spec", "license", "secretName"), namespace, class.Spec.License.SecretName)
	}
	return review.Kind{Resource: kinds.GPUClasses, Type: v1alpha1.GroupVersion.WithKind("GPUClass"), Validate: onNewSpec(validate)}
}

// validateGPUClass finds what would make every pod of a class invalid, or leave its licence uncopied.
func validateGPUClass(class *v1alpha1.GPUClass) field.ErrorList {
	spec := field.NewPath("spec")
	errs := metav1validation.ValidateLabels(class.Spec.NodeSelector, spec.Child("nodeSelector"))
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	for _, err := range errs {
		err.Detail = fmt.Sprintf("%q: %s", err.BadValue, err.Detail)
	}
	for i, toleration := range class.Spec.Tolerations {
		if problem := checkToleration(toleration); problem != "" {
			errs = append(errs, field.Invalid(spec.Child("tolerations").Index(i), nil, problem))
		}
	}
	if license := class.Spec.License; license != nil {
		if _, err := metav1.LabelSelectorAsSelector(&license.NamespaceSelector); err != nil {
			errs = append(errs, field.Invalid(spec.Child("license", "namespaceSelector"), nil, err.Error()))
		}
	}
	return errs
}

func checkToleration(t corev1.Toleration) string {
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	switch exists := t.Operator == corev1.TolerationOpExists; {
	case !exists && t.Operator != "" && t.Operator != corev1.TolerationOpEqual:
		return fmt.Sprintf("the operator is %q; use Exists or Equal", t.Operator)
	case exists && t.Value != "", !exists && t.Key == "":
		return "use the operator Exists with no value, or Equal with a key"
	case t.Key != "" && len(metav1validation.ValidateLabels(map[string]string{t.Key: t.Value}, nil)) > 0:
		return "the key and the value must be valid in a label"
	case !slices.Contains(effects, t.Effect):
		return fmt.Sprintf("the effect is %q; use NoSchedule, PreferNoSchedule or NoExecute", t.Effect)
	case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
		return "tolerationSeconds needs the effect NoExecute"
	}
	return ""
}
