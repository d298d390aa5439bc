package budget

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch

// PodKind charges a pod that consumes a request, until it finishes.
var PodKind = Kind{
	GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Pod"), Resource: Pods, Numerous: true,
	charge: chargedBy(func(_ context.Context, p *corev1.Pod) (Charge, error) {
		c := Charge{Request: Consumed(p.Annotations), RequestUID: types.UID(p.Annotations[v1alpha1.AnnotationRequestUID])}
		if c.Request != "" && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed {
			c.Resources = pod.AddResources(pod.Requests(&p.Spec), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")})
		}
		return c, nil
	}),
}

// NoRequest is the value of v1alpha1.AnnotationRequestUID on a pod that no request covers.
const NoRequest = "none"

// ConsumeAnnotations name the request that a pod consumes, in today's spelling and the older one.
var ConsumeAnnotations = []string{
	provreqv1.ProvisioningRequestPodAnnotationKey,
	"cluster-autoscaler.kubernetes.io/consume-provisioning-request",
}

// Consumed names the request that a pod with these annotations consumes, if any.
func Consumed(annotations map[string]string) string {
	return cmp.Or(annotations[ConsumeAnnotations[0]], annotations[ConsumeAnnotations[1]])
}
