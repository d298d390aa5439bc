package budget

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/condition"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=provisioningrequests/status,verbs=update
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get
// +kubebuilder:rbac:groups=jobset.x-k8s.io,resources=jobsets,verbs=get
// +kubebuilder:rbac:groups=kubeflow.org,resources=mpijobs;pytorchjobs,verbs=get
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads,verbs=get
// +kubebuilder:rbac:groups=ray.io,resources=rayjobs,verbs=get
// +kubebuilder:rbac:groups=trainer.kubeflow.org,resources=trainjobs,verbs=get

const (
	ownerInterval = 500 * time.Millisecond
	maxOwnerDelay = 15 * time.Second
	// ownersInAPass bounds the load on the API server.
	ownersInAPass = 20
)

// kueueWorkloads makes no pods, but is what owns the requests that Kueue creates.
var kueueWorkloads = sync.OnceValue(func() *pod.Workloads {
	return pod.NewWorkloads(pod.NewWorkloadKind(&v1alpha1.WorkloadKind{
		ObjectMeta: metav1.ObjectMeta{Name: "workloads.kueue.x-k8s.io"},
		Spec:       v1alpha1.WorkloadKindSpec{Finished: "object.?status.?conditions.orValue([]).exists(c, c.type == 'Finished' && c.status == 'True')"},
	}))
})

// ownerChecker ends the requests under a budget whose owners have finished. It does so with the
// conditions that their provisioner also obeys, so the share comes back with the capacity.
//
// Owners can be of any kind, so it reads them rather than watch them all. Only a request that holds more
// than its pods matters, and the moment to look is after one of those has ended.
type ownerChecker struct {
	Options
	client     client.Client
	isBudgeted func(labels.Set) bool
	next       map[types.UID]ownerCheck
}

type ownerCheck struct {
	at    time.Time
	delay time.Duration
	pods  int
}

// Start implements manager.Runnable.
func (c *ownerChecker) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, c.pass, ownerInterval)
	return nil
}

func (c *ownerChecker) pass(ctx context.Context) {
	var requests []budget.IdleRequest
	c.Usage.With(func(u *budget.Usage) {
		requests = u.IdleRequests(func(namespace string) bool { return c.isBudgeted(u.Labels(namespace)) })
	})
	now, next := c.Usage.Clock.Now(), make(map[types.UID]ownerCheck, len(requests))
	for _, r := range requests {
		check, known := c.next[r.UID]
		if !known || r.Pods < check.pods {
			check = ownerCheck{}
		}
		check.pods = r.Pods
		next[r.UID] = check
	}
	c.next = next

	slices.SortFunc(requests, func(a, b budget.IdleRequest) int { return next[a.UID].at.Compare(next[b.UID].at) })
	for _, r := range requests[:min(len(requests), ownersInAPass)] {
		check := next[r.UID]
		if now.Before(check.at) {
			return
		}
		if err := c.endIfFinished(ctx, r.Holder); err != nil && check.delay < maxOwnerDelay {
			log.FromContext(ctx).Error(err, "Could not tell whether a request's owner has finished", "request", r.Namespace+"/"+r.Name)
		}
		check.delay = min(cmp.Or(2*check.delay, ownerInterval), maxOwnerDelay)
		check.at = now.Add(check.delay)
		next[r.UID] = check
	}
}

func (c *ownerChecker) endIfFinished(ctx context.Context, h *budget.Holder) error {
	for _, owner := range h.Owners {
		if finished, err := c.hasFinished(ctx, h.Namespace, owner); !finished {
			return err
		}
	}
	request := &provreqv1.ProvisioningRequest{}
	if err := c.client.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: h.Name}, request); err != nil || request.UID != h.UID || !budget.Counts(request) {
		return client.IgnoreNotFound(err)
	}
	ending := provreqv1.Failed
	if meta.IsStatusConditionTrue(request.Status.Conditions, provreqv1.Provisioned) {
		ending = provreqv1.BookingExpired
	}
	condition.Setter{Conditions: &request.Status.Conditions, Generation: request.Generation}.Set(ending, metav1.ConditionTrue,
		v1alpha1.ReasonOwnerFinished, fmt.Sprintf("%s %s has finished, so the capacity is not needed any more", h.Owners[0].Kind, h.Owners[0].Name))
	return client.IgnoreNotFound(c.client.Status().Update(ctx, request))
}

// hasFinished is false for an owner that is gone: the garbage collector then deletes the request.
func (c *ownerChecker) hasFinished(ctx context.Context, namespace string, ref metav1.OwnerReference) (bool, error) {
	gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	// To ask about a kind that the mapper lacks costs a discovery, and a tenant chooses the kind.
	resources := slices.Concat(c.Workloads().Resources(), kueueWorkloads().Resources())
	if !slices.ContainsFunc(resources, func(r schema.GroupResource) bool { return r.Group == gvk.Group }) {
		return false, nil
	}
	mapping, err := c.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return false, err
	}
	resource := mapping.Resource.GroupResource()
	kind := cmp.Or(c.Workloads().For(resource, gvk.Kind), kueueWorkloads().For(resource, gvk.Kind))
	if kind == nil || !kind.CanFinish() {
		return false, nil
	}
	owner := &unstructured.Unstructured{}
	owner.SetGroupVersionKind(gvk)
	if err := c.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, owner); err != nil || owner.GetUID() != ref.UID {
		return false, client.IgnoreNotFound(err)
	}
	return kind.Finished(ctx, owner.Object)
}
