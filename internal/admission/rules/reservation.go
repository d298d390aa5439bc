package rules

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// classAnnotations name the class of the request that a pod consumes, in both spellings.
var classAnnotations = []string{provreqv1.ProvisioningClassPodAnnotationKey, "cluster-autoscaler.kubernetes.io/provisioning-class-name"}

const asAnyOther = "; it is scheduled as any other pod"

var gatesField = fieldpath.MustParse("spec.schedulingGates")

var (
	creates = []admissionregistrationv1.OperationType{admissionregistrationv1.Create}
	// annotatedClass is CEL for the optional value of a pod's class annotation.
	annotatedClass = fmt.Sprintf("object.metadata.?annotations[?%q].or(object.metadata.?annotations[?%q])", classAnnotations[0], classAnnotations[1])
)

// reservationGate gates the pods that consume a request of the reserve class. A pod that is not gated
// finds its capacity taken by the placeholders. So one that says it has this class waits for Usher, and
// one that does not say is let through.
var reservationGate = review.Kind{
	Resource: kinds.Pods,
	Mutating: []review.Match{
		{Operations: creates, Conditions: []string{hasConsumeAnnotation, fmt.Sprintf("%s == optional.of(%q)", annotatedClass, v1alpha1.ReserveClass)}},
		{Operations: creates, Conditions: []string{hasConsumeAnnotation, "!" + annotatedClass + ".hasValue()"}, Optional: true},
	},
	Mutate: gatePod,
}

var reservationsOff = review.Kind{
	Resource:   kinds.ProvisioningRequests,
	Validating: []review.Match{{Operations: creates}},
	Validate: onNewSpec(func(_ context.Context, r *review.Review, request *provreqv1.ProvisioningRequest) error {
		if request.Spec.ProvisioningClassName == v1alpha1.ReserveClass {
			r.Warn("this installation has class %s switched off, so nothing will provision the request", v1alpha1.ReserveClass)
		}
		return nil
	}),
}

// gatePod holds a new pod back from the scheduler if a placeholder is to make way for it.
func gatePod(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
	name := consumedName(object)
	if name == "" {
		return object, nil
	}
	decoded, err := pod.Decode(ctx, object, r.Gaps)
	if err != nil {
		return nil, err
	}
	consumer := decoded.Typed
	// Another class's pods are its provisioner's business, and the API server does not even send them.
	class := cmp.Or(consumer.Annotations[classAnnotations[0]], consumer.Annotations[classAnnotations[1]], v1alpha1.ReserveClass)
	if class != v1alpha1.ReserveClass || consumer.Spec.NodeName != "" ||
		slices.Contains(consumer.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.GateReservation}) {
		return object, nil
	}
	if reserved, err := hasPlaceholder(ctx, r, name, &consumer.Spec); !reserved {
		return object, err
	}
	gates, _ := gatesField.Get(object).([]any)
	return gatesField.Set(object, append(slices.Clip(gates), map[string]any{"name": v1alpha1.GateReservation}))
}

// consumedRequest returns the request that a pod names, or nil if there is none.
func consumedRequest(ctx context.Context, r *review.Review, name string) (*provreqv1.ProvisioningRequest, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	request := &provreqv1.ProvisioningRequest{}
	err := r.View.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, request)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return request, nil
}

// hasPlaceholder warns when a pod will not get the capacity that its author expects.
func hasPlaceholder(ctx context.Context, r *review.Review, name string, spec *corev1.PodSpec) (bool, error) {
	request, err := consumedRequest(ctx, r, name)
	switch {
	case err != nil:
		return false, err
	case request == nil:
		r.Warn("the pod names ProvisioningRequest %.63q, which does not exist%s", name, asAnyOther)
		return false, nil
	case request.Spec.ProvisioningClassName != v1alpha1.ReserveClass:
		return false, nil
	case reserve.IsOver(request):
		r.Warn("the pod names ProvisioningRequest %.63q, which holds no capacity any more%s", name, asAnyOther)
		return false, nil
	}

	sets, missing, err := r.Pods.SetsOf(ctx, request)
	if err != nil || len(missing) > 0 {
		return err == nil, err // The controller still has the placeholders to go by.
	}
	asked := pod.Requests(spec)
	if !slices.ContainsFunc(sets, func(set pod.Set) bool { return pod.Covers(pod.Requests(&set.Pod.Typed.Spec), asked) }) {
		r.Warn("the pod asks for more than any template of ProvisioningRequest %.63q%s", name, asAnyOther)
		return false, nil
	}
	return true, nil
}
