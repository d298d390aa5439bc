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
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/kueue"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const withNoRoom = "; no room is reserved for it"

// +kubebuilder:rbac:roleName=usher-webhooks,groups=kueue.x-k8s.io,resources=admissionchecks;clusterqueues;localqueues,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=kueue.x-k8s.io,resources=provisioningrequestconfigs,verbs=list

var gatesField = fieldpath.MustParse("spec.schedulingGates")

var (
	creates = []admissionregistrationv1.OperationType{admissionregistrationv1.Create}
	// annotatedClass is CEL for the optional value of a pod's class annotation.
	annotatedClass = fmt.Sprintf("object.metadata.?annotations[?%q].or(object.metadata.?annotations[?%q])", reserve.ClassAnnotations[0], reserve.ClassAnnotations[1])
	// mayBeQueued is CEL for a pod that Kueue has gated. If Kueue's webhook is yet to come, the label gets Usher's called again after it.
	mayBeQueued = fmt.Sprintf("object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == %q) || object.metadata.?labels[?%q].hasValue()",
		kueue.GateAdmission, kueue.LabelQueue)
)

// reservationGate gates the pods that consume a request of the reserve class. A pod that is not gated
// finds its capacity taken by the placeholders. So one that says it has this class waits for Usher, and
// one that does not say is let through, as is one of Kueue's.
var reservationGate = review.Kind{
	Resource: kinds.Pods,
	Mutating: []review.Match{
		{Operations: creates, Conditions: []string{hasConsumeAnnotation, fmt.Sprintf("%s == optional.of(%q)", annotatedClass, v1alpha1.ReserveClass)}},
		{Operations: creates, Conditions: []string{hasConsumeAnnotation, "!" + annotatedClass + ".hasValue()"}, Optional: true},
		{Operations: creates, Conditions: []string{mayBeQueued}, Optional: true},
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

// gatePod holds a new pod back from the scheduler if a placeholder is to make way for it, or if it may not start without one.
func gatePod(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
	name := consumedName(object)
	gates, _ := gatesField.Get(object).([]any)
	if hasGate(gates, v1alpha1.GateReservation) || name == "" && !hasGate(gates, kueue.GateAdmission) {
		return object, nil
	}
	decoded, err := pod.Decode(ctx, object, r.Gaps)
	if err != nil {
		return nil, err
	}
	consumer := decoded.Typed
	// Another class's pods are its provisioner's business, and the API server does not even send them.
	if cmp.Or(reserve.AnnotatedClass(consumer.Annotations), v1alpha1.ReserveClass) != v1alpha1.ReserveClass || consumer.Spec.NodeName != "" {
		return object, nil
	}
	var waits bool
	if name == "" {
		waits = kueueMayReserve(ctx, r, consumer)
	} else {
		waits, err = waitsForRequest(ctx, r, name, &consumer.Spec)
	}
	if !waits {
		return object, err
	}
	return gatesField.Set(object, append(slices.Clip(gates), map[string]any{"name": v1alpha1.GateReservation}))
}

func hasGate(gates []any, name string) bool {
	return slices.ContainsFunc(gates, func(gate any) bool {
		fields, _ := gate.(map[string]any)
		return fields["name"] == name
	})
}

// kueueMayReserve reports whether Kueue may name a request of the reserve class on a pod. It does that in the update that
// lifts its own gate, when it is too late to add one. Any other pod of Kueue's must not come to depend on Usher.
func kueueMayReserve(ctx context.Context, r *review.Review, queued *corev1.Pod) bool {
	reader := kueue.Reader{Client: r.View, Mapper: r.View.RESTMapper(), GetOptions: []client.GetOption{view.Uncached}}
	queue := client.ObjectKey{Namespace: r.Namespace, Name: queued.Labels[kueue.LabelQueue]}
	reserves, err := reader.MayRequest(ctx, v1alpha1.ReserveClass, queue, &queued.Spec)
	if err != nil && !view.IsUnknown(err) {
		r.Warn("the pod gets no hand-over from a reservation, since its queue cannot be read: %v", err)
	}
	return reserves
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

// waitsForRequest warns when a pod will not get the capacity that its author expects. Only the controller knows
// whether a missing request was once provisioned, and it lifts the gate if so.
func waitsForRequest(ctx context.Context, r *review.Review, name string, spec *corev1.PodSpec) (bool, error) {
	request, err := consumedRequest(ctx, r, name)
	switch {
	case err != nil:
		return false, err
	case request == nil && reserve.RunsToCompletion(spec):
		r.Warn("the pod names ProvisioningRequest %.63q, which does not exist; it is gated, so create the request", name)
		return true, nil
	case request == nil:
		r.Warn("the pod names ProvisioningRequest %.63q, which does not exist%s", name, withNoRoom)
		return false, nil
	case request.Spec.ProvisioningClassName != v1alpha1.ReserveClass:
		return false, nil
	case reserve.IsOver(request) && !reserve.WasProvisioned(request) && reserve.RunsToCompletion(spec):
		r.Warn("the pod names ProvisioningRequest %.63q, which has failed; it is gated, so create the request again", name)
		return true, nil
	case reserve.IsOver(request):
		r.Warn("the pod names ProvisioningRequest %.63q, which holds no capacity any more%s", name, withNoRoom)
		return false, nil
	}

	sets, missing, err := r.Pods.SetsOf(ctx, request)
	if err != nil || len(missing) > 0 {
		return err == nil, err // The controller still has the placeholders to go by.
	}
	asked := pod.Requests(spec)
	if !slices.ContainsFunc(sets, func(set pod.Set) bool { return pod.Covers(pod.Requests(&set.Pod.Typed.Spec), asked) }) {
		r.Warn("the pod asks for more than any template of ProvisioningRequest %.63q%s", name, withNoRoom)
		return false, nil
	}
	return true, nil
}
