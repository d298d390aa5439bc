package work

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

var applied = finding{reason: v1alpha1.ReasonApplied}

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
}

func (it *item) due() bool { return it.outcome == finding{} }

// list makes the items. The inventory tells which are cluster-scoped until the member has been asked.
func (p *pass) list(manifests []rules.Manifest) {
	p.mask = rules.NewMask(manifests)
	for _, m := range manifests {
		it := &item{Manifest: m, id: m.Identifier().MemberObject}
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

// resolve finds the item's resource, and watches it.
func (p *pass) resolve(ctx context.Context, it *item) finding {
	var err error
	it.resource, err = p.connection.Resolve(ctx, kindOf(it.id))
	if errors.Is(err, member.ErrNotServed) {
		outcome := findingf(v1alpha1.ReasonKindNotServed,
			"the member does not serve %s in %s; correct them, or install the kind's CRD", it.id.Kind, it.GetAPIVersion())
		if i := slices.IndexFunc(p.items, func(other *item) bool { return other.Defines(it.GroupKind()) }); i >= 0 {
			outcome = findingf(v1alpha1.ReasonWaiting, "waits until the member serves %s in %s, from %s", it.id.Kind, it.GetAPIVersion(), p.items[i].Path())
		}
		// The pause is the kind's and not the object's, so the object is applied as soon as its kind is served.
		p.failed(v1alpha1.MemberObject{Group: it.id.Group, Version: it.id.Version, Kind: it.id.Kind}, finding{})
		return outcome
	} else if err != nil {
		if failure, paused := p.lastFailure(it.id); paused {
			return failure
		}
		return p.failed(it.id, finding{v1alpha1.ReasonMemberError, member.Describe(err)})
	}
	it.id.Namespace = ""
	if it.resource.Namespaced {
		it.id.Namespace = it.Namespace
	}
	it.desired = it.Desired(p.owner, it.id.Namespace)
	p.watch(it.resource)
	return finding{}
}

// inspect finds the item's object. It returns no finding if the object is to be written, and otherwise
// the reason not to. Only an object that the watch shows to be unchanged is not read, as the tenant.
func (p *pass) inspect(ctx context.Context, it *item) finding {
	entry := p.inventory[keyOf(it.id)]
	settled := func() bool { return it.object != nil && hash(it.desired, it.object) == entry.Hash }
	var watched *unstructured.Unstructured
	watched, it.unwatched = p.connection.Watched(p.owner.UID, it.resource, it.id.Namespace, it.id.Name)
	if it.unwatched != nil {
		p.retry(maxPause)
	} else if isUpToDate(entry, watched) {
		it.object = watched
	}
	if settled() {
		return applied
	}
	if failure, paused := p.lastFailure(it.id); paused {
		return failure
	}
	object, err := p.tenant.Get(ctx, it.resource, it.id.Namespace, it.id.Name)
	if err != nil {
		return p.failed(it.id, failureOf(err))
	}
	if object != nil && !p.owns(p.work, entry, object) {
		it.object = nil
		delete(p.inventory, keyOf(it.id))
		return p.failed(it.id, finding{v1alpha1.ReasonNotOwned,
			"an object of this name exists on the member and is not this Work's; delete it there, or use another name"})
	}
	it.object = object
	switch wait, _ := p.pacer.wait(it.id); {
	case settled():
		return applied
	case p.writeObstacle() != finding{}:
		return p.inspectWithoutWriting(ctx, it, entry)
	case wait > 0 && entry.Hash != "":
		p.retry(wait)
		return finding{v1alpha1.ReasonDrifted,
			"it was changed or deleted again on the member, so Usher pauses before the repair; leave out any field that a controller sets"}
	case it.ReplacesTemplate(object):
		if obstacle := p.checkTemplateUnused(ctx, it.id); obstacle != (finding{}) {
			return p.failed(it.id, obstacle)
		}
	}
	return finding{}
}

// record stores an entry for each object that is about to be written and has none, so that
// neither a crash nor a change to the Work can lose track of one.
func (p *pass) record(ctx context.Context, due []*item) error {
	changed := false
	for _, it := range due {
		entry, known := p.inventory[keyOf(it.id)]
		switch recreated := it.object == nil && entry.UID != ""; {
		case known && !recreated:
			continue
		case !known && len(p.inventory) >= v1alpha1.MaxInventory:
			it.outcome = p.failed(it.id, finding{v1alpha1.ReasonWaiting, "waits for objects that have left the list to be deleted"})
			continue
		}
		p.inventory.put(v1alpha1.InventoryEntry{MemberObject: it.id, UnansweredSince: now()})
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
	object, err := p.tenant.Apply(ctx, it.resource, it.desired, it.object)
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
	entry = appliedEntry(it)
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

// failureOf tells the member's refusal from a failure to get its answer. The status code cannot:
// a field that does not exist is a 500.
func failureOf(err error) finding {
	var status apierrors.APIStatus
	switch {
	case apierrors.IsConflict(err):
		return finding{v1alpha1.ReasonWaiting, "the object changed on the member meanwhile, so Usher will look again"}
	case !errors.As(err, &status), apierrors.IsUnexpectedServerError(err), apierrors.IsTimeout(err), apierrors.IsServerTimeout(err),
		apierrors.IsServiceUnavailable(err), apierrors.IsTooManyRequests(err), apierrors.IsUnauthorized(err):
		return finding{v1alpha1.ReasonMemberError, member.Describe(err)}
	}
	return finding{v1alpha1.ReasonRefused, err.Error()}
}
