package gang

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

// member is what the controller keeps of a gang's pod. One that has failed or is being deleted is none.
type member struct {
	types.NamespacedName
	uid     types.UID
	created time.Time
	labels  labels.Set
	phase   phase
	// request is the one that it consumes, if any.
	request string
	shape   gang.Shape
	// containers has what each one asks for.
	containers map[string]corev1.ResourceList

	// These are set while it waits. A pod with no controller is its own owner.
	owner  gang.Ref
	charge budget.Charge
	// otherGate is a scheduling gate that someone else must lift.
	otherGate string
}

type phase int

const (
	// waiting is behind the gang's gate.
	waiting phase = iota
	// starting is past that gate, and has no node yet.
	starting
	running
	succeeded
)

// byOwner indexes a waiting member by its controller, and any other by its gang's workload.
const byOwner = "owner"

func ownerKey(namespace string, uid types.UID) string { return namespace + "/" + string(uid) }

func (m *member) ownerUID() types.UID {
	return cmp.Or(m.owner.UID, types.UID(m.labels[v1alpha1.LabelGangUID]))
}

func newMemberStore() *trimcache.Store[corev1.Pod, member] {
	return trimcache.NewStore(memberOf, trimcache.Indexes[member]{byOwner: func(m *member) string { return ownerKey(m.Namespace, m.ownerUID()) }})
}

// memberOf returns nil for a pod that is no member.
func memberOf(p *corev1.Pod) *member {
	gated := gang.IsGated(&p.Spec)
	if !gated && p.Labels[v1alpha1.LabelGangUID] == "" || p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodFailed {
		return nil
	}
	m := &member{
		NamespacedName: client.ObjectKeyFromObject(p), uid: p.UID, created: p.CreationTimestamp.Time, labels: p.Labels,
		request: budget.Consumed(p.Annotations), shape: gang.ShapeOf(&p.Spec), containers: containersOf(&p.Spec),
	}
	switch {
	case gated:
		m.owner = cmp.Or(gang.ControllerOf(p), gang.Ref{GroupVersionKind: budget.PodKind.GroupVersionKind, NamespacedName: m.NamespacedName, UID: p.UID})
		m.charge, m.otherGate = chargeOf(p), gang.OtherGate(&p.Spec)
	case p.Status.Phase == corev1.PodSucceeded:
		m.phase = succeeded
	case p.Spec.NodeName == "":
		m.phase = starting
	default:
		m.phase = running
	}
	return m
}

// chargeOf is what a pod will hold once it may start.
func chargeOf(p *corev1.Pod) budget.Charge {
	charge := budget.PodCharge(p)
	charge.Gated, charge.Request = false, ""
	return charge
}

func containersOf(spec *corev1.PodSpec) map[string]corev1.ResourceList {
	containers := make(map[string]corev1.ResourceList, len(spec.Containers))
	for i := range spec.Containers {
		containers[spec.Containers[i].Name] = pod.Requests(&corev1.PodSpec{Containers: spec.Containers[i : i+1]})
	}
	return containers
}

// membersOf returns the members of a workload, oldest first, with what the store does not show yet.
func (r *reconciler) membersOf(s *state) []*member {
	var members []*member
	for _, owner := range s.podOwners() {
		owned := r.members.ByIndex(byOwner, ownerKey(s.Namespace, owner.UID))
		if len(owned) == 0 {
			s.forgetPodOwner(owner)
		}
		members = append(members, owned...)
	}
	members = append(members, r.members.ByIndex(byOwner, ownerKey(s.Namespace, s.UID))...)
	// A member that moves from one index to the other while they are read is seen twice.
	slices.SortFunc(members, func(a, b *member) int {
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.Name, b.Name), cmp.Compare(a.phase, b.phase))
	})
	members = slices.CompactFunc(members, func(a, b *member) bool { return a.uid == b.uid })

	lifted := map[types.UID]string{}
	for i, m := range members {
		if request, ok := s.lifted[m.uid]; ok && m.phase == waiting {
			started := *m
			started.phase, started.request = starting, request
			members[i], lifted[m.uid] = &started, request
		}
	}
	s.lifted = lifted
	return members
}

func waitingOf(members []*member) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.phase != waiting })
}
