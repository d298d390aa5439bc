package reserve

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// ClassAnnotations name the class of the request that a pod consumes, in today's spelling and the older one.
var ClassAnnotations = []string{provreqv1.ProvisioningClassPodAnnotationKey, "cluster-autoscaler.kubernetes.io/provisioning-class-name"}

// AnnotatedClass is the class that a pod with these annotations says that it consumes, if any.
func AnnotatedClass(annotations map[string]string) string {
	return cmp.Or(annotations[ClassAnnotations[0]], annotations[ClassAnnotations[1]])
}

// RunsToCompletion reports whether a pod is meant to end. Such pods are of little use unless all of them
// start, so they do not start without their request. A server is better started in part than not at all.
func RunsToCompletion(spec *corev1.PodSpec) bool {
	return spec.RestartPolicy == corev1.RestartPolicyNever || spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// WasProvisioned reports whether a request has, or once had, all of its capacity.
func WasProvisioned(pr *provreqv1.ProvisioningRequest) bool {
	conditions := pr.Status.Conditions
	if ending := origin.RestoredEnding(pr); ending != nil {
		conditions = []metav1.Condition{*ending}
	}
	return slices.ContainsFunc([]string{provreqv1.Provisioned, provreqv1.BookingExpired, provreqv1.CapacityRevoked},
		func(name string) bool { return meta.IsStatusConditionTrue(conditions, name) })
}

// The reasons for which a consumer stays gated.
const (
	ReasonRequestNotFound   = "RequestNotFound"
	ReasonRequestFailed     = "RequestFailed"
	ReasonWaitingForRequest = "WaitingForRequest"
)

// DetailWaitingFor is the key, in a request's status details, of the UID of the request to which it gives way.
const DetailWaitingFor = "WaitingFor"

// Wait is why a consumer stays gated, in the words of its Events and of `usher why`.
type Wait struct{ Reason, Message string }

// WaitOf explains the wait for a request that has not been provisioned. The request is nil if there is none of that name.
func WaitOf(name string, pr *provreqv1.ProvisioningRequest) Wait {
	const orWithout = ", or remove the pod's annotation " + provreqv1.ProvisioningRequestPodAnnotationKey + " to run without one"
	subject := fmt.Sprintf("ProvisioningRequest %.253q", name)
	if pr == nil || pr.DeletionTimestamp != nil {
		return Wait{ReasonRequestNotFound, subject + " does not exist; create it" + orWithout}
	}
	if IsOver(pr) {
		failed := cmp.Or(meta.FindStatusCondition(pr.Status.Conditions, provreqv1.Failed), origin.RestoredEnding(pr), &metav1.Condition{})
		return Wait{ReasonRequestFailed, subject + " has failed; delete it and create it again" + orWithout + ". It failed with " + failed.Reason + ": " + failed.Message}
	}
	message := subject + " is not provisioned yet"
	if c := meta.FindStatusCondition(pr.Status.Conditions, provreqv1.Provisioned); c != nil {
		message += ": " + c.Message
	}
	return Wait{ReasonWaitingForRequest, message}
}
