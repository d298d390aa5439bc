package work

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/member"
)

// resolve finds the item's resource, and watches it.
func (p *pass) resolve(ctx context.Context, it *item) finding {
	var err error
	it.resource, err = p.connection.Resolve(ctx, kindOf(it.id))
	if errors.Is(err, member.ErrNotServed) {
		p.inventory.deactivate(it.id)
		outcome := findingf(v1alpha1.ReasonKindNotServed,
			"the member does not serve %s in %s; correct its kind and apiVersion, or install the kind's CRD", it.id.Kind, it.GetAPIVersion())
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
	settled := func() bool {
		return it.object != nil && hash(it.desired, it.object) == entry.Hash && !p.takesReplicasBack(it)
	}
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
	if it.ends() && entry.UID != "" && (object == nil || !p.owns(p.work, entry, object)) {
		it.object = nil
		if outcome := p.inspectGone(ctx, it, entry, watched != nil && watched.GetUID() == entry.UID); outcome != (finding{}) {
			return outcome
		}
		entry = p.inventory[keyOf(it.id)]
	}
	if object != nil && !p.owns(p.work, entry, object) {
		it.object = nil
		delete(p.inventory, keyOf(it.id))
		return p.failed(it.id, finding{v1alpha1.ReasonNotOwned,
			"an object of this name exists on the member and is not this Work's; delete it there, or use another name"})
	}
	it.object = object
	if object == nil {
		p.inventory.deactivate(it.id)
	}
	if settled() {
		return applied
	}
	return p.inspectChanged(ctx, it, entry)
}

// inspectChanged is for an object that is missing, or not as it was applied.
func (p *pass) inspectChanged(ctx context.Context, it *item, entry v1alpha1.InventoryEntry) finding {
	desired, controlled := p.toApply(it)
	if controlled && it.object != nil && entry.UID == it.object.GetUID() {
		if same, err := p.tenant.Matches(ctx, it.resource, desired); err == nil && same {
			p.inventory.put(appliedEntry(entry, it))
			return applied
		}
	}
	switch wait, _ := p.pacer.wait(it.id); {
	case p.writeObstacle() != finding{}:
		return p.inspectWithoutWriting(ctx, it, entry)
	case wait > 0 && entry.Hash != "":
		p.retry(wait)
		return finding{v1alpha1.ReasonDrifted,
			"it was changed or deleted again on the member, so Usher pauses before the repair; leave out any field that an operator sets"}
	case it.ReplacesTemplate(it.object):
		if obstacle := p.checkTemplateUnused(ctx, it.id); obstacle != (finding{}) {
			return p.failed(it.id, obstacle)
		}
	}
	return finding{}
}
