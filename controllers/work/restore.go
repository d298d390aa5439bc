package work

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/kube/origin"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

// ownership says which objects on the member are a Work's, and whether it may write them.
type ownership struct {
	here   origin.Installation
	origin origin.Record
	// owner is the Work as its objects' labels have it.
	owner *v1alpha1.Work
	// awaiting is set while the Work's objects are those of an installation that may still run.
	awaiting finding
}

// ownershipOf takes a nil cluster for one that does not exist.
func ownershipOf(w *v1alpha1.Work, cluster *v1alpha1.MemberCluster, here origin.Installation) ownership {
	o := ownership{here: here, origin: origin.Of(w), owner: w}
	// A Work with no member has nothing to take over.
	if w.Spec.Placement != nil && rules.ClusterOf(w) == "" {
		if o.origin.IsRestoredAs(w) {
			o.awaiting = finding{v1alpha1.ReasonRestored, "the Work may have been placed since its backup, and would then run twice; if it was not, create it anew"}
		}
		return o
	}
	if from := o.origin.Installation; from == "" || from == here || cluster != nil && slices.Contains(here.InCharge(cluster), from) {
		return o
	}
	o.owner = &v1alpha1.Work{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, UID: o.origin.UID()}}
	o.awaiting = findingf(v1alpha1.ReasonRestored, "the Work was restored from the installation %s, so Usher writes nothing to the member; %s",
		o.origin.Installation, origin.TakeOverAdvice(kinds.MemberClusters.Resource, rules.ClusterOf(w)))
	return o
}

func (p *pass) findOwnership(ctx context.Context) error {
	here, err := p.identity.Get(ctx)
	if err != nil {
		return err
	}
	cluster, err := p.cluster(ctx)
	p.ownership = ownershipOf(p.work, cluster, here)
	return err
}

// owns reports whether an object is the Work's. Losing the label, as by kubectl replace, is only drift. The
// label of an earlier life counts only beside the Work's own name, which no other namespace can have.
func (o *ownership) owns(w *v1alpha1.Work, entry v1alpha1.InventoryEntry, object *unstructured.Unstructured) bool {
	label := member.Owner(object)
	if label == "" {
		return entry.UID != "" && entry.UID == object.GetUID()
	}
	return label == w.UID || slices.Contains(o.origin.UIDs, label) && object.GetAnnotations()[v1alpha1.AnnotationWork] == w.Namespace+"/"+w.Name
}

// recordOrigin notes the Work's UID, its cluster and what must not run again, where a backup keeps them. That takes
// the webhooks, and a Work must be looked after without them, so a failure is only tried again.
func (p *pass) recordOrigin(ctx context.Context) error {
	if p.awaiting != (finding{}) {
		return nil
	}
	record := origin.New(p.work, p.here).Remembering(p.origin)
	for _, it := range p.items {
		if entry := p.inventory[keyOf(it.id)]; it.ends() && (entry.UID != "" || entry.Ending != nil) {
			started := v1alpha1.InventoryEntry{MemberObject: entry.MemberObject, UID: entry.UID, Ending: entry.Ending}
			if entry.Ending != nil {
				started.ActiveSince = entry.ActiveSince
			}
			record.Started = append(record.Started, started)
		}
	}
	if p.work.Spec.Cluster == "" {
		record.Cluster = p.clusterName
	}
	err := origin.Store(ctx, p.client, p.work, record)
	if err != nil && !errors.Is(err, commit.ErrStale) {
		log.FromContext(ctx).Error(err, "A Work from a backup would not find its objects; trying again")
		p.retry(maxPause)
		return nil
	}
	return err
}

// assumeInventory is for a restored Work that is deleted before it has seen the member. Any of its manifests
// may have an object there.
func (p *pass) assumeInventory() {
	seen := slices.ContainsFunc(p.before.Inventory, func(entry v1alpha1.InventoryEntry) bool {
		return entry.Hash != "" || !slices.ContainsFunc(p.origin.Started, func(started v1alpha1.InventoryEntry) bool { return started.MemberObject == entry.MemberObject })
	})
	if seen || !slices.ContainsFunc(p.origin.UIDs, func(uid types.UID) bool { return uid != p.work.UID }) {
		return
	}
	for _, it := range p.items {
		if _, known := p.inventory[keyOf(it.id)]; !known {
			p.inventory.put(v1alpha1.InventoryEntry{MemberObject: it.id})
		}
	}
}

// writeObstacle says why nothing may be written to the member, if that is so.
func (p *pass) writeObstacle() finding {
	if p.work.Spec.Suspend {
		return finding{v1alpha1.ReasonSuspended, "the Work is suspended; set spec.suspend: false"}
	}
	return p.awaiting
}

// inspectWithoutWriting is the outcome for an item that the inventory does not show to be applied, while
// nothing may be written. A restore has lost the inventory, so the member is asked in a dry run.
func (p *pass) inspectWithoutWriting(ctx context.Context, it *item, entry v1alpha1.InventoryEntry) finding {
	// The watch does not see an object that has lost its label.
	p.retry(maxPause)
	if it.object != nil && entry.UID == "" {
		entry = v1alpha1.InventoryEntry{MemberObject: it.id, UID: it.object.GetUID()}
		p.inventory.put(entry)
	}
	if it.object != nil && p.awaiting != (finding{}) {
		desired, _ := member.WithoutControlled(it.desired, it.object)
		if same, err := p.tenant.Matches(ctx, it.resource, desired); err != nil {
			return p.failed(it.id, failureOf(err))
		} else if same {
			p.inventory.put(appliedEntry(entry, it))
			return applied
		}
	}
	obstacle := p.writeObstacle()
	return finding{obstacle.reason, "the member differs from the manifest, and " + obstacle.message}
}

// takeOver answers an administrator's request to take over the installations that a cluster's Works were
// restored from. The cache may not have all of those yet.
func (r *clusterReconciler) takeOver(ctx context.Context, cluster *v1alpha1.MemberCluster) error {
	if !origin.TakeOverRequested(cluster) {
		return nil
	}
	here, err := r.identity.Get(ctx)
	if err != nil {
		return err
	}
	works, err := r.storedWorksOn(ctx, cluster.Name)
	if err != nil {
		return err
	}
	named := make([]origin.Installation, len(works))
	for i := range works {
		named[i] = origin.Of(&works[i]).Installation
	}
	return here.TakeOver(ctx, r.client, cluster, named)
}
