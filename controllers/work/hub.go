package work

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// maxNote is the most that an Event's note may hold. Conditions keep to it too.
const maxNote = 1024

// hub is the reconcilers' access to the cluster that Usher runs in.
type hub struct {
	// client reads from the cache, so it must never be asked for a Secret.
	client client.Client
	live   client.Reader
	events events.EventRecorder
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

// finding is a reason and its message. The zero finding is nothing to report.
type finding struct{ reason, message string }

func findingf(reason, format string, args ...any) finding {
	return finding{reason, fmt.Sprintf(format, args...)}
}

func fromErrors(reason string, errs field.ErrorList) finding {
	return finding{reason, strings.Join(fieldpath.Describe(errs), "\n")}
}

func (f finding) set(conditions *[]metav1.Condition, name string, status metav1.ConditionStatus, generation int64) {
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: name, Status: status, Reason: f.reason, Message: clip.Middle(maxNote, f.message), ObservedGeneration: generation,
	})
}

func readyReason(conditions []metav1.Condition) string {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil {
		return ready.Reason
	}
	return ""
}
