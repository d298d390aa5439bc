package request

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/origin"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	// templatePatience is how long a restored request waits for its templates, and templateInterval how
	// often it looks for them.
	templatePatience = 5 * time.Minute
	templateInterval = 2 * time.Second
)

type reconciler struct {
	// client has no cache.
	client        client.Client
	newPodFactory pod.NewFactory
	clock         clock.PassiveClock
}

// needsWork is false for a request whose status and record agree.
func needsWork(request *provreqv1.ProvisioningRequest) bool {
	record, ending := origin.Of(request), endingOf(request)
	return request.DeletionTimestamp == nil && (record.AwaitsTemplates || (record.Ending == nil) != (ending == nil) ||
		ending != nil && record.UID() != request.UID)
}

// endingOf returns the condition that has finished a request, as its record keeps it, or nil.
func endingOf(request *provreqv1.ProvisioningRequest) *metav1.Condition {
	i := slices.IndexFunc(request.Status.Conditions, origin.IsEnding)
	if i < 0 {
		return nil
	}
	ending := request.Status.Conditions[i]
	ending.ObservedGeneration, ending.Message = 0, clip.To(condition.MaxMessage, ending.Message)
	return &ending
}

// reconcile returns the time until the request must be looked at again, if it must.
func (r *reconciler) reconcile(ctx context.Context, key types.NamespacedName) (time.Duration, error) {
	request := &provreqv1.ProvisioningRequest{}
	if err := r.client.Get(ctx, key, request); err != nil || !needsWork(request) {
		return 0, client.IgnoreNotFound(err)
	}
	if endingOf(request) == nil {
		ending, waiting, err := r.endingAfterRestore(ctx, request)
		if waiting || err != nil {
			return templateInterval, err
		}
		if ending != nil {
			ending.ObservedGeneration = request.Generation
			meta.SetStatusCondition(&request.Status.Conditions, *ending)
			if err := commit.Status(ctx, r.client, request); err != nil {
				return 0, err
			}
		}
	}
	return 0, origin.Store(ctx, r.client, request, origin.Record{Name: request.Name, UIDs: []types.UID{request.UID}, Ending: endingOf(request)})
}

// endingAfterRestore returns the condition that a restored request must finish with, or nil if it goes on.
// One that was admitted before its templates goes on only if they ask for what it was charged.
func (r *reconciler) endingAfterRestore(ctx context.Context, request *provreqv1.ProvisioningRequest) (_ *metav1.Condition, waiting bool, _ error) {
	if ending := origin.RestoredEnding(request); ending != nil || !origin.Of(request).AwaitsTemplates {
		return ending, false, nil
	}
	failure := func(reason, message string) *metav1.Condition {
		return &metav1.Condition{
			Type: provreqv1.Failed, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(r.clock.Now()),
			Reason: reason, Message: message + "; create the request again",
		}
	}
	sets, missing, err := r.newPodFactory(ctx, request.Namespace).SetsOf(ctx, request)
	switch {
	case err != nil:
		return nil, false, err
	case len(missing) > 0 && r.clock.Since(request.CreationTimestamp.Time) < templatePatience:
		return nil, true, nil
	case len(missing) > 0:
		return failure("PodTemplateNotFound", fmt.Sprintf("the request was restored, but its PodTemplate %q was not", sets[missing[0]].TemplateName)), false, nil
	}
	charged, actual := budget.RecordOf(request), budget.NewRecord(sets)
	if charged == nil || !maps.Equal(charged.Templates, actual.Templates) || len(budget.Growth(charged.Resources, actual.Resources)) > 0 {
		return failure("PodTemplateChanged", "the request was restored with another demand than its PodTemplates have"), false, nil
	}
	return nil, false, nil
}
