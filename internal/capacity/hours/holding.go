package hours

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/device"
)

// holding is what some spans hold. Pods that are alike share one, unless they have devices on different nodes.
type holding struct {
	charge budget.Charge
	// These two are for a pod's claims.
	namespace string
	uid       types.UID
	// onMember is set for a Work's, whose nodes are never known.
	onMember bool

	// own has each device under all of its names, and shared the devices of each claim that others may name too.
	own    corev1.ResourceList
	shared map[string]corev1.ResourceList
	// settled means that those were worked out while the cluster had all that they depend on.
	settled bool
}

// holdingOf returns a holding that may be yet to be resolved. Sharing them also keeps a listing small.
func (m *Meter) holdingOf(object metav1.Object, charge budget.Charge) *holding {
	_, onMember := object.(*v1alpha1.Work)
	h := &holding{charge: charge, onMember: onMember}
	h.charge.Request, h.charge.Seconds = "", 0
	if len(charge.Claims) > 0 {
		h.namespace, h.uid = object.GetNamespace(), object.GetUID()
		return h
	}
	key, _ := json.Marshal([]any{charge.Resources, charge.Placement, charge.Placed, onMember})
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.holdings[string(key)]; known != nil {
		return known
	}
	m.holdings[string(key)] = h
	return h
}

// resolve keeps the classes that it has found once a pod's node is gone, and a claim's devices once that is.
func (h *holding) resolve(u *budget.Usage) {
	certain := u.HasListed() && (!h.charge.Bound || !h.charge.HasDevices() || u.Get(budget.Key{Resource: budget.Nodes, Name: h.charge.Placement.NodeName}) != nil)
	if h.settled && !certain {
		return
	}
	own, shared := u.Resolve(h.namespace, h.uid, h.charge)
	if h.settled && len(h.charge.Claims) > 0 {
		own = quota.Max(own, h.own)
		for claim, devices := range h.shared {
			shared[claim] = quota.Max(shared[claim], devices)
		}
	}
	// With no node to go by, a budget counts a device in each class that it could be of. It was used in only one.
	// A Work spends in all of them, or naming no class would cost it none.
	if !h.onMember && (!certain || !h.charge.Bound) && classCount(own) > 1 {
		own = maps.Clone(own)
		maps.DeleteFunc(own, func(name corev1.ResourceName, _ quantity) bool { return device.IsGPUClass(name) })
	}
	if len(shared) == 0 {
		shared = nil
	}
	h.own, h.shared, h.settled = own, shared, certain
}

func classCount(list corev1.ResourceList) (count int) {
	for name := range list {
		if device.IsGPUClass(name) {
			count++
		}
	}
	return count
}
