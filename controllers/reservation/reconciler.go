package reservation

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/commit"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

type writer interface {
	client.Writer
	client.StatusClient
}

type reconciler struct {
	writer writer
	// cached has requests, ResourceQuotas and Nodes. It and placeholders are complete once serving is true.
	cached       client.Reader
	serving      atomic.Bool
	placeholders *trimcache.Store[corev1.Pod, corev1.Pod]
	consumers    *trimcache.Store[corev1.Pod, corev1.Pod]
	occupants    *trimcache.Store[corev1.Pod, occupant]
	// shapes maps the UID of a request to those of its pod sets.
	shapes *lru.Cache
	// quotaLocks let one request of a namespace take its quota at a time.
	quotaLocks    keymutex.KeyMutex
	live          client.Reader
	recorder      events.EventRecorder
	clock         clock.PassiveClock
	pods          placeholder.Options
	caps          reserve.Caps
	newPodFactory pod.NewFactory
	turns         turns
	inFlight      *inFlight
	deadlines     *deadlines

	unschedulable *trimcache.Store[corev1.Pod, stuckConsumer]
	history       *history
	notices       notices
	// workloadAges maps the namespace and UID of a pod's controller to what workloadCreated has found.
	workloadAges *lru.Cache
}

// pass is the state of one call of Reconcile.
type pass struct {
	// request is a copy, whose status the steps change.
	request   *provreqv1.ProvisioningRequest
	pods      []*corev1.Pod
	consumers []*corev1.Pod
	occupants map[token]*occupant
	now       time.Time

	// returning maps the slot of a kept place to the node on which a placeholder is to hold it again.
	returning map[int]*corev1.Node
	// wake is when to look again if no event comes first.
	wake          time.Time
	unboundClaims []string
}

func (p *pass) wakeBy(at time.Time) {
	if p.wake.IsZero() || at.Before(p.wake) {
		p.wake = at
	}
}

// Reconcile advances a request by one step. The status write starts the next pass.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	// serving is read first, so that a pass which goes on has all the consumers.
	serving := r.serving.Load()
	consumers := r.consumersOf(req.NamespacedName)
	if !serving {
		// Requests are not watched yet, or their CRD is missing. Once they are, each consumer gets another pass.
		return r.serveUnreserved(ctx, req.NamespacedName, nil, nil)
	}
	stored, err := readRequest(ctx, r.cached, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	own, others := splitByOwner(r.placeholders.ByIndex(byRequest, req.String()), stored)
	orphansErr := r.releaseOrphans(ctx, req.NamespacedName, others)
	if stored == nil {
		r.deadlines.set(req, time.Time{})
		return r.serveUnreserved(ctx, req.NamespacedName, nil, errors.Join(orphansErr, r.history.note(ctx, req.NamespacedName, nil, false)))
	}

	p := &pass{request: stored.DeepCopy(), pods: own, consumers: consumers, occupants: r.occupantsOf(req.NamespacedName), now: r.clock.Now()}
	stepErr := r.step(ctx, p)
	r.deadlines.set(req, p.wake)
	// This comes first, since a request may be deleted as soon as it says that it is provisioned.
	historyErr := r.history.note(ctx, req.NamespacedName, p.request, len(consumers) > 0)
	writeErr := commit.IgnoreOutdated(r.writeStatus(ctx, stored, p))
	return r.serveUnreserved(ctx, req.NamespacedName, stored, errors.Join(orphansErr, stepErr, historyErr, writeErr))
}

func (r *reconciler) step(ctx context.Context, p *pass) error {
	switch phaseOf(p.request) {
	case phaseNew:
		return r.accept(ctx, p)
	case phaseAwaitingQuota:
		return r.awaitQuota(ctx, p)
	case phasePlacing:
		return r.place(ctx, p)
	case phaseYielded:
		return r.awaitTurn(ctx, p)
	case phaseBooked:
		return r.hold(ctx, p)
	default:
		return r.release(ctx, p.pods)
	}
}

// releaseOrphans releases the placeholders of earlier requests of the same name. It asks
// the API server first, as the cache may not show their request yet.
func (r *reconciler) releaseOrphans(ctx context.Context, key types.NamespacedName, pods []*corev1.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	current, err := readRequest(ctx, r.live, key)
	if err != nil {
		return err
	}
	_, orphans := splitByOwner(pods, current)
	return r.release(ctx, orphans)
}

// readRequest returns nil for a request that is absent or of another class.
func readRequest(ctx context.Context, reader client.Reader, key types.NamespacedName) (*provreqv1.ProvisioningRequest, error) {
	var pr provreqv1.ProvisioningRequest
	if err := reader.Get(ctx, key, &pr); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the ProvisioningRequest: %w", err)
	}
	if !isReserveClass(&pr) {
		return nil, nil
	}
	return &pr, nil
}

func splitByOwner(pods []*corev1.Pod, pr *provreqv1.ProvisioningRequest) (own, others []*corev1.Pod) {
	for _, pod := range pods {
		if owner, _ := placeholder.OwnerOf(pod); pr != nil && owner.UID == pr.UID {
			own = append(own, pod)
		} else {
			others = append(others, pod)
		}
	}
	return own, others
}

func ownerFor(pr *provreqv1.ProvisioningRequest) placeholder.Owner {
	return placeholder.Owner{Key: client.ObjectKeyFromObject(pr), UID: pr.UID}
}
