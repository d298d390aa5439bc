package budget

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// +kubebuilder:rbac:groups=usher.dev,resources=works,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=works,verbs=list;watch

// WorkKind charges a Work for the requests, proxies and pools that it carries.
var WorkKind = Kind{
	GroupVersionKind: v1alpha1.GroupVersion.WithKind("Work"), Resource: kinds.Works.Resource,
	charge: chargedBy(func(ctx context.Context, w *v1alpha1.Work) (Charge, error) {
		return Charge{Resources: WorkRecordOf(ctx, w).Held(w.Status.Inventory)}, nil
	}),
}

// WorkRecord has the share of each request and proxy of a Work, by kind/namespace/name. It is
// stored, in the annotation v1alpha1.AnnotationDemand, so its JSON may gain fields but never change one.
type WorkRecord struct {
	// Listed are among the manifests.
	Listed map[string]WorkShare `json:"listed,omitempty"`
	// Leaving have left them, and count for as long as the member may have them.
	Leaving map[string]WorkShare `json:"leaving,omitempty"`
}

// WorkShare is what one manifest holds.
type WorkShare struct {
	Resources corev1.ResourceList `json:"resources"`
	// Claims means that it also has DRA claims, whose devices are not in Resources.
	Claims bool `json:"claims,omitempty"`
}

// NewWorkRecord works out the record of a Work that replaces old, which is nil on a create. What the
// member may have keeps at least the share that it had: editing its manifest cannot shrink a
// request, or make a proxy External.
func NewWorkRecord(ctx context.Context, w, old *v1alpha1.Work) *WorkRecord {
	record := &WorkRecord{Listed: map[string]WorkShare{}, Leaving: map[string]WorkShare{}}
	manifests, _ := work.Decode(w)
	for _, m := range manifests {
		if share := shareOf(ctx, m, manifests); share.Resources != nil {
			record.Listed[shareName(m.Identifier().MemberObject)] = share
		}
	}
	if old == nil {
		return record
	}
	before := WorkRecordOf(ctx, old)
	for _, entry := range old.Status.Inventory {
		name := shareName(entry.MemberObject)
		had, ok := before.share(name)
		if has, listed := record.Listed[name]; ok && listed {
			record.Listed[name] = WorkShare{pod.AddResources(had.Resources, Growth(had.Resources, has.Resources)), had.Claims || has.Claims}
		} else if ok {
			record.Leaving[name] = had
		}
	}
	return record
}

// shareOf has no resources for a manifest that is malformed, which admission and the member both refuse.
func shareOf(ctx context.Context, m work.Manifest, all []work.Manifest) WorkShare {
	switch m.GroupKind() {
	case ProxyKind.GroupKind():
		if proxy := (&v1alpha1.Proxy{}); quantity.FromUnstructured(m.Object, proxy) == nil {
			proxy.Spec.Provider = "" // It is one of the member's, whatever its name.
			charge, _ := ProxyKind.charge(ctx, proxy)
			return WorkShare{Resources: charge.Resources}
		}
	case pool.Kind.GroupKind():
		if p := (&v1alpha1.ProxyPool{}); quantity.FromUnstructured(m.Object, p) == nil && pool.Replicas(p) > 0 {
			return WorkShare{Resources: pod.Times(ProxyCharge("").Resources, int64(pool.Replicas(p)))}
		}
	case work.RequestKind:
		request := &provreqv1.ProvisioningRequest{}
		if quantity.FromUnstructured(m.Object, request) != nil {
			break
		}
		pods := pod.Factory{Reader: work.References{Manifests: all, Namespace: m.Namespace}, Namespace: m.Namespace}
		if sets, _, err := pods.SetsOf(ctx, request); err == nil {
			return workShareOf(sets)
		}
	}
	return WorkShare{}
}

// workShareOf notes claims, whose devices only the member's DeviceClasses could name.
func workShareOf(sets []pod.Set) WorkShare {
	share := WorkShare{Resources: corev1.ResourceList{}}
	for _, set := range sets {
		share.Resources = pod.AddResources(share.Resources, set.Requests())
		share.Claims = share.Claims || set.Pod != nil && len(set.Pod.Typed.Spec.ResourceClaims) > 0
	}
	return share
}

func shareName(o v1alpha1.MemberObject) string {
	if o.Group != v1alpha1.GroupName && o.Group != provreqv1.GroupName {
		return ""
	}
	return o.Kind + "/" + o.Namespace + "/" + o.Name
}

func (r *WorkRecord) share(name string) (WorkShare, bool) {
	if share, ok := r.Listed[name]; ok {
		return share, true
	}
	share, ok := r.Leaving[name]
	return share, ok
}

// WorkRecordOf returns a stored Work's record. One with no annotation is counted by its manifests.
func WorkRecordOf(ctx context.Context, w *v1alpha1.Work) *WorkRecord {
	record := &WorkRecord{}
	if quantity.Unmarshal([]byte(w.Annotations[v1alpha1.AnnotationDemand]), record) != nil {
		return NewWorkRecord(ctx, w, nil)
	}
	return record
}

// String is the annotation's value, and empty for a Work that needs none.
func (r *WorkRecord) String() string {
	if len(r.Listed)+len(r.Leaving) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(r)
	return string(encoded)
}

// Held is what a Work with this inventory holds, and nil if that is nothing.
func (r *WorkRecord) Held(inventory []v1alpha1.InventoryEntry) (held corev1.ResourceList) {
	for _, share := range r.Listed {
		held = pod.AddResources(held, share.Resources)
	}
	for _, entry := range inventory {
		if share, ok := r.Leaving[shareName(entry.MemberObject)]; ok {
			held = pod.AddResources(held, share.Resources)
		}
	}
	return held
}

// AddsClaims reports whether a manifest has DRA claims that it did not have before.
func (r *WorkRecord) AddsClaims(before *WorkRecord) bool {
	for name, share := range r.Listed {
		if share.Claims && !before.Listed[name].Claims {
			return true
		}
	}
	return false
}
