package rules

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve/resourcequota"
)

// warnOfQuotas tells the author of a new request of the reserve class, or of a gang, that its pods are above a whole
// ResourceQuota. It does not refuse, since the quota may be raised in the same apply. It is silent about what it cannot
// read, which the request's status will tell.
func warnOfQuotas(ctx context.Context, r *review.Review, sets []pod.Set) {
	var quotas corev1.ResourceQuotaList
	if len(sets) == 0 || r.View.List(ctx, &quotas, client.InNamespace(r.Namespace), gang.FromWatchCache()) != nil || len(quotas.Items) == 0 {
		return
	}
	pods := resourcequota.Pods{}
	for _, set := range sets {
		if set.Pod != nil {
			pods[resourcequota.PodOf(&set.Pod.Typed.Spec)] += set.Count
		}
	}
	if excess, _ := resourcequota.Exceeds(quotas.Items, pods); excess != "" {
		r.Warn("its pods cannot start: %s; ask for less, or change the quota", excess)
	}
}
