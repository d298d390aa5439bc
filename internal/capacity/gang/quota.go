package gang

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups="",resources=resourcequotas,verbs=list

// ampleCount is a limit on the number of pods that is there to protect the control plane, and not to
// share anything out. GKE puts such a quota in every namespace.
const ampleCount = 1500

// FromWatchCache lets the API server answer a list at once, from what may be a moment old.
func FromWatchCache() client.ListOption {
	return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
}

// QuotaIn names a ResourceQuota that limits a namespace's pods, or returns "".
//
// A pod counts against a quota even while it is gated, so two gangs that each had some of their pods
// would wait for each other. Under a quota, a gang's pods are therefore created only once it has places.
func QuotaIn(ctx context.Context, r client.Reader, namespace string) (string, error) {
	var quotas corev1.ResourceQuotaList
	if err := r.List(ctx, &quotas, client.InNamespace(namespace), FromWatchCache()); err != nil {
		return "", fmt.Errorf("listing the ResourceQuotas of namespace %s: %w", namespace, err)
	}
	pods := core.NewPodEvaluator(nil, clock.RealClock{})
	for i := range quotas.Items {
		hard := quotas.Items[i].Spec.Hard
		if slices.ContainsFunc(pods.MatchingResources(quota.ResourceNames(hard)), func(name corev1.ResourceName) bool {
			return name != corev1.ResourcePods && name != "count/pods" || new(hard[name]).CmpInt64(ampleCount) < 0
		}) {
			return quotas.Items[i].Name, nil
		}
	}
	return "", nil
}
