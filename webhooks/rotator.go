package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"golang.org/x/time/rate"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	rotatorInterval = 250 * time.Millisecond
	// probesPerReplica makes the chance that a balancer hides a replica from the probes about one in a million.
	probesPerReplica = 14
	// drainTime is how long all probes must pass before the first secret is published. A replica that
	// knows no secrets still answers on its open connections after a balancer has dropped it.
	drainTime = 10 * time.Second
)

// move asks the registrar to change the paths, if they are still as they were.
type move struct{ from, to paths }

// rotator is the leader's side of a rotation. It decides each step, and the registrar stores it.
type rotator struct {
	client client.Client
	// cached has the Lease.
	cached, live client.Reader
	lease        client.ObjectKey
	// service is nil if the API server calls a URL.
	service *admissionregistrationv1.ServiceReference
	// stored returns the paths as the registrar last left them, or nil.
	stored  func() *paths
	propose func(move)

	// acceptedSince is since when the replicas have accepted the next secret without a break.
	acceptedSince time.Time
}

// Start runs only in the leader.
func (r *rotator) Start(ctx context.Context) error {
	logging, pause := rate.Sometimes{Interval: 30 * time.Second}, rotatorInterval
	for lastWell := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		err := r.step(ctx, time.Now())
		if err == nil {
			pause, lastWell = rotatorInterval, time.Now()
			rotationWaiting.Set(0)
			continue
		}
		rotationWaiting.Set(1)
		pause = min(2*pause, 2*time.Second)
		// Every rotation waits for a moment.
		if time.Since(lastWell) > timeout && ctx.Err() == nil {
			logging.Do(func() { log.FromContext(ctx).Info("Waiting to rotate the webhooks' path", "cause", err.Error()) })
		}
	}
}

// step returns why a rotation that is due is not over.
func (r *rotator) step(ctx context.Context, now time.Time) error {
	p := r.stored()
	if p == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	lease, err := r.readLease(ctx)
	if err != nil {
		return fmt.Errorf("keeping the Lease %s: %w", r.lease, err)
	}
	if p.next == "" {
		return r.stage(ctx, *p, lease, now)
	}
	if err = r.checkEndpoints(ctx, *p, lease); err == nil {
		err = r.probeReplicas(ctx, p.next)
	}
	if err != nil {
		r.acceptedSince = time.Time{}
		return err
	}
	if r.acceptedSince.IsZero() {
		r.acceptedSince = now
	}
	if p.current == "" && now.Sub(r.acceptedSince) < drainTime {
		return errors.New("a replica of an earlier release may still be finishing its calls")
	}
	// The probes took time, in which more requests may have come.
	if lease, err = r.readLease(ctx); err == nil {
		r.propose(move{*p, p.published(lease.Annotations[requestAnnotation], time.Now())})
	}
	return err
}

func (r *rotator) stage(ctx context.Context, p paths, lease *coordinationv1.Lease, now time.Time) error {
	r.acceptedSince = time.Time{}
	if !p.isDue(lease.Annotations[requestAnnotation], now) {
		return nil
	}
	if err := r.forgetReplicas(ctx, lease); err != nil {
		return fmt.Errorf("tidying the Lease %s: %w", r.lease, err)
	}
	r.propose(move{p, p.staged()})
	return errors.New("the next path is not stored yet")
}

func (r *rotator) readLease(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := leaseAt(r.lease)
	err := r.cached.Get(ctx, r.lease, lease)
	if apierrors.IsNotFound(err) {
		lease.Labels = ownLabels()
		err = r.client.Create(ctx, lease)
	}
	return lease, err
}

// forgetReplicas keeps the Lease from growing with each pod that there ever was.
func (r *rotator) forgetReplicas(ctx context.Context, lease *coordinationv1.Lease) error {
	before := lease.DeepCopy()
	maps.DeleteFunc(lease.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, acceptsPrefix) })
	if len(lease.Annotations) == len(before.Annotations) {
		return nil
	}
	return r.client.Patch(ctx, lease, client.MergeFrom(before))
}

// checkEndpoints fails unless each pod behind the Service has said that it accepts the next secret. One that
// is not serving will read the secret before it does, unless it is of a release that knows no secrets.
func (r *rotator) checkEndpoints(ctx context.Context, p paths, lease *coordinationv1.Lease) error {
	if r.service == nil {
		return nil
	}
	var list discoveryv1.EndpointSliceList
	if err := r.live.List(ctx, &list, client.InNamespace(r.service.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: r.service.Name}); err != nil {
		return fmt.Errorf("listing the endpoints of the Service %s: %w", r.service.Name, err)
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			pod := endpoint.TargetRef
			if pod == nil || p.current != "" && !ptr.Deref(endpoint.Conditions.Serving, true) {
				continue
			}
			if lease.Annotations[acceptsAnnotation(pod.Name)] != digestOf(p.next) {
				return fmt.Errorf("the pod %s has not said that it accepts the next path; if that lasts, read its log, or delete it", pod.Name)
			}
		}
	}
	return nil
}

// probeReplicas has the API server call the next path, until it has most likely met each replica that it
// can reach. That shows the whole way to work, and finds the replicas that no Service lists.
func (r *rotator) probeReplicas(ctx context.Context, next string) error {
	// Each replica that answers raises the number.
	for replicas, sent := sets.New[string](), 0; sent < probesPerReplica*(len(replicas)+1); sent++ {
		reason, message := probeAnswer(r.client.Patch(ctx, leaseAt(r.lease), client.RawPatch(types.MergePatchType, []byte("{}")),
			client.DryRunAll, client.FieldOwner(nextProbeToken(next))))
		if reason != reasonPathAccepted {
			return fmt.Errorf("not every replica accepts the next path yet: %s", message)
		}
		replicas.Insert(message)
	}
	return nil
}

func nextProbeToken(next string) string { return "usher-probe-" + digestOf(next)[:32] }
