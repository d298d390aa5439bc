package work

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

var (
	applied       = finding{reason: v1alpha1.ReasonApplied}
	replicasField = fieldpath.MustParse("spec.replicas")
)

// item is a manifest on its way through a pass.
type item struct {
	rules.Manifest
	id       v1alpha1.MemberObject
	resource member.Resource
	desired  *unstructured.Unstructured
	// object is the Work's own object on the member, or nil.
	object *unstructured.Unstructured
	// unwatched says why changes to the object would go unseen.
	unwatched error
	// outcome is empty while the manifest is due to be applied.
	outcome finding
	role    workpods.Role
	result  healthResult
}

func (it *item) due() bool { return it.outcome == finding{} }

// list makes the items. The inventory tells which are cluster-scoped until the member has been asked.
func (p *pass) list(manifests []rules.Manifest) {
	p.mask, p.manifests.All = rules.NewMask(manifests), manifests
	for _, m := range manifests {
		it := &item{Manifest: m, id: m.Identifier().MemberObject, role: p.manifests.RoleOf(m)}
		unscoped := it.id
		unscoped.Namespace = ""
		if _, known := p.inventory[keyOf(unscoped)]; known {
			it.id = unscoped
		}
		p.items = append(p.items, it)
	}
}

// apply gives every item an outcome. One that fails holds up only those that need it.
func (p *pass) apply(ctx context.Context) error {
	first := map[v1alpha1.MemberObject]*item{}
	for _, it := range p.items {
		if p.endingOf(it) != nil {
			it.outcome = p.inspectEnded(ctx, it)
			continue
		}
		it.outcome = p.resolve(ctx, it)
		if !it.due() {
			continue
		}
		if duplicate := first[keyOf(it.id)]; duplicate != nil {
			it.outcome = findingf(v1alpha1.ReasonInvalidSpec, "%s is cluster-scoped, so this is also %s; remove one", it.id.Kind, duplicate.Path())
			continue
		}
		first[keyOf(it.id)] = it
		it.outcome = p.inspect(ctx, it)
	}
	due := slices.DeleteFunc(slices.Clone(p.items), func(it *item) bool { return !it.due() })
	slices.SortStableFunc(due, func(a, b *item) int { return cmp.Compare(stageOf(a.id), stageOf(b.id)) })
	if err := p.record(ctx, due); err != nil {
		return err
	}
	for _, it := range due {
		if !it.due() {
			continue
		}
		if err := p.confirm(ctx); err != nil {
			return err
		}
		it.outcome = p.write(ctx, it)
	}
	return nil
}

// toApply leaves out what Kubernetes' controllers have taken over, and reports whether there is any. An edit
// still sets the replicas, unless the Work has an autoscaler for them: one that is gone would own them for ever.
func (p *pass) toApply(it *item) (*unstructured.Unstructured, bool) {
	desired, controlled := member.WithoutControlled(it.desired, it.object)
	if replicas := replicasField.Get(it.desired.Object); controlled && replicas != nil && (!p.wasApplied(it) || p.isScalerLeaving()) && !p.manifests.IsScaled(it.Manifest) {
		desired.Object = replicasField.With(desired.Object, replicas)
	}
	return desired, controlled
}

// takesReplicasBack reports whether an object still has the replicas of an autoscaler that has left the Work.
func (p *pass) takesReplicasBack(it *item) bool {
	stated := replicasField.Get(it.desired.Object)
	return it.role == workpods.LongRunning && stated != nil && !reflect.DeepEqual(stated, replicasField.Get(it.object.Object)) &&
		p.isScalerLeaving() && !p.manifests.IsScaled(it.Manifest)
}

// record stores an entry for each object that is about to be written and has none, so that
// neither a crash nor a change to the Work can lose track of one.
func (p *pass) record(ctx context.Context, due []*item) error {
	changed := false
	for _, it := range due {
		entry, known := p.inventory[keyOf(it.id)]
		switch recreated := it.object == nil && (entry.UID != "" || entry.Hash != ""); {
		case known && !recreated:
			continue
		case !known && len(p.inventory) >= v1alpha1.MaxInventory:
			it.outcome = p.failed(it.id, finding{v1alpha1.ReasonWaiting, "waits for objects that have left the list to be deleted"})
			continue
		}
		next := v1alpha1.InventoryEntry{MemberObject: it.id, UnansweredSince: now(), RolledOutGeneration: entry.RolledOutGeneration}
		if !known && it.object == nil && it.role != workpods.Other {
			next.RolledOutGeneration = p.work.Generation
		}
		p.inventory.put(next)
		changed = true
	}
	if !changed {
		return nil
	}
	p.work.Status.Inventory = p.inventory.entries()
	err := commit.Status(ctx, p.client, p.work)
	p.confirmed = err == nil
	return err
}

func (p *pass) write(ctx context.Context, it *item) finding {
	entry := p.inventory[keyOf(it.id)]
	defer func() { p.inventory.put(entry) }()
	for _, other := range p.items {
		if other.outcome != applied && it.Needs(other.Manifest) {
			entry.UnansweredSince = p.unansweredSince(it)
			return findingf(v1alpha1.ReasonWaiting, "waits until %s, the %s %q, is applied", other.Path(), other.id.Kind, other.id.Name)
		}
	}
	desired, _ := p.toApply(it)
	object, err := p.tenant.Apply(ctx, it.resource, desired, it.object)
	if err != nil {
		failure := failureOf(err)
		entry.UnansweredSince = p.unansweredSince(it)
		if failure.reason == v1alpha1.ReasonMemberError && it.object == nil {
			entry.UnansweredSince = now()
		}
		return p.failed(it.id, failure)
	}
	p.pacer.record(it.id, finding{})
	p.recordRepair(it)
	it.object = object
	entry = appliedEntry(entry, it)
	return applied
}

// unansweredSince returns the time of a create from before this pass that got no answer, and may still land.
func (p *pass) unansweredSince(it *item) *metav1.Time {
	for _, entry := range p.before.Inventory {
		if keyOf(entry.MemberObject) == keyOf(it.id) {
			return entry.UnansweredSince
		}
	}
	return nil
}

// now returns the time in whole seconds, as it will be stored.
func now() *metav1.Time { return new(metav1.Now().Rfc3339Copy()) }
