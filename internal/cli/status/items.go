package status

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/egress/pool"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// Item is a request, a proxy or a Work.
type Item struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	Created   metav1.Time `json:"created"`
	// Source is who serves it: a request's class, a proxy's provider or mode, a Work's cluster.
	Source string `json:"source"`
	State  string `json:"state"`
	// WaitingFor is empty once the object is ready, or has ended.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Reason and Message are those of the condition that explains the state.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Pool names the pool that a proxy is a member of.
	Pool string `json:"pool,omitempty"`
}

// The states that come from no phase or condition.
const (
	statePending   = "Pending"
	stateDeleting  = "Deleting"
	stateSuspended = "Suspended"
)

const usherController = "Usher's controller"

func newItem(object metav1.Object, source string) Item {
	return Item{Namespace: object.GetNamespace(), Name: object.GetName(), Created: object.GetCreationTimestamp(), Source: source}
}

func (i Item) withState(state, waitingFor string, why *metav1.Condition) Item {
	i.State, i.WaitingFor = state, waitingFor
	if why != nil {
		i.Reason, i.Message = why.Reason, why.Message
	}
	return i
}

func finalizers(object metav1.Object) string {
	if len(object.GetFinalizers()) == 0 {
		return "the API server"
	}
	return "finalizer " + strings.Join(object.GetFinalizers(), ", ")
}

// requestWaits maps a reason of the reserve class to what the request waits for, unless that is capacity.
var requestWaits = map[string]string{
	reserve.ReasonYielded:         "an older request",
	reserve.ReasonLargerThanPool:  "more nodes",
	reserve.ReasonWaitingForQuota: "a ResourceQuota",
	reserve.ReasonWaitingForClaim: "a PersistentVolumeClaim",
	reserve.ReasonNodeNotReady:    "a node",
	reserve.ReasonCreateFailed:    "the API server",
	reserve.ReasonReadFailed:      "the API server",
}

func requestItem(r *provreqv1.ProvisioningRequest) Item {
	item := newItem(r, r.Spec.ProvisioningClassName)
	if r.DeletionTimestamp != nil {
		return item.withState(stateDeleting, finalizers(r), nil)
	}
	// Conditions accumulate, so the latest in a request's life comes first.
	for _, state := range []string{provreqv1.Failed, provreqv1.CapacityRevoked, provreqv1.BookingExpired, provreqv1.Provisioned} {
		if c := meta.FindStatusCondition(r.Status.Conditions, state); c != nil && c.Status == metav1.ConditionTrue {
			return item.withState(state, "", c)
		}
	}
	switch provisioned, accepted := meta.FindStatusCondition(r.Status.Conditions, provreqv1.Provisioned),
		meta.FindStatusCondition(r.Status.Conditions, provreqv1.Accepted); {
	case provisioned != nil:
		return item.withState(statePending, cmp.Or(requestWaits[provisioned.Reason], "capacity"), provisioned)
	case accepted != nil && accepted.Status == metav1.ConditionTrue:
		return item.withState(statePending, "capacity", accepted)
	case item.Source == v1alpha1.ReserveClass:
		return item.withState(statePending, usherController, accepted)
	default:
		return item.withState(statePending, "an autoscaler that serves its class", accepted)
	}
}

// proxyWaits maps a reason to what the Proxy waits for, unless that is its provider.
var proxyWaits = map[string]string{
	v1alpha1.ReasonInvalidSpec:            "a corrected spec",
	v1alpha1.ReasonQuotaExceeded:          "quota at its provider",
	v1alpha1.ReasonCredentialsUnavailable: "its credentials",
	v1alpha1.ReasonSecretConflict:         "its Secret",
	v1alpha1.ReasonSecretError:            "its Secret",
	v1alpha1.ReasonProbeFailed:            "a probe to pass",
	v1alpha1.ReasonNotProbed:              "a probe",
	v1alpha1.ReasonUnreachable:            "its port to answer",
}

func proxyItem(p *v1alpha1.Proxy) Item {
	item, phase := newItem(p, cmp.Or(p.Spec.Provider, string(p.Spec.Mode))), cmp.Or(string(p.Status.Phase), statePending)
	if p.DeletionTimestamp != nil {
		phase = stateDeleting
	}
	item.Pool = pool.ControllerName(p)
	return item.withReadyState(p, p.Status.Conditions, phase, v1alpha1.ProxyFinalizer, proxyWaits, "its provider")
}

// workWaits maps a reason to what the Work waits for, unless that is its objects' health.
var workWaits = map[string]string{
	v1alpha1.ReasonInvalidSpec:         "a corrected spec",
	v1alpha1.ReasonRefused:             "the member to accept a manifest",
	v1alpha1.ReasonNotOwned:            "another's object to make way",
	v1alpha1.ReasonKindNotServed:       "the member to serve a kind",
	v1alpha1.ReasonMemberError:         "its cluster",
	v1alpha1.ReasonClusterUnavailable:  "its cluster",
	v1alpha1.ReasonNotPlaced:           "a member that has room",
	v1alpha1.ReasonNamespaceNotAllowed: "its cluster to allow this namespace",
	v1alpha1.ReasonWaiting:             "its manifests to be applied",
	v1alpha1.ReasonDrifted:             "its manifests to be applied",
	v1alpha1.ReasonSuspended:           "spec.suspend to be lifted",
	v1alpha1.ReasonPruning:             "objects to leave the member",
	v1alpha1.ReasonDeleting:            "objects to leave the member",
}

// WorkItem says how far a Work has come. Its Source is empty until the Work is placed.
func WorkItem(w *v1alpha1.Work) Item {
	item, state := newItem(w, work.ClusterOf(w)), cmp.Or(string(w.Status.Health), statePending)
	if w.DeletionTimestamp != nil {
		state = stateDeleting
	} else if w.Spec.Suspend {
		state = stateSuspended
	}
	item = item.withReadyState(w, w.Status.Conditions, state, v1alpha1.WorkFinalizer, workWaits, "its objects to be healthy")
	// Where Ready only repeats one of these, the Work runs its course or has ended.
	switch v1alpha1.Health(item.Reason) {
	case v1alpha1.HealthProgressing, v1alpha1.HealthSucceeded, v1alpha1.HealthFailed, v1alpha1.HealthExpired:
		item.WaitingFor = ""
	}
	return item
}

// withReadyState explains the state by the Ready condition. waits maps its reasons to what the object
// waits for, and usualWait stands for any other reason.
func (i Item) withReadyState(object metav1.Object, conditions []metav1.Condition, state, finalizer string, waits map[string]string, usualWait string) Item {
	switch ready := currentReady(conditions, object.GetGeneration()); {
	case object.GetDeletionTimestamp() != nil && !slices.Contains(object.GetFinalizers(), finalizer):
		return i.withState(state, finalizers(object), nil)
	case ready == nil:
		return i.withState(state, usherController, nil)
	case ready.Status == metav1.ConditionTrue:
		return i.withState(state, "", ready)
	default:
		return i.withState(state, cmp.Or(waits[ready.Reason], usualWait), ready)
	}
}
