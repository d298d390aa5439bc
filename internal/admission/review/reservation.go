package review

import (
	"cmp"
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// ClassAnnotations name the class of the request that a pod consumes, in both spellings.
var ClassAnnotations = []string{provreqv1.ProvisioningClassPodAnnotationKey, "cluster-autoscaler.kubernetes.io/provisioning-class-name"}

const asAnyOther = "; it is scheduled as any other pod"

var gatesField = fieldpath.MustParse("spec.schedulingGates")

// gate holds a new pod back from the scheduler if a placeholder is to make way for it.
func (v *review) gate(ctx context.Context, object map[string]any) (map[string]any, error) {
	name := consumed(object)
	if name == "" || v.in.Operation != admissionv1.Create || v.exempt || v.NoReservations {
		return object, nil
	}
	pod, err := decode[corev1.Pod](object)
	if err != nil {
		return nil, err
	}
	// Another class's pods are its provisioner's business, and the API server does not even send them.
	class := cmp.Or(pod.Annotations[ClassAnnotations[0]], pod.Annotations[ClassAnnotations[1]], v1alpha1.ReserveClass)
	if class != v1alpha1.ReserveClass || pod.Spec.NodeName != "" ||
		slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateReservation}) {
		return object, nil
	}
	if reserved, err := v.hasPlaceholder(ctx, name, &pod.Spec); !reserved {
		return object, err
	}
	gates, _ := gatesField.Get(object).([]any)
	return gatesField.Set(object, append(slices.Clip(gates), map[string]any{"name": v1alpha1.GateReservation}))
}

// onlyUngates reports whether an update does nothing but take Usher's gate off a pod. No policy may
// refuse that, or the pod would stay gated for ever.
func onlyUngates(r *policy.Request) bool {
	gates, _ := gatesField.Get(r.OldObject).([]any)
	if len(gates) != 1 || !r.Is(kinds.Pods) || nameField.Get(gates[0]) != v1alpha1.GateReservation {
		return false
	}
	ungated := *r
	ungated.OldObject = withValue(r.OldObject, gatesField, nil)
	return onlyBookkeeping(&ungated)
}

// hasPlaceholder warns when a pod will not get the capacity that its author expects.
func (v *review) hasPlaceholder(ctx context.Context, name string, spec *corev1.PodSpec) (bool, error) {
	request, err := v.consumedRequest(ctx, name)
	switch {
	case err != nil:
		return false, err
	case request == nil:
		v.verdict.warn("the pod names ProvisioningRequest %.63q, which does not exist%s", name, asAnyOther)
		return false, nil
	case request.Spec.ProvisioningClassName != v1alpha1.ReserveClass:
		return false, nil
	case reserve.IsOver(request):
		v.verdict.warn("the pod names ProvisioningRequest %.63q, which holds no capacity any more%s", name, asAnyOther)
		return false, nil
	}

	sets, missing, err := pod.SetsOf(ctx, v.templates, request)
	if err != nil || len(missing) > 0 {
		return err == nil, err // The controller still has the placeholders to go by.
	}
	for i := range sets {
		sets[i].Count = 1
	}
	each, err := pod.DemandOf(ctx, v.View, v.in.Namespace, append(sets, pod.Set{Count: 1, Template: &corev1.PodTemplateSpec{Spec: *spec}}))
	if err != nil {
		return false, err
	}
	asked := each.PodSets[len(sets)].Resources
	if !slices.ContainsFunc(each.PodSets[:len(sets)], func(set pod.Set) bool { return pod.Covers(set.Resources, asked) }) {
		v.verdict.warn("the pod asks for more than any template of ProvisioningRequest %.63q%s", name, asAnyOther)
		return false, nil
	}
	return true, nil
}

// warnOfMisplacedAnnotation catches a known slip: a workload's own annotations never reach its pods.
func (v *review) warnOfMisplacedAnnotation() {
	kind := v.userWorkload()
	if kind == nil || consumed(v.in.Object) == "" {
		return
	}
	for _, t := range kind.Templates(v.in.Object) {
		if consumed(t.Content) == "" {
			v.verdict.warn("the consume annotation is on the %s, where it does nothing; move it to %s", kind.Kind, slices.Concat(t.Path, annotationsField))
		}
	}
}
