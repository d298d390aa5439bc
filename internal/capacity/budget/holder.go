package budget

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// The resources that a ledger names.
const (
	Namespaces = "namespaces"
	Pods       = "pods"
	Proxies    = "proxies"
	Requests   = "provisioningrequests"
	Templates  = "podtemplates"
	Works      = "works"
)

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

// Key names an object.
type Key struct{ Resource, Namespace, Name string }

func keyOf(r *v1alpha1.PendingCharge) Key { return Key{r.Resource, r.Namespace, r.Name} }

// Holder is what the ledger needs to know of a stored object.
type Holder struct {
	Key
	UID     types.UID
	Version v1alpha1.ResourceVersion
	Created time.Time
	// Resources is nil for an object that does not count.
	Resources corev1.ResourceList
	// Request and RequestUID are what a pod's annotations say that it consumes.
	Request    string
	RequestUID types.UID
}

// NewHolder returns the holder of an object that holds nothing.
func NewHolder(resource string, object metav1.Object) Holder {
	return Holder{
		Key: Key{resource, object.GetNamespace(), object.GetName()},
		UID: object.GetUID(), Version: v1alpha1.ResourceVersion(object.GetResourceVersion()), Created: object.GetCreationTimestamp().Time,
	}
}

// RequestHolder is the holder of a request that demands resources.
func RequestHolder(request *provreqv1.ProvisioningRequest, resources corev1.ResourceList) Holder {
	h := NewHolder(Requests, request)
	if Counts(request) {
		h.Resources = resources
	}
	return h
}

// ProxyHolder is the holder of a proxy.
func ProxyHolder(proxy *v1alpha1.Proxy) Holder {
	h := NewHolder(Proxies, proxy)
	if proxy.Spec.Mode != v1alpha1.ProxyModeExternal {
		h.Resources = corev1.ResourceList{v1alpha1.ResourceProxies: resource.MustParse("1")}
	}
	return h
}

// PodHolder is the holder of a pod. Only one that consumes a request holds anything.
func PodHolder(p *corev1.Pod) Holder {
	h := NewHolder(Pods, p)
	h.Request, h.RequestUID = Consumed(p.Annotations), types.UID(p.Annotations[v1alpha1.AnnotationRequestUID])
	if h.Request != "" && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed {
		h.Resources = pod.AddResources(pod.Requests(&p.Spec), corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")})
	}
	return h
}

// Covers reports whether a request counts in place of a pod that names it. A later request of the
// same name does not: the pod runs on capacity that the earlier one brought.
func (h *Holder) Covers(pod *Holder) bool {
	if pod.RequestUID != "" {
		return h.Resources != nil && pod.RequestUID == h.UID
	}
	return h.Resources != nil && !pod.Created.Before(h.Created)
}

// HolderOf is what an object of any charged kind holds. It is false for a request with no record.
func HolderOf(ctx context.Context, object runtime.Object) (Holder, bool) {
	switch object := object.(type) {
	case *corev1.Pod:
		return PodHolder(object), true
	case *v1alpha1.Proxy:
		return ProxyHolder(object), true
	case *v1alpha1.Work:
		return WorkHolder(ctx, object), true
	case *provreqv1.ProvisioningRequest:
		if record := RecordOf(object); record != nil {
			return RequestHolder(object, record.Resources), true
		}
	}
	return Holder{}, false
}
