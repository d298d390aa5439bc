package reservation

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	nodeutil "k8s.io/kubernetes/pkg/util/node"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/paged"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

const (
	// byRequest indexes placeholders and consumers by their request's namespace and name.
	byRequest = "request"
	// byNode indexes pods by the node that they are bound to, or else nominated for.
	byNode = "node"
	// byState indexes the requests of the reserve class under these two values.
	byState = "state"
	// stateWaiting is that of a request which lacks some of its places, and stateKeeping that of a booked one with KeepPlaces.
	stateWaiting = "waiting"
	stateKeeping = "keeping"
)

// newCache returns a cache of requests, ResourceQuotas and Nodes. It is the controller's own, because the manager's
// other users must not find their Nodes cut down.
func newCache(ctx context.Context, mgr manager.Manager) (cache.Cache, error) {
	objects, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient:                  mgr.GetHTTPClient(),
		Scheme:                      mgr.GetScheme(),
		Mapper:                      mgr.GetRESTMapper(),
		ReaderFailOnMissingInformer: true,
		DefaultTransform:            trim,
		NewInformer: func(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			// Listing the latest version also keeps a restart from seeing an old record of hand-overs.
			return toolscache.NewSharedIndexInformer(paged.Trimmed(toolscache.ToListerWatcherWithContext(lw), trim), kind, resync, indexers)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("creating the cache: %w", err)
	}
	_, nodesErr := objects.GetInformer(ctx, &corev1.Node{})
	_, quotasErr := objects.GetInformer(ctx, &corev1.ResourceQuota{})
	return objects, errors.Join(nodesErr, quotasErr, objects.IndexField(ctx, &provreqv1.ProvisioningRequest{}, byState, statesOf))
}

func statesOf(object client.Object) (states []string) {
	pr, ok := object.(*provreqv1.ProvisioningRequest)
	if !ok || !isReserveClass(pr) {
		return nil
	}
	if isWaiting(pr) {
		states = append(states, stateWaiting)
	}
	if phaseOf(pr) == phaseBooked && reserve.KeepsPlaces(pr) {
		states = append(states, stateKeeping)
	}
	return states
}

// trim keeps of a Node only what the controller reads.
func trim(object any) (any, error) {
	if node, ok := object.(*corev1.Node); ok {
		return trimNode(node), nil
	}
	return cache.TransformStripManagedFields()(object)
}

// newPlaceholderStore takes pods only from the placeholders' namespace. Elsewhere, any tenant could
// give a pod a placeholder's label.
func newPlaceholderStore(namespace string) *trimcache.Store[corev1.Pod, corev1.Pod] {
	return trimcache.NewStore(func(pod *corev1.Pod) *corev1.Pod {
		if _, owned := placeholder.OwnerOf(pod); !owned || pod.Namespace != namespace {
			return nil
		}
		return trimPlaceholder(pod)
	}, trimcache.Indexes[corev1.Pod]{
		byRequest: func(pod *corev1.Pod) string { return ownerOf(pod).String() },
		byNode:    nodeOf,
	})
}

// ownerOf names the request of a placeholder.
func ownerOf(pod *corev1.Pod) types.NamespacedName {
	owner, _ := placeholder.OwnerOf(pod)
	return owner.Key
}

func trimPlaceholder(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{ObjectMeta: pod.ObjectMeta}
	trimmed.ManagedFields = nil
	trimmed.Spec = placement(pod)
	trimmed.Status.Phase, trimmed.Status.ExtendedResourceClaimStatus = pod.Status.Phase, pod.Status.ExtendedResourceClaimStatus
	if pod.Spec.NodeName == "" {
		trimmed.Spec.SchedulingGates = pod.Spec.SchedulingGates
		trimmed.Status.Conditions, trimmed.Status.NominatedNodeName = pod.Status.Conditions, pod.Status.NominatedNodeName
	}
	return trimmed
}

// placement keeps a pod's total requests, its priority, its node, and what limits the choice of one.
func placement(pod *corev1.Pod) corev1.PodSpec {
	spec := corev1.PodSpec{
		NodeName:   pod.Spec.NodeName,
		Priority:   pod.Spec.Priority,
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requestsOf(pod)}}},
	}
	spec.NodeSelector, spec.Tolerations = pod.Spec.NodeSelector, pod.Spec.Tolerations
	if pod.Spec.Affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	return spec
}

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion, Labels: node.Labels},
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
	}
	if nodeutil.IsNodeReady(node) {
		trimmed.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return trimmed
}

// waitingRequests returns the cached requests that lack some of their places. They are shared, not copies.
func (r *reconciler) waitingRequests(ctx context.Context) ([]provreqv1.ProvisioningRequest, error) {
	return r.requestsIn(ctx, stateWaiting)
}

func (r *reconciler) requestsIn(ctx context.Context, state string) ([]provreqv1.ProvisioningRequest, error) {
	var list provreqv1.ProvisioningRequestList
	if err := r.cached.List(ctx, &list, client.MatchingFields{byState: state}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing ProvisioningRequests: %w", err)
	}
	return list.Items, nil
}
