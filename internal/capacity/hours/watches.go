package hours

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/reserve/placeholder"
	"github.com/usher-k8s/usher/internal/kube/condition"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// watches is how many subscribers a Meter has.
const watches = 4

// Pods is the meter's subscriber to all pods.
func (m *Meter) Pods() trimcache.Subscriber[corev1.Pod] {
	return &subscriber[corev1.Pod]{m, "pods", m.seePod, []source{ofPod, ofPlaceholder}}
}

// Requests is its subscriber to all requests.
func (m *Meter) Requests() trimcache.Subscriber[provreqv1.ProvisioningRequest] {
	return &subscriber[provreqv1.ProvisioningRequest]{m, "requests", m.seeRequest, []source{ofBooking}}
}

// Proxies is its subscriber to all proxies.
func (m *Meter) Proxies() trimcache.Subscriber[v1alpha1.Proxy] {
	return &subscriber[v1alpha1.Proxy]{m, "proxies", m.seeProxy, []source{ofProxy}}
}

// Works is its subscriber to all Works.
func (m *Meter) Works() trimcache.Subscriber[v1alpha1.Work] {
	return &subscriber[v1alpha1.Work]{m, "works", m.seeWork, []source{ofWork}}
}

type subscriber[O any] struct {
	meter *Meter
	name  string
	// see returns nil for an object that has held nothing.
	see     func(*O) *sighting
	sources []source
}

func (s *subscriber[O]) Trim(object *O) any {
	if seen := s.see(object); seen != nil {
		return seen
	}
	return nil
}

func (s *subscriber[O]) Replace(listing []any, _ string) error {
	s.meter.replace(s.name, listing, s.sources...)
	return nil
}

func (s *subscriber[O]) Update(object any) error { return s.take(object, false) }
func (s *subscriber[O]) Delete(object any) error { return s.take(object, true) }
func (*subscriber[O]) Bookmark(string) error     { return nil }

func (s *subscriber[O]) take(object any, deleted bool) error {
	if seen := s.see(object.(*O)); seen != nil {
		if deleted && !seen.over {
			seen.over, seen.lastWrite = true, 0
		}
		s.meter.apply(func(u *budget.Usage, now int64) { s.meter.see(u, seen, now) })
	}
	return nil
}

func unix(t metav1.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

// seePod counts a pod from its binding until its last container ended, or else until it is gone. A placeholder
// counts in its request's namespace.
func (m *Meter) seePod(p *corev1.Pod) *sighting {
	if p.Spec.NodeName == "" {
		return nil
	}
	s := &sighting{namespace: p.Namespace, uid: p.UID, workload: budget.WorkloadOf(p), from: unix(p.CreationTimestamp), over: podutil.IsPodTerminal(p)}
	if _, scheduled := podutil.GetPodCondition(&p.Status, corev1.PodScheduled); scheduled != nil && scheduled.Status == corev1.ConditionTrue {
		s.from = max(s.from, unix(scheduled.LastTransitionTime))
	}
	running := *p
	running.Status.Phase = corev1.PodRunning
	charge := budget.PodCharge(&running)
	s.holding, s.request = m.holdingOf(p, charge), charge.Request
	if owner, ok := placeholder.OwnerOf(p); ok && p.Namespace == m.placeholders {
		s.namespace, s.source, s.workload = owner.Key.Namespace, ofPlaceholder, budget.Reference{Kind: budget.RequestKind.Kind, Name: owner.Key.Name}
	}
	if !s.over {
		return s
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if ended := status.State.Terminated; ended != nil {
			s.to = max(s.to, unix(ended.FinishedAt))
		}
	}
	for _, c := range p.Status.Conditions {
		s.lastWrite = max(s.lastWrite, unix(c.LastTransitionTime))
	}
	for _, write := range p.ManagedFields {
		if write.Subresource == "status" && write.Time != nil {
			s.lastWrite = max(s.lastWrite, unix(*write.Time))
		}
	}
	return s
}

// seeRequest counts what an autoscaler books. Usher's own class has placeholders, and a check holds nothing.
func (m *Meter) seeRequest(r *provreqv1.ProvisioningRequest) *sighting {
	provisioned, record := condition.Get(r.Status.Conditions, provreqv1.Provisioned), budget.RecordOf(r)
	class := r.Spec.ProvisioningClassName
	if class == v1alpha1.ReserveClass || class == provreqv1.ProvisioningClassCheckCapacity || record == nil {
		return nil
	}
	s := &sighting{
		namespace: r.Namespace, uid: r.UID, source: ofBooking, workload: budget.Reference{Kind: budget.RequestKind.Kind, Name: r.Name}, request: r.Name,
		holding: m.holdingOf(r, budget.Charge{Resources: record.Resources, Placed: record.Placed}), over: !budget.Counts(r),
	}
	if provisioned.Status == metav1.ConditionTrue {
		s.from = unix(provisioned.LastTransitionTime)
	}
	for _, ending := range []string{provreqv1.Failed, provreqv1.BookingExpired, provreqv1.CapacityRevoked} {
		if c := condition.Get(r.Status.Conditions, ending); c.Status == metav1.ConditionTrue {
			s.to = min(cmp.Or(s.to, unix(c.LastTransitionTime)), unix(c.LastTransitionTime))
		}
	}
	return s
}

// seeProxy counts a Managed proxy for as long as a budget charges it.
func (m *Meter) seeProxy(p *v1alpha1.Proxy) *sighting {
	h, _ := budget.ProxyKind.HolderOf(context.Background(), p) // A proxy's charge cannot fail.
	if h.Resources == nil {
		return nil
	}
	return &sighting{
		namespace: p.Namespace, uid: p.UID, source: ofProxy, from: unix(p.CreationTimestamp), holding: m.holdingOf(p, h.Charge),
		workload: cmp.Or(h.Workload, budget.Reference{Kind: budget.ProxyKind.Kind, Name: p.Name}),
	}
}

// seeWork counts the shares of a Work's objects that are active on its member. That changes as a resize
// would, so one that has none is still seen.
func (m *Meter) seeWork(w *v1alpha1.Work) *sighting {
	s := &sighting{
		namespace: w.Namespace, uid: w.UID, source: ofWork, from: unix(w.CreationTimestamp), workload: budget.Reference{Kind: budget.WorkKind.Kind, Name: w.Name},
		holding: m.holdingOf(w, budget.WorkRecordOf(context.Background(), w).Spending(w.Status.Inventory)),
	}
	for _, entry := range w.Status.Inventory {
		if entry.ActiveSince != nil {
			s.from = max(s.from, unix(*entry.ActiveSince))
		}
	}
	return s
}
