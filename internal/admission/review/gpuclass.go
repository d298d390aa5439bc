package review

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

var (
	gpuClassField = labelsField.Child(v1alpha1.LabelGPUClass)
	templateField = fieldpath.MustParse("template")
)

// classMember is a pod or a template that names a GPUClass.
type classMember struct {
	class string
	// label is where it does so, and template where its metadata and spec are.
	label, template fieldpath.Path
}

// memberOf is nil for an object with no class. A pod's node selector cannot change, so only a
// new pod has one.
func (v *review) memberOf(object map[string]any) *classMember {
	var template fieldpath.Path
	switch {
	case v.NoGPUClasses || v.exempt || v.bookkeeping:
		return nil
	case v.in.Is(kinds.PodTemplates):
		template = templateField
	case !v.in.Is(kinds.Pods) || v.in.Operation != admissionv1.Create:
		return nil
	}
	for _, label := range []fieldpath.Path{slices.Concat(template, gpuClassField), gpuClassField} {
		if class, ok := label.Get(object).(string); ok {
			return &classMember{class, label, template}
		}
	}
	return nil
}

// gpuClass returns nil and the names of the classes if there is none of this name.
func (v *review) gpuClass(ctx context.Context, name string) (_ *v1alpha1.GPUClass, names []string, _ error) {
	// A list can wait 100 ms for the API server's cache, so it is only for saying what is wrong.
	if class := (&v1alpha1.GPUClass{}); name != "" && v.View.Get(ctx, client.ObjectKey{Name: name}, class) == nil {
		return class, nil, nil
	}
	var list v1alpha1.GPUClassList
	if err := v.View.List(ctx, &list); err != nil {
		return nil, nil, fmt.Errorf("listing GPUClasses: %w", err)
	}
	for i := range list.Items {
		if list.Items[i].Name == name {
			return &list.Items[i], nil, nil
		}
		names = append(names, list.Items[i].Name)
	}
	return nil, names, nil
}

// applyGPUClass adds the class's node selector and tolerations. Validation reports a class that
// is missing, or a selector that contradicts it.
func (v *review) applyGPUClass(ctx context.Context, object map[string]any) (map[string]any, error) {
	member := v.memberOf(object)
	if member == nil {
		return object, nil
	}
	class, _, err := v.gpuClass(ctx, member.class)
	template, malformed := templateAt(member.template, object)
	if class == nil || malformed != nil {
		if view.IsUnknown(err) {
			err = nil
		}
		return object, err
	}
	spec := member.template.Child("spec")
	for key, value := range class.Spec.NodeSelector {
		if _, set := template.Spec.NodeSelector[key]; !set {
			object = withValue(object, spec.Child("nodeSelector").Child(key), value)
		}
	}
	for _, toleration := range class.Spec.Tolerations {
		if toleration.Operator = cmp.Or(toleration.Operator, corev1.TolerationOpEqual); hasToleration(&template.Spec, toleration) {
			continue
		}
		added, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration)
		if err != nil {
			return nil, err
		}
		list, _ := spec.Child("tolerations").Get(object).([]any)
		object = withValue(object, spec.Child("tolerations"), append(slices.Clip(list), added))
	}
	return object, nil
}

func hasToleration(spec *corev1.PodSpec, wanted corev1.Toleration) bool {
	return slices.ContainsFunc(spec.Tolerations, func(own corev1.Toleration) bool {
		own.Operator = cmp.Or(own.Operator, corev1.TolerationOpEqual)
		return own.MatchToleration(&wanted)
	})
}

func templateAt(path fieldpath.Path, object map[string]any) (*corev1.PodTemplateSpec, error) {
	content, _ := path.Get(object).(map[string]any)
	return pod.DecodeTemplate(content)
}

// checkClassMember holds a pod or a template to its class.
func (v *review) checkClassMember(ctx context.Context) error {
	member := v.memberOf(v.in.Object)
	if member == nil || v.unchanged(member.label) && v.unchanged(member.template.Child("spec")) {
		return nil
	}
	refuse := func(at fieldpath.Path, format string, args ...any) {
		v.verdict.violate(Violation{Action: Deny, FieldPath: at.String(), Message: fmt.Sprintf(format, args...)})
	}
	class, names, err := v.gpuClass(ctx, member.class)
	if err != nil {
		return err
	} else if class == nil {
		refuse(member.label, "GPUClass %q does not exist%s", member.class,
			cmp.Or(suggest.Hint(member.class, names), "; kubectl get gpuclasses lists them"))
		return nil
	}
	template, err := templateAt(member.template, v.in.Object)
	if err != nil {
		return err
	}

	spec := member.template.Child("spec")
	for _, key := range slices.Sorted(maps.Keys(class.Spec.NodeSelector)) {
		if got, want := template.Spec.NodeSelector[key], class.Spec.NodeSelector[key]; got != want {
			refuse(spec.Child("nodeSelector").Child(key), "is %q, but GPUClass %s is on the nodes with %q; leave it out", got, class.Name, want)
		}
	}
	one, err := pod.DemandOf(ctx, v.View, v.in.Namespace, []pod.Set{{Count: 1, Template: template}})
	if err != nil {
		return err
	}
	if asked := one.Resources[class.Spec.ResourceName]; class.Spec.MaxCount > 0 && asked.CmpInt64(int64(class.Spec.MaxCount)) > 0 {
		refuse(spec.Child("containers"), "asks for %s %s; a pod of GPUClass %s may ask for %d", &asked, class.Spec.ResourceName, class.Name, class.Spec.MaxCount)
	} else if v.in.Is(kinds.Pods) && consumed(v.in.Object) == "" {
		v.warnOfScarcity(class, one.PodSets)
	}
	return nil
}

// warnOfScarceGPUs is only a hint, since an autoscaler may add nodes. It is silent when it cannot tell.
func (v *review) warnOfScarceGPUs(ctx context.Context, sets []pod.Set) {
	byClass := map[string][]pod.Set{}
	for _, set := range sets {
		if name := v.templates.classOf(v.in.Namespace, set.TemplateName); name != "" && !v.NoGPUClasses {
			byClass[name] = append(byClass[name], set)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byClass)) {
		if class, _, _ := v.gpuClass(ctx, name); class != nil {
			total, _ := pod.DemandOf(ctx, v.View, v.in.Namespace, byClass[name])
			v.warnOfScarcity(class, total.PodSets)
		}
	}
}

func (v *review) warnOfScarcity(class *v1alpha1.GPUClass, sets []pod.Set) {
	status, name := class.Status, class.Spec.ResourceName
	if status.Free == nil || status.Total == nil {
		return
	}
	var total corev1.ResourceList
	var largest int64
	for _, set := range sets {
		total, largest = pod.AddResources(total, set.Resources), max(largest, new(set.Resources[name]).Value()/max(set.Count, 1))
	}
	if asked := total[name]; asked.CmpInt64(*status.Free) > 0 {
		v.verdict.warn("asks for %s %s, but GPUClass %s has %d of %d free", &asked, name, class.Name, *status.Free, *status.Total)
	} else if status.MaxFreePerNode != nil && largest > *status.MaxFreePerNode {
		v.verdict.warn("asks for %d %s in one pod, but no node of GPUClass %s has more than %d free", largest, name, class.Name, *status.MaxFreePerNode)
	}
}

func (v *review) checkGPUClass(ctx context.Context) error {
	class, err := decode[v1alpha1.GPUClass](v.in.Object)
	if err != nil {
		return err
	}
	if enforce(v, class, validateGPUClass); class.Spec.License == nil {
		return nil
	}
	return v.requireSecret(ctx, field.NewPath("spec", "license", "secretName"), v.Namespace, class.Spec.License.SecretName)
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
