package why

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

func provisioned(request *provreqv1.ProvisioningRequest) metav1.Condition {
	return condition.Get(request.Status.Conditions, provreqv1.Provisioned)
}

func isPending(request *provreqv1.ProvisioningRequest) bool {
	return !reserve.IsOver(request) && !reserve.WasProvisioned(request)
}

func (q *inquiry) explainRequest(ctx context.Context, request *provreqv1.ProvisioningRequest) {
	ending := origin.RestoredEnding(request)
	for i, c := range request.Status.Conditions {
		if origin.IsEnding(c) {
			ending = &request.Status.Conditions[i]
		}
	}
	switch {
	case request.DeletionTimestamp != nil:
		q.answer.Summary = "it is being deleted"
	case ending != nil:
		q.answer.Summary = fmt.Sprintf("it has ended with %s (%s): %s", ending.Type, ending.Reason, ending.Message)
	case !isPending(request):
		q.answer.Summary = "it is provisioned: " + cmp.Or(provisioned(request).Message, provisioned(request).Reason)
	default:
		q.answer.Summary = "it is not provisioned yet"
		q.add(q.requestWait(ctx, request))
	}
}

// requestWait explains a request that is pending.
func (q *inquiry) requestWait(ctx context.Context, request *provreqv1.ProvisioningRequest) Wait {
	c := provisioned(request)
	w := Wait{For: Usher, Message: c.Message}
	if class := request.Spec.ProvisioningClassName; class != v1alpha1.ReserveClass {
		accepted := cmp.Or(meta.FindStatusCondition(request.Status.Conditions, provreqv1.Accepted),
			&metav1.Condition{Message: "nothing has accepted the request; check that an autoscaler serves its class"})
		return Wait{For: Provisioner, Name: class, Message: cmp.Or(c.Message, accepted.Message, "the request is accepted")}
	}
	switch c.Reason {
	case "":
		w.Message = "the request is not accepted yet" + checkControllers
	case reserve.ReasonYielded:
		w.For, w.Name = OlderRequest, q.olderRequest(ctx, request)
	case reserve.ReasonUnschedulable, reserve.ReasonNodeNotReady, reserve.ReasonLargerThanPool:
		w.For = Capacity
		return q.withNodeHolders(ctx, w, q.podsOf(ctx, request)...)
	case reserve.ReasonWaitingForClaim:
		w.For = Claim
	case reserve.ReasonWaitingForQuota:
		return q.withRefuser(ctx, w)
	}
	return w
}

// olderRequest returns the namespace and name of the request to which one gives way, or "" if the caller cannot see it.
func (q *inquiry) olderRequest(ctx context.Context, request *provreqv1.ProvisioningRequest) (name string) {
	find := func(namespace string) error {
		return each(ctx, q, namespace, &provreqv1.ProvisioningRequestList{}, func(other *provreqv1.ProvisioningRequest) {
			if string(other.UID) == string(request.Status.ProvisioningClassDetails[reserve.DetailWaitingFor]) {
				name = other.Namespace + "/" + other.Name
			}
		})
	}
	err := find("")
	if apierrors.IsForbidden(err) && q.succeeded(find(q.namespace), "") && name != "" {
		return name
	}
	q.succeeded(err, "list the provisioningrequests of all namespaces, so the older request is not named")
	return name
}

// podsOf returns specs that say which nodes a request's pods may use. A placeholder that has no node says that best,
// since it has what admission adds to its template.
func (q *inquiry) podsOf(ctx context.Context, request *provreqv1.ProvisioningRequest) (specs []*corev1.PodSpec) {
	usage := q.nodeUsage(ctx)
	if unplaced := usage.unplaced[request.UID]; unplaced != nil {
		return []*corev1.PodSpec{unplaced}
	} else if len(usage.nodes) == 0 {
		return nil
	}
	for _, set := range request.Spec.PodSets {
		var template corev1.PodTemplate
		if q.succeeded(q.Reader.Get(ctx, q.key(set.PodTemplateRef.Name), &template), "get podtemplates, so the nodes that the request could use are unknown") {
			specs = append(specs, &template.Template.Spec)
		}
	}
	return specs
}

// pendingRequests lists those of the namespace that a member of the family owns.
func (q *inquiry) pendingRequests(ctx context.Context, f family) (requests []*provreqv1.ProvisioningRequest) {
	q.succeeded(each(ctx, q, q.namespace, &provreqv1.ProvisioningRequestList{}, func(request *provreqv1.ProvisioningRequest) {
		if f.owns(request) && isPending(request) && len(requests) < maxObstacles {
			requests = append(requests, request.DeepCopy())
		}
	}), "list provisioningrequests, so no request is explained")
	return requests
}
