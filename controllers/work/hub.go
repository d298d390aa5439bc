package work

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/origin"
)

// hub is the reconcilers' access to the cluster that Usher runs in.
type hub struct {
	// client reads from the cache, so it must never be asked for a Secret.
	client   client.Client
	live     client.Reader
	events   events.EventRecorder
	identity *origin.Identity
}

// works lists the cached Works that match, for a change to something that they depend on.
func (h hub) works(ctx context.Context, match client.ListOption) (requests []reconcile.Request) {
	var list v1alpha1.WorkList
	if err := h.client.List(ctx, &list, match, client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot list the Works that a change affects")
	}
	for i := range list.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
	}
	return requests
}

// storedWorksOn asks the API server for the Works that name a cluster, or were placed on it.
func (h hub) storedWorksOn(ctx context.Context, cluster string) (all []metav1.PartialObjectMetadata, _ error) {
	for _, match := range []client.MatchingFields{{"spec.cluster": cluster}, {"spec.cluster": "", "status.cluster": cluster}} {
		works := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "WorkList"}}
		if err := h.live.List(ctx, works, match); err != nil {
			return nil, fmt.Errorf("listing Works: %w", err)
		}
		all = append(all, works.Items...)
	}
	return all, nil
}

// finding is a reason and its message. The zero finding is nothing to report.
type finding struct{ reason, message string }

func findingf(reason, format string, args ...any) finding {
	return finding{reason, fmt.Sprintf(format, args...)}
}

func fromErrors(reason string, errs field.ErrorList) finding {
	return finding{reason, strings.Join(fieldpath.Describe(errs), "\n")}
}

// setterFor keeps the end of a long message, where a member's API server says what is wrong.
func setterFor(conditions *[]metav1.Condition, generation int64) condition.Setter {
	return condition.Setter{Conditions: conditions, Generation: generation, KeepEnd: true}
}
