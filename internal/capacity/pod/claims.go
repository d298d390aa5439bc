package pod

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/device"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=deviceclasses;resourceclaims;resourceclaimtemplates,verbs=get
// +kubebuilder:rbac:roleName=usher-webhooks,groups=resource.k8s.io,resources=deviceclasses;resourceclaims;resourceclaimtemplates,verbs=get

// Claims are the devices that a pod gets through DRA, by device.OfDeviceClass.
type Claims struct {
	// Own come from claim templates, so each pod has its own.
	Own corev1.ResourceList
	// Shared has the devices of each ResourceClaim that the pod names.
	Shared map[string]corev1.ResourceList
	// Unbounded are the classes of which it asks for every device.
	Unbounded []corev1.ResourceName
	// Gap is set if a claim, a template or a DeviceClass is missing.
	Gap *Gap

	// extendedNames maps the resource name of a DeviceClass to its extendedResourceName.
	extendedNames map[corev1.ResourceName]corev1.ResourceName
}

// ReadClaims sets p.Claims.
func (f *Factory) ReadClaims(ctx context.Context, p *Pod) (err error) {
	c := Claims{Shared: map[string]corev1.ResourceList{}, extendedNames: map[corev1.ResourceName]corev1.ResourceName{}}
	read := func(kind string, key client.ObjectKey, into client.Object) bool {
		failure := f.get(ctx, key, into)
		if apierrors.IsNotFound(failure) || meta.IsNoMatchError(failure) {
			c.Gap = cmp.Or(c.Gap, &Gap{Kind: kind, Err: failure})
		} else if failure != nil && err == nil {
			err = fmt.Errorf("reading %s %s: %w", kind, key.Name, failure)
		}
		return failure == nil
	}

	all := Requests(&p.Typed.Spec)
	for _, ref := range p.Typed.Spec.ResourceClaims {
		var devices corev1.ResourceList
		var unbounded []corev1.ResourceName
		claim, template := &resourcev1.ResourceClaim{}, &resourcev1.ResourceClaimTemplate{}
		if name := ref.ResourceClaimName; name != nil && read("ResourceClaim", client.ObjectKey{Namespace: f.Namespace, Name: *name}, claim) {
			devices, unbounded = device.Claimed(&claim.Spec.Devices, claim.Status.Allocation)
			c.Shared[*name] = devices
		} else if name := ref.ResourceClaimTemplateName; name != nil && read("ResourceClaimTemplate", client.ObjectKey{Namespace: f.Namespace, Name: *name}, template) {
			devices, unbounded = device.Claimed(&template.Spec.Spec.Devices, nil)
			c.Own = AddResources(c.Own, devices)
		}
		all, c.Unbounded = AddResources(all, devices), append(c.Unbounded, unbounded...)
	}
	for name := range all {
		class := &resourcev1.DeviceClass{}
		if className, ok := device.ClassOf(name); ok && read("DeviceClass", client.ObjectKey{Name: className}, class) && class.Spec.ExtendedResourceName != nil {
			c.extendedNames[name] = corev1.ResourceName(*class.Spec.ExtendedResourceName)
		}
	}
	p.Claims = c
	return err
}

// WithClaims completes what the pods of some sets request for themselves. It adds each shared claim
// once, and then the devices of each DeviceClass under its extendedResourceName too.
func WithClaims(requests corev1.ResourceList, sets ...Set) corev1.ResourceList {
	shared, extendedNames := map[string]corev1.ResourceList{}, map[corev1.ResourceName]corev1.ResourceName{}
	for _, set := range sets {
		if set.Pod == nil || set.Count <= 0 {
			continue
		}
		maps.Copy(shared, set.Pod.Claims.Shared)
		maps.Copy(extendedNames, set.Pod.Claims.extendedNames)
	}
	for _, devices := range shared {
		requests = AddResources(requests, devices)
	}
	for name, extended := range extendedNames {
		requests = AddResources(requests, corev1.ResourceList{extended: requests[name]})
	}
	return requests
}
