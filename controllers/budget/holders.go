package budget

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// holderOf fails only when ctx ends: a reflector would skip the object, and so count it as zero.
func (v *view) holderOf(ctx context.Context, resource string, object client.Object) (budget.Holder, error) {
	if watched[resource].metadataOnly {
		return budget.NewHolder(resource, object), nil
	}
	holder, err := watched[resource].HolderOf(ctx, object)
	if errors.Is(err, budget.ErrNoRecord) {
		holder.Resources, err = v.backfillRecord(ctx, object.(*provreqv1.ProvisioningRequest))
	}
	return holder, err
}

// backfillRecord returns the demand of a request that was stored before Usher saw it, and records it
// as admission would have. The webhook checks the record against the templates.
func (v *view) backfillRecord(ctx context.Context, request *provreqv1.ProvisioningRequest) (corev1.ResourceList, error) {
	logger := log.FromContext(ctx).WithValues("request", client.ObjectKeyFromObject(request))
	var sets []pod.Set
	var missing []int
	if err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (_ bool, err error) {
		sets, missing, err = v.newPodFactory(ctx, request.Namespace).SetsOf(ctx, request)
		if err != nil {
			logger.Error(err, "Could not work out the demand of a request")
		}
		return err == nil, nil
	}); err != nil {
		return nil, err
	}

	record, complete := budget.NewRecord(request, sets), len(missing) == 0
	if complete {
		recorded := request.DeepCopy()
		metav1.SetMetaDataAnnotation(&recorded.ObjectMeta, v1alpha1.AnnotationDemand, record.String())
		patch := client.MergeFromWithOptions(request, client.MergeFromWithOptimisticLock{})
		if err := v.client.Patch(ctx, recorded, patch); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			logger.Error(err, "Could not record the demand of a request; it is counted all the same")
		}
	}
	// A template that has been deleted since does not lower what was counted.
	resources := record.Resources
	v.with(func(u *budget.Usage) {
		if known := u.Get(budget.NewHolder(budget.Requests, request).Key); !complete && known != nil && known.UID == request.UID && known.Resources != nil {
			resources = known.Resources
		}
	})
	return resources, nil
}
