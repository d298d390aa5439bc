package budget

import (
	"context"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/capacity/device"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceclaims;resourceclaimtemplates,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=resource.k8s.io,resources=resourceclaims;resourceclaimtemplates,verbs=list;watch

// The devices of a claim or of its template are held by the pods and requests that name it. Alone it
// holds nothing, since no device is allocated before a pod is scheduled.
var (
	ClaimKind = Kind{
		GroupVersionKind: resourcev1.SchemeGroupVersion.WithKind("ResourceClaim"), Resource: Claims,
		charge: chargedBy(func(_ context.Context, claim *resourcev1.ResourceClaim) (c Charge, _ error) {
			c.Resources, c.Unbounded = device.Claimed(&claim.Spec.Devices, claim.Status.Allocation)
			if owner := metav1.GetControllerOfNoCopy(claim); owner != nil && claim.Annotations[resourcev1.PodResourceClaimAnnotation] != "" {
				c.GeneratedFor = owner.UID
			}
			return c, nil
		}),
	}
	ClaimTemplateKind = Kind{
		GroupVersionKind: resourcev1.SchemeGroupVersion.WithKind("ResourceClaimTemplate"), Resource: ClaimTemplates,
		charge: chargedBy(func(_ context.Context, template *resourcev1.ResourceClaimTemplate) (c Charge, _ error) {
			c.Resources, c.Unbounded = device.Claimed(&template.Spec.Spec.Devices, nil)
			return c, nil
		}),
	}
)

// IsClaimed reports whether a resource is one of those two.
func IsClaimed(resource string) bool { return resource == Claims || resource == ClaimTemplates }

// Key is that of the object that a claim's devices come from, until a pod has its own.
func (c Claim) Key(namespace string) Key {
	if c.Template != "" {
		return Key{ClaimTemplates, namespace, c.Template}
	}
	return Key{Claims, namespace, c.Name}
}
