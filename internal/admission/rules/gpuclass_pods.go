package rules

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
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

// isUnchangedBy reports whether a request is an update that leaves alone both the class and the pod spec.
func (m *classMember) isUnchangedBy(r *policy.Request) bool {
	return r.Unchanged(m.label) && r.Unchanged(m.template.Child("spec"))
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
	// The class may have changed since a request was charged for this pod spec, which a budget then holds fixed.
	if member == nil || member.isUnchangedBy(&r.With(object).Request) {
		return object, nil
	}
	class, _, err := findGPUClass(ctx, r, member.class)
	content, _ := member.template.Get(object).(map[string]any)
	template, malformed := decode[corev1.PodTemplateSpec](content)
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

// checkClassMember holds a pod or a PodTemplate to its class.
func checkClassMember(ctx context.Context, r *review.Review) (err error) {
	member := memberOf(r, r.Object)
	if member == nil || member.isUnchangedBy(&r.Request) {
		return nil
	}
	var p *pod.Pod
	if r.Is(kinds.Pods) {
		p, err = pod.Decode(ctx, r.Object, r.Gaps)
	} else {
		p, err = r.Pods.Pod(ctx, pod.SourceOfPodTemplate(r.Object))
	}
	if err != nil {
		return err
	}
	class, verdict, err := member.check(ctx, r, p)
	r.Merge(verdict)
	if err == nil && !verdict.Denied() && r.Is(kinds.Pods) && consumedName(r.Object) == "" && !r.IsRemote() {
		warnOfScarcity(r, class, []pod.Set{{Count: 1, Pod: p}})
	}
	return err
}

// check says how a pod contradicts its class.
func (m *classMember) check(ctx context.Context, r *review.Review, p *pod.Pod) (_ *v1alpha1.GPUClass, verdict review.Verdict, _ error) {
	class, names, err := findGPUClass(ctx, r, m.class)
	if err != nil {
		return nil, verdict, err
	} else if class == nil {
		verdict.Deny(m.label, "GPUClass %q does not exist%s", m.class, cmp.Or(suggest.Hint(m.class, names), "; kubectl get gpuclasses lists them"))
		return nil, verdict, nil
	}
	spec := m.template.Child("spec")
	for _, key := range slices.Sorted(maps.Keys(class.Spec.NodeSelector)) {
		want := class.Spec.NodeSelector[key]
		if got, set := p.Typed.Spec.NodeSelector[key]; !set && want != "" && r.IsRemote() {
			verdict.Deny(m.template, "Usher cannot add GPUClass %s to these pods; give them the node selector %s: %q", class.Name, key, want)
		} else if got != want {
			verdict.Deny(spec.Child("nodeSelector").Child(key), "is %q, but GPUClass %s is on the nodes with %q; leave it out", got, class.Name, want)
		}
	}
	if class.Spec.MaxCount == 0 {
		return class, verdict, nil
	}
	asked, err := devicesOf(ctx, r, p, class.Spec.ResourceName)
	if asked.CmpInt64(int64(class.Spec.MaxCount)) > 0 {
		verdict.Deny(spec.Child("containers"), "asks for %s %s; a pod of GPUClass %s may ask for %d", &asked, class.Spec.ResourceName, class.Name, class.Spec.MaxCount)
	}
	return class, verdict, err
}

// devicesOf is how many devices of a resource a pod asks for, by a claim or under either of their names.
func devicesOf(ctx context.Context, r *review.Review, p *pod.Pod, name corev1.ResourceName) (resource.Quantity, error) {
	if err := r.Pods.ReadClaims(ctx, p); err != nil {
		return resource.Quantity{}, err
	} else if gap := p.Claims.Gap; gap != nil && view.IsUnknown(gap) {
		return resource.Quantity{}, gap
	}
	if className, ok := device.ClassOf(name); ok {
		class := &resourcev1.DeviceClass{}
		if err := r.View.Get(ctx, client.ObjectKey{Name: className}, class); client.IgnoreNotFound(err) != nil {
			return resource.Quantity{}, err
		}
		name = corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, string(name)))
	}
	return pod.Set{Count: 1, Pod: p}.Resources()[name], nil
}
