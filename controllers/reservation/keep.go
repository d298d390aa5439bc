package reservation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// idleSince returns when the last consumer ended, or when the request was provisioned if it has had none. It
// returns false while one is unfinished.
func (p *pass) idleSince() (_ time.Time, idle bool) {
	details := p.request.Status.ProvisioningClassDetails
	for _, o := range p.occupants {
		if !o.terminal {
			p.setDetail(detailInUse, true)
			delete(details, detailIdleSince)
			return time.Time{}, false
		}
	}
	if details[detailInUse] != "" {
		delete(details, detailInUse)
		p.setTime(detailIdleSince, p.now)
	}
	return cmp.Or(p.timeIn(detailIdleSince), provisioned(p.request).LastTransitionTime.Time), true
}

// keepPlaces takes back the slots of the consumers that have ended, so that this same pass gives them
// placeholders. It follows from the pods, so the next pass repeats it if the status cannot be stored.
func (r *reconciler) keepPlaces(ctx context.Context, p *pass) error {
	if !reserve.KeepsPlaces(p.request) {
		return nil
	}
	record := handOverRecordOf(p.request)
	record.follow(p.request, p.occupants, p.now)
	if !slices.ContainsFunc(p.consumers, r.awaitsUsher) {
		r.letGoUnclaimed(p, record)
	}
	err := r.findReturns(ctx, p, record)
	p.setHandOverRecord(record)
	return err
}

// follow brings each place up to date with its consumer.
func (record *handOverRecord) follow(pr *provreqv1.ProvisioningRequest, occupants map[token]*occupant, now time.Time) {
	for index, place := range record.places {
		o := occupants[place.pod]
		if record.isHandedOver(index) && o != nil && o.bound {
			place.node = tokenOf(o.node)
		}
		switch {
		case o != nil && o.fate == running && (record.isHandedOver(index) || place.vacated.IsZero()):
			// Kubernetes may withdraw the condition DisruptionTarget, and then the pod has its place again.
			record.occupy(index, place)
			continue
		case !record.isHandedOver(index):
		case o != nil && o.fate == succeeded && pr.Spec.Parameters[reserve.KeepPlaces] == reserve.KeepOnFailure:
			record.giveUp(index)
			continue
		default:
			record.takeBack(index)
		}
		if o != nil && o.fate == preempted {
			place.node = ""
		}
		if place.vacated.IsZero() && (!o.holdsRoom() || place.node == "") {
			place.vacated = now.Truncate(time.Second)
		}
		record.places[index] = place
	}
}

// letGoUnclaimed ends each kept place that has waited for BookingSeconds. The booking itself has no end while a
// consumer runs, so the places that no pod ever took end at the operator's cap.
func (r *reconciler) letGoUnclaimed(p *pass, record *handOverRecord) {
	_, booking := reserve.Durations(p.request, r.caps)
	capped := provisioned(p.request).LastTransitionTime.Add(cmp.Or(r.caps.MaxBooking, reserve.DefaultCaps().MaxBooking))
	for index := range podCount(p.request) {
		place, kept := record.places[index]
		if record.isHandedOver(index) || kept && place.vacated.IsZero() {
			continue
		}
		end := capped
		if kept {
			end = place.vacated.Add(booking)
		}
		if p.now.Before(end) {
			p.wakeBy(end)
		} else {
			record.giveUp(index)
		}
	}
}

// findReturns sets p.returning, and takes the node from each kept place that is done with it.
func (r *reconciler) findReturns(ctx context.Context, p *pass, record *handOverRecord) error {
	var nodes map[token]*corev1.Node
	p.returning = map[int]*corev1.Node{}
	for index, pod := range p.keptPlaceholders(record) {
		if nodes == nil {
			var list corev1.NodeList
			if err := r.cached.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
				return fmt.Errorf("listing nodes: %w", err)
			}
			nodes = make(map[token]*corev1.Node, len(list.Items))
			for i := range list.Items {
				nodes[tokenOf(list.Items[i].Name)] = &list.Items[i]
			}
		}
		if pod != nil && r.inFlight.has(deletionOf(pod)) {
			pod = nil
		}
		place := record.places[index]
		returns, err := r.mayReturn(ctx, p, place, pod, nodes[place.node])
		if err != nil {
			return err
		}
		if returns {
			p.returning[index] = nodes[place.node]
		} else {
			place.node, place.vacated = "", cmp.Or(place.vacated, p.now.Truncate(time.Second))
			record.places[index] = place
		}
	}
	return nil
}

// keptPlaceholders maps each kept place that still names a node to its placeholder, which is nil if there is none.
func (p *pass) keptPlaceholders(record *handOverRecord) map[int]*corev1.Pod {
	kept := map[int]*corev1.Pod{}
	for index, place := range record.places {
		if !record.isHandedOver(index) && place.node != "" {
			kept[index] = nil
		}
	}
	if len(kept) == 0 {
		return nil
	}
	existing := make(map[string]*corev1.Pod, len(p.pods))
	for _, pod := range p.pods {
		existing[pod.Name] = pod
	}
	for slot := range slotsOf(p.request) {
		if _, ok := kept[slot.index]; ok {
			kept[slot.index] = existing[slot.name]
		}
	}
	return kept
}
