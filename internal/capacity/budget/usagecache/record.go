package usagecache

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/commit"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:groups=autoscaling.x-k8s.io,resources=provisioningrequests,verbs=patch

// holderOf fails only when ctx ends: a reflector would skip the object, and so count it as zero.
func (c *Cache) holderOf(ctx context.Context, kind budget.Kind, object client.Object) (budget.Holder, error) {
	holder, err := kind.HolderOf(ctx, object)
	if errors.Is(err, budget.ErrNoRecord) {
		holder.Charge, err = c.backfillRecord(ctx, object.(*provreqv1.ProvisioningRequest))
	}
	return holder, err
}

// backfillRecord returns the charge of a request that was stored before Usher saw it, and records it
// as admission would have. The webhook checks the record against the templates.
func (c *Cache) backfillRecord(ctx context.Context, request *provreqv1.ProvisioningRequest) (budget.Charge, error) {
	logger := log.FromContext(ctx).WithValues("request", client.ObjectKeyFromObject(request))
	var sets []pod.Set
	var missing []int
	if err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (_ bool, err error) {
		pods := &pod.Factory{Reader: c.Client, Namespace: request.Namespace}
		if c.NewPodFactory != nil {
			pods = c.NewPodFactory(ctx, request.Namespace)
		}
		if sets, missing, err = pods.SetsOf(ctx, request); err != nil {
			logger.Error(err, "Could not work out the demand of a request")
		}
		return err == nil, nil
	}); err != nil {
		return budget.Charge{}, err
	}

	record, complete := budget.NewRecord(sets), len(missing) == 0
	if complete && c.NewPodFactory != nil {
		recorded := request.DeepCopy()
		metav1.SetMetaDataAnnotation(&recorded.ObjectMeta, v1alpha1.AnnotationDemand, record.String())
		patch := client.MergeFromWithOptions(request, client.MergeFromWithOptimisticLock{})
		if err := c.Client.Patch(ctx, recorded, patch); commit.IgnoreOutdated(err) != nil {
			logger.Error(err, "Could not record the demand of a request; it is counted all the same")
		}
	}
	// A template that has been deleted since does not lower what was counted.
	charge := record.Charge()
	c.With(func(u *budget.Usage) {
		if known := u.Get(budget.NewHolder(budget.Requests, request).Key); !complete && known != nil && known.UID == request.UID && known.Resources != nil {
			charge = known.Charge
		}
	})
	return charge, nil
}
