package reservation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/capacity/reserve/resourcequota"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// +kubebuilder:rbac:roleName=usher-reservations,groups="",resources=resourcequotas,verbs=list;watch

// takeQuota reports whether the request fits its namespace's ResourceQuotas, and then counts it against them.
// Otherwise it makes the request wait, or fails it.
func (r *reconciler) takeQuota(ctx context.Context, p *pass) (bool, error) {
	// A new request may have come in one apply with its quota.
	first := r.cached
	if phaseOf(p.request) == phaseNew {
		first = r.live
	}
	if quotas, err := quotasOf(ctx, first, p.request.Namespace); err != nil || len(quotas) == 0 {
		return err == nil, err
	}
	r.quotaLocks.LockKey(p.request.Namespace)
	defer func() { _ = r.quotaLocks.UnlockKey(p.request.Namespace) }()
	ledger, err := r.readQuotaLedger(ctx, p)
	if err != nil {
		return false, err
	}
	// Only the API server's answer lets a request in, since that is sure to count the consumers that were just read.
	readers := []client.Reader{r.live}
	if phaseOf(p.request) == phaseAwaitingQuota {
		readers = []client.Reader{r.cached, r.live}
	}
	for _, reader := range readers {
		quotas, err := quotasOf(ctx, reader, p.request.Namespace)
		if err != nil {
			return false, err
		}
		if fits, err := ledger.judge(p, quotas); !fits {
			r.inFlight.end(quotaOf(p.request))
			return false, err
		}
	}
	r.inFlight.begin(quotaOf(p.request))
	return true, nil
}

func quotasOf(ctx context.Context, reader client.Reader, namespace string) ([]corev1.ResourceQuota, error) {
	var list corev1.ResourceQuotaList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing ResourceQuotas: %w", err)
	}
	return list.Items, nil
}

// quotaLedger is what the requests of a namespace have yet to spend, as one of them sees it.
type quotaLedger struct {
	own resourcequota.Request
	// holding are the others that have their share. ahead are those that are older and wait for it, oldest first.
	holding []resourcequota.Request
	ahead   []olderRequest
}

type olderRequest struct {
	resourcequota.Request
	name   string
	ofGang bool
}

func (r *reconciler) readQuotaLedger(ctx context.Context, p *pass) (ledger quotaLedger, err error) {
	var list provreqv1.ProvisioningRequestList
	if err := r.cached.List(ctx, &list, client.InNamespace(p.request.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return ledger, fmt.Errorf("listing ProvisioningRequests: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b provreqv1.ProvisioningRequest) int { return compareAge(&a, &b) })
	for i := range list.Items {
		other := &list.Items[i]
		phase := phaseOf(other)
		if !isReserveClass(other) || phase == phaseOver || other.UID == p.request.UID {
			continue
		}
		waits := (phase == phaseNew || phase == phaseAwaitingQuota) && !r.inFlight.has(quotaOf(other))
		if waits && (phase == phaseNew || phaseOf(p.request) == phasePlacing || compareAge(other, p.request) > 0) {
			continue
		}
		unspent, err := r.unspent(ctx, other)
		if err != nil {
			return ledger, err
		}
		if waits {
			ledger.ahead = append(ledger.ahead, olderRequest{unspent, other.Name, gang.IsDerived(other)})
		} else {
			ledger.holding = append(ledger.holding, unspent)
		}
	}
	ledger.own, err = r.unspent(ctx, p.request)
	return ledger, err
}

// judge lets older requests go first if they fit. One that does not holds up no other: the quota that
// it waits for may be taken by a younger one's gated pods. A gang that has no pods takes none, so it does
// wait for an older gang, which small ones would otherwise starve.
func (l quotaLedger) judge(p *pass, quotas []corev1.ResourceQuota) (fits bool, _ error) {
	if excess, err := resourcequota.Exceeds(quotas, l.own.Places); err != nil {
		return false, err
	} else if excess != "" {
		p.fail(reserve.ReasonExceedsQuota, excess+"; change the request, or the quota")
		return false, nil
	}
	others := slices.Clip(l.holding)
	queues := gang.IsDerived(p.request) && !gang.RecordOf(p.request).Further && len(l.own.Consumers) == 0
	var stuck []olderRequest
	for _, older := range l.ahead {
		if lack, err := resourcequota.Lacks(quotas, older.Request, others); err != nil {
			return false, err
		} else if lack == "" {
			others = append(others, older.Request)
		} else if queues && older.ofGang {
			stuck = append(stuck, older)
		}
	}
	lack, err := resourcequota.Lacks(quotas, l.own, others)
	for i := 0; i < len(stuck) && lack == "" && err == nil; i++ {
		others = append(others, stuck[i].Request)
		if lack, err = resourcequota.Lacks(quotas, l.own, others); lack != "" {
			lack = fmt.Sprintf("the older gang of ProvisioningRequest %s goes first, and with its share %s", stuck[i].name, lack)
		}
	}
	if lack != "" {
		p.standAside(reserve.ReasonWaitingForQuota, lack)
	}
	return lack == "" && err == nil, err
}

// unspent returns the places of a request that no pod has taken, and the pods that wait for them.
func (r *reconciler) unspent(ctx context.Context, pr *provreqv1.ProvisioningRequest) (resourcequota.Request, error) {
	record := handOverRecordOf(pr)
	unspent := resourcequota.Request{Places: resourcequota.Pods{}, Consumers: resourcequota.Pods{}, Started: record.handedOver.Sign() != 0}
	shapes, err := r.shapesOf(ctx, pr)
	if _, terminal := errors.AsType[*terminalError](err); terminal {
		// Its templates are gone or changed, so it holds no more than the placeholders that it has.
		for _, pod := range r.placeholdersOf(pr) {
			if !placeholder.IsFence(pod) {
				unspent.Places[resourcequota.PodOf(&pod.Spec)]++
			}
		}
	} else if err != nil {
		return unspent, err
	}
	index := 0
	for i, shape := range shapes {
		for range pr.Spec.PodSets[i].Count {
			if !record.isHandedOver(index) {
				unspent.Places[shape.quota]++
			}
			index++
		}
	}
	served := sets.New[token]()
	for _, uid := range record.open {
		served.Insert(tokenOf(string(uid)))
	}
	for _, o := range r.occupantsOf(client.ObjectKeyFromObject(pr)) {
		// Until a place is given, a pod that has found room by itself also stands for one.
		if !o.terminal && !served.Has(o.token) && (o.gated || !unspent.Started) {
			unspent.Consumers[o.quota]++
		}
	}
	return unspent, nil
}

// awaitQuota holds nothing until the request fits.
func (r *reconciler) awaitQuota(ctx context.Context, p *pass) error {
	if r.timeOut(p) {
		return nil
	}
	if fits, err := r.takeQuota(ctx, p); !fits {
		return errors.Join(err, r.release(ctx, p.pods))
	}
	p.resume()
	return nil
}

// quotaOf is the write of the status that says that a request has its share.
func quotaOf(pr *provreqv1.ProvisioningRequest) write { return write{name: "quota", uid: pr.UID} }
