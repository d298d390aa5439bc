package rules

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=gpuclasses,verbs=get;list

// gpuClassPods puts the pods and templates that name a GPUClass on its nodes, and holds them to it.
var gpuClassPods = review.Kind{
	Resource:   kinds.PodTemplates,
	Mutating:   gpuClassMatches,
	Validating: gpuClassMatches,
	Reads:      []schema.GroupResource{kinds.GPUClasses},
	// Policies see what the class adds, and one of them may also choose the class.
	Default: func(ctx context.Context, r *review.Review, object map[string]any, next review.Step) (map[string]any, error) {
		object, err := applyGPUClass(ctx, r, object)
		if err == nil {
			object, err = next(ctx, object)
		}
		if err != nil {
			return nil, err
		}
		return applyGPUClass(ctx, r, object)
	},
	Validate: checkClassMember,
}

var gpuClassMatches = []review.Match{
	// A pod's node selector cannot change.
	{Resources: []schema.GroupResource{kinds.Pods}, Operations: creates, Objects: hasGPUClass},
	{Objects: hasGPUClass},
	{Conditions: []string{fmt.Sprintf("object.?template.metadata.labels[?%q].hasValue()", v1alpha1.LabelGPUClass)}},
}

var hasGPUClass = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
	{Key: v1alpha1.LabelGPUClass, Operator: metav1.LabelSelectorOpExists},
}}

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

// memberOf is nil for an object with no class.
func memberOf(r *review.Review, object map[string]any) *classMember {
	var template fieldpath.Path
	if r.Is(kinds.PodTemplates) {
		template = templateField
	}
	for _, label := range []fieldpath.Path{slices.Concat(template, gpuClassField), gpuClassField} {
		if class, ok := label.Get(object).(string); ok {
			return &classMember{class, label, template}
		}
	}
	return nil
}

// findGPUClass returns nil and the names of the classes if there is none of this name.
func findGPUClass(ctx context.Context, r *review.Review, name string) (_ *v1alpha1.GPUClass, names []string, _ error) {
	// A list can wait 100 ms for the API server's cache, so it is only for saying what is wrong.
	if class := (&v1alpha1.GPUClass{}); name != "" && r.View.Get(ctx, client.ObjectKey{Name: name}, class) == nil {
		return class, nil, nil
	}
	var list v1alpha1.GPUClassList
	if err := r.View.List(ctx, &list); err != nil {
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
func applyGPUClass(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
	member := memberOf(r, object)
	if member == nil {
		return object, nil
	}
	class, _, err := findGPUClass(ctx, r, member.class)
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
			object = spec.Child("nodeSelector").Child(key).With(object, value)
		}
	}
	for _, toleration := range class.Spec.Tolerations {
		toleration.Operator = cmp.Or(toleration.Operator, corev1.TolerationOpEqual)
		if hasToleration(&template.Spec, toleration) {
			continue
		}
		added, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration)
		if err != nil {
			return nil, err
		}
		list, _ := spec.Child("tolerations").Get(object).([]any)
		object = spec.Child("tolerations").With(object, append(slices.Clip(list), added))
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
func checkClassMember(ctx context.Context, r *review.Review) error {
	member := memberOf(r, r.Object)
	if member == nil || r.Unchanged(member.label) && r.Unchanged(member.template.Child("spec")) {
		return nil
	}
	class, names, err := findGPUClass(ctx, r, member.class)
	if err != nil {
		return err
	} else if class == nil {
		r.Deny(member.label, "GPUClass %q does not exist%s", member.class,
			cmp.Or(suggest.Hint(member.class, names), "; kubectl get gpuclasses lists them"))
		return nil
	}
	template, err := templateAt(member.template, r.Object)
	if err != nil {
		return err
	}

	spec := member.template.Child("spec")
	for _, key := range slices.Sorted(maps.Keys(class.Spec.NodeSelector)) {
		if got, want := template.Spec.NodeSelector[key], class.Spec.NodeSelector[key]; got != want {
			r.Deny(spec.Child("nodeSelector").Child(key), "is %q, but GPUClass %s is on the nodes with %q; leave it out", got, class.Name, want)
		}
	}
	one, err := pod.DemandOf(ctx, r.View, r.Namespace, []pod.Set{{Count: 1, Template: template}})
	if err != nil {
		return err
	}
	if asked := one.Resources[class.Spec.ResourceName]; class.Spec.MaxCount > 0 && asked.CmpInt64(int64(class.Spec.MaxCount)) > 0 {
		r.Deny(spec.Child("containers"), "asks for %s %s; a pod of GPUClass %s may ask for %d", &asked, class.Spec.ResourceName, class.Name, class.Spec.MaxCount)
	} else if r.Is(kinds.Pods) && consumedName(r.Object) == "" {
		warnOfScarcity(r, class, one.PodSets)
	}
	return nil
}

// gpuClassRequests warns when a new request asks for more devices than a class has free. It does not
// refuse, since an autoscaler may add nodes, and is silent when it cannot tell.
var gpuClassRequests = review.Kind{
	Resource: kinds.ProvisioningRequests,
	Reads:    []schema.GroupResource{kinds.PodTemplates, kinds.GPUClasses},
	Validate: onNewSpec(func(ctx context.Context, r *review.Review, request *provreqv1.ProvisioningRequest) error {
		sets, _, err := newPodSets(ctx, r, request)
		byClass := map[string][]pod.Set{}
		for _, set := range sets {
			var template corev1.PodTemplate
			if set.Template != nil && r.Templates.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: set.TemplateName}, &template) == nil {
				name := cmp.Or(template.Template.Labels[v1alpha1.LabelGPUClass], template.Labels[v1alpha1.LabelGPUClass])
				byClass[name] = append(byClass[name], set)
			}
		}
		delete(byClass, "")
		for _, name := range slices.Sorted(maps.Keys(byClass)) {
			if class, _, _ := findGPUClass(ctx, r, name); class != nil {
				total, _ := pod.DemandOf(ctx, r.View, r.Namespace, byClass[name])
				warnOfScarcity(r, class, total.PodSets)
			}
		}
		return err
	}),
}

func warnOfScarcity(r *review.Review, class *v1alpha1.GPUClass, sets []pod.Set) {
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
		r.Warn("asks for %s %s, but GPUClass %s has %d of %d free", &asked, name, class.Name, *status.Free, *status.Total)
	} else if status.MaxFreePerNode != nil && largest > *status.MaxFreePerNode {
		r.Warn("asks for %d %s in one pod, but no node of GPUClass %s has more than %d free", largest, name, class.Name, *status.MaxFreePerNode)
	}
}
