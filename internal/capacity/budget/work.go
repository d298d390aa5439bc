package budget

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/origin"
	"github.com/usher-k8s/usher/internal/kube/quantity"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// +kubebuilder:rbac:groups=usher.dev,resources=works,verbs=get;list;watch
// +kubebuilder:rbac:roleName=usher-webhooks,groups=usher.dev,resources=works,verbs=list;watch

// WorkKind charges a Work for the workloads, pods, requests, proxies and pools that it carries.
var WorkKind = Kind{
	GroupVersionKind: v1alpha1.GroupVersion.WithKind("Work"), Resource: kinds.Works.Resource,
	charge: chargedBy(func(ctx context.Context, w *v1alpha1.Work) (Charge, error) { return WorkCharge(ctx, w), nil }),
}

// WorkCharge is the charge function of WorkKind.
func WorkCharge(ctx context.Context, w *v1alpha1.Work) Charge {
	return WorkRecordOf(ctx, w).Held(work.InventoryOf(w))
}

// ChargeOfManifests is the charge of a new Work that has these manifests.
func ChargeOfManifests(ctx context.Context, manifests workpods.Manifests) Charge {
	record := &WorkRecord{Listed: map[string]WorkShare{}}
	record.addMissing(ctx, manifests)
	return record.Held(nil)
}

// maxWorkRecordSize keeps the record within an annotation. Past it, devices count as if they could land anywhere.
const maxWorkRecordSize = 96 << 10

// WorkRecord has the share of each of a Work's manifests that holds anything, by its work.Key. It is
// stored, in the annotation v1alpha1.AnnotationDemand, so its JSON may gain fields but never change one.
type WorkRecord struct {
	// Listed are among the manifests.
	Listed map[string]WorkShare `json:"listed,omitempty"`
	// Leaving have left them, and count for as long as the member may have them.
	Leaving map[string]WorkShare `json:"leaving,omitempty"`
}

// NewWorkRecord works out the record of a Work that replaces old, which is nil on a create. What the
// member may have keeps the share that it had until it has come to the new manifest. A request never does.
func NewWorkRecord(ctx context.Context, w, old *v1alpha1.Work, workloads *pod.Workloads) *WorkRecord {
	record := &WorkRecord{Listed: map[string]WorkShare{}, Leaving: map[string]WorkShare{}}
	manifests := workpods.Of(w, workloads)
	record.addMissing(ctx, manifests)
	if old != nil {
		record.keepEarlier(ctx, manifests, old)
	}
	if len(record.String()) > maxWorkRecordSize {
		for _, shares := range []map[string]WorkShare{record.Listed, record.Leaving} {
			for key, share := range shares {
				shares[key] = share.anywhere()
			}
		}
	}
	return record
}

// KeepEarlierOf takes from the record of a Work's backup what its objects held beyond their manifests.
func (r *WorkRecord) KeepEarlierOf(backup *WorkRecord) {
	for key, share := range r.Listed {
		if earlier := backup.Listed[key].Earlier; earlier != nil {
			share.Earlier, share.Until = new(earlier.larger(share)), 1
			r.Listed[key] = share
		}
	}
}

func (r *WorkRecord) addMissing(ctx context.Context, manifests workpods.Manifests) {
	for _, m := range manifests.All {
		if _, known := r.Listed[m.Key()]; known {
			continue
		}
		if share := shareOf(ctx, manifests, m); share.Resources != nil {
			r.Listed[m.Key()] = share
		}
	}
}

func (r *WorkRecord) keepEarlier(ctx context.Context, manifests workpods.Manifests, old *v1alpha1.Work) {
	before, oldManifests := WorkRecordOf(ctx, old), workpods.Of(old, manifests.Workloads)
	for key, entry := range entriesByKey(work.InventoryOf(old)) {
		had := before.shareAt(key, entry)
		has, listed := r.Listed[key]
		switch {
		case had.Resources == nil:
			continue
		case !listed:
			r.Leaving[key] = had
			continue
		}
		if m, was := work.Find(manifests.All, key), work.Find(oldManifests.All, key); was != nil {
			sizes, _ := manifests.Rollout(ctx, *m, workpods.Update{
				Before: oldManifests, Old: *was, UnderWay: entry.RolledOutGeneration < old.Generation, Replicas: had.ScaledTo,
			})
			for _, size := range sizes {
				had = had.larger(shareOfSize(size, m.Namespace))
			}
		}
		if most := had.larger(has); most.Exceeds(has) {
			has.Earlier, has.Until = &most, old.Generation+1
			r.Listed[key] = has
		}
	}
}

func entriesByKey(inventory []v1alpha1.InventoryEntry) map[string]*v1alpha1.InventoryEntry {
	entries := make(map[string]*v1alpha1.InventoryEntry, len(inventory))
	for i := range inventory {
		entries[work.Key(inventory[i].MemberObject)] = &inventory[i]
	}
	return entries
}

// shareAt is what one object holds. Its entry is nil if the member cannot have it.
func (r *WorkRecord) shareAt(key string, entry *v1alpha1.InventoryEntry) WorkShare {
	share, listed := r.Listed[key]
	switch {
	case entry != nil && entry.Ending != nil && entry.ActiveSince == nil:
		return WorkShare{}
	case entry != nil && !listed:
		return r.Leaving[key]
	case entry != nil && share.Earlier != nil && entry.RolledOutGeneration < share.Until:
		return *share.Earlier
	}
	share.Earlier, share.Until = nil, 0
	return share
}

// WorkRecordOf returns a stored Work's record. What that lacks is counted by its manifest, as for a
// Work that is older than the charges on workloads.
func WorkRecordOf(ctx context.Context, w *v1alpha1.Work) *WorkRecord {
	record := &WorkRecord{}
	if quantity.Unmarshal([]byte(w.Annotations[v1alpha1.AnnotationDemand]), record) != nil {
		record = &WorkRecord{}
	}
	if record.Listed == nil {
		record.Listed = map[string]WorkShare{}
	}
	record.addMissing(ctx, workpods.Of(w, nil))
	// A restore starts the generations again.
	for key, share := range record.Listed {
		if share.Until > w.Generation && slices.ContainsFunc(origin.Of(w).UIDs, func(uid types.UID) bool { return uid != w.UID }) {
			share.Until = 1
			record.Listed[key] = share
		}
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

// Held is the charge of a Work with this inventory.
func (r *WorkRecord) Held(inventory []v1alpha1.InventoryEntry) Charge {
	return chargeOfShares(r.Shares(inventory))
}

// Shares has what each object of a Work with this inventory holds, by its work.Key.
func (r *WorkRecord) Shares(inventory []v1alpha1.InventoryEntry) map[string]WorkShare {
	entries, shares := entriesByKey(inventory), map[string]WorkShare{}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(r.Listed)), maps.Keys(r.Leaving)) {
		if share := r.shareAt(key, entries[key]); share.Resources != nil {
			shares[key] = share
		}
	}
	return shares
}

// Spending is the part of Held that spends hours: that of the objects which are active on the member.
func (r *WorkRecord) Spending(inventory []v1alpha1.InventoryEntry) Charge {
	entries, shares := entriesByKey(inventory), r.Shares(inventory)
	maps.DeleteFunc(shares, func(key string, _ WorkShare) bool { return entries[key] == nil || entries[key].ActiveSince == nil })
	return chargeOfShares(shares)
}

// chargeOfShares adds shares up. A request holds only what the pods that consume it leave.
func chargeOfShares(shares map[string]WorkShare) (c Charge) {
	consumed := map[string]corev1.ResourceList{}
	for _, share := range shares {
		for request, resources := range share.Consumes {
			consumed[request] = pod.AddResources(consumed[request], resources)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(shares)) {
		share := shares[key].less(consumed[key])
		c.Resources = pod.AddResources(c.Resources, share.Resources)
		for _, part := range share.Placed {
			c.Placed = addPlaced(c.Placed, part, pod.AddResources)
		}
	}
	return c
}
