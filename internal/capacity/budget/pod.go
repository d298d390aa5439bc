package budget

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/device"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=pods,verbs=list;watch

// PodKind charges a pod until it finishes.
var PodKind = Kind{
	GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Pod"), Resource: Pods,
	charge:   chargedBy(func(_ context.Context, p *corev1.Pod) (Charge, error) { return PodCharge(p), nil }),
	describe: func(object client.Object, h *Holder) { h.Workload = WorkloadOf(object) },
}

// PodCharge is the charge function of PodKind.
func PodCharge(p *corev1.Pod) Charge {
	if podutil.IsPodTerminal(p) {
		return Charge{}
	}
	c := Charge{
		Resources: pod.Held(p), Request: Consumed(p.Annotations), Claims: claimsOf(p), Bound: p.Spec.NodeName != "",
		Seconds: ptr.Deref(p.Spec.ActiveDeadlineSeconds, 0),
		// Behind Usher's own gate, a pod is about to get its request's capacity.
		Gated: slices.ContainsFunc(p.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool { return gate.Name != v1alpha1.GateReservation }),
	}
	c.Resources[corev1.ResourcePods] = one
	if c.HasDevices() {
		c.Placement = device.PlacementOf(&p.Spec)
	}
	// No request can have such a name, and no ledger could store it.
	if len(c.Request) > maxNameLength {
		c.Request = ""
	}
	return c
}

const maxNameLength = 253

func claimsOf(p *corev1.Pod) (claims []Claim) {
	for _, ref := range p.Spec.ResourceClaims {
		claim := Claim{Name: ptr.Deref(ref.ResourceClaimName, ""), Template: ptr.Deref(ref.ResourceClaimTemplateName, "")}
		for _, status := range p.Status.ResourceClaimStatuses {
			if status.Name == ref.Name && claim.Template != "" {
				claim.Name = ptr.Deref(status.ResourceClaimName, "")
			}
		}
		claims = append(claims, claim)
	}
	return claims
}

// WorkloadOf is what a user knows a pod by: its controller, or else the pod itself.
func WorkloadOf(p metav1.Object) Reference {
	owner := metav1.GetControllerOfNoCopy(p)
	if owner == nil {
		return Reference{"Pod", p.GetName()}
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+p.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return Reference{"Deployment", name}
	}
	return Reference{owner.Kind, owner.Name}
}

// ConsumeAnnotations name the request that a pod consumes.
var ConsumeAnnotations = append(slices.Clip(AutoscalerAnnotations), OwnConsumeAnnotation)

// OwnConsumeAnnotation is a spelling that Cluster Autoscaler does not know. Usher puts it in the place of
// the others on a pod that needs a new node.
const OwnConsumeAnnotation = "usher.dev/consume-provisioning-request"

// AutoscalerAnnotations are Cluster Autoscaler's, in today's spelling and the older one.
var AutoscalerAnnotations = []string{
	provreqv1.ProvisioningRequestPodAnnotationKey,
	"cluster-autoscaler.kubernetes.io/consume-provisioning-request",
}

// Consumed names the request that a pod with these annotations consumes, if any.
func Consumed(annotations map[string]string) string {
	return cmp.Or(annotations[ConsumeAnnotations[0]], annotations[ConsumeAnnotations[1]], annotations[ConsumeAnnotations[2]])
}
