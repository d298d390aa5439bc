package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

// createLandingTime is how long after it was sent a create can still land: the 34 seconds that an API
// server gives it, and a margin.
const createLandingTime = time.Minute

// podsTerminating is why any workload takes a moment to go.
const podsTerminating = "its pods are terminating"

// unlisted returns the entries to prune. A namespace or CRD stays while a manifest is inside it.
func (p *pass) unlisted() []v1alpha1.InventoryEntry {
	return slices.DeleteFunc(p.inventory.entries(), func(entry v1alpha1.InventoryEntry) bool {
		return slices.ContainsFunc(p.items, func(it *item) bool {
			resource := it.resource.GroupResource()
			// With the resource unknown, any CRD of the group may be the one.
			if plural, group, _ := strings.Cut(entry.Name, "."); it.desired == nil && group == it.id.Group {
				resource.Group, resource.Resource = group, plural
			}
			return keyOf(it.id) == keyOf(entry.MemberObject) ||
				rules.Holds(kindOf(entry.MemberObject).GroupKind(), entry.Name, resource, it.id.Namespace)
		})
	})
}

// remove deletes objects, last stage first, and each stage only once the one before is gone, so
// that a controller outlives the objects that it must finalize. It reports one that is left.
func (p *pass) remove(ctx context.Context, entries []v1alpha1.InventoryEntry) (left finding, err error) {
	stage := 0
	for _, entry := range slices.Backward(entries) {
		if left != (finding{}) && stageOf(entry.MemberObject) != stage {
			break
		}
		stage = stageOf(entry.MemberObject)
		obstacle := p.writeObstacle()
		if obstacle == (finding{}) {
			obstacle, err = p.removeOne(ctx, entry)
			if err != nil {
				return finding{}, err
			}
		}
		if obstacle == (finding{}) {
			delete(p.inventory, keyOf(entry.MemberObject))
		} else if left == (finding{}) {
			left = findingf(obstacle.reason, "%s is not deleted yet: %s", nameOf(entry.MemberObject), obstacle.message)
		}
	}
	return left, nil
}

// removeOne returns no finding once the member has no such object of this Work's.
func (p *pass) removeOne(ctx context.Context, entry v1alpha1.InventoryEntry) (finding, error) {
	id := entry.MemberObject
	if failure, paused := p.lastFailure(id); paused {
		return failure, nil
	}
	if kindOf(id).GroupKind() == rules.TemplateKind {
		// Another Work could take its name.
		if obstacle := p.checkTemplateUnused(ctx, id); obstacle != (finding{}) {
			return p.failed(id, obstacle), nil
		}
	}
	resource, err := p.connection.ResolveAnyVersion(ctx, kindOf(id))
	if errors.Is(err, member.ErrNotServed) {
		return finding{}, nil
	} else if err != nil {
		return p.failed(id, failureOf(err)), nil
	}
	if !resource.Namespaced {
		id.Namespace = "" // An assumed entry has its manifest's.
	}
	object, err := p.tenant.Get(ctx, resource, id.Namespace, id.Name)
	if err == nil && object != nil && p.owns(p.work, entry, object) && object.GetDeletionTimestamp() == nil {
		if err := p.confirm(ctx); err != nil {
			return finding{}, err
		}
		entry.UID, entry.UnansweredSince = object.GetUID(), nil
		p.inventory.put(entry)
		err = p.tenant.Delete(ctx, resource, object, p.propagationFor(object))
		if err == nil {
			object, err = p.tenant.Get(ctx, resource, id.Namespace, id.Name)
		}
	}
	var waiting string
	switch {
	case err != nil:
		return p.failed(id, failureOf(err)), nil
	case object == nil && createMayStillLand(entry):
		waiting = "the member never answered its create, which may land for up to a minute"
		p.retry(time.Until(entry.UnansweredSince.Add(createLandingTime)) + firstPause)
	case object == nil || !p.owns(p.work, entry, object):
		return finding{}, nil
	case slices.Equal(object.GetFinalizers(), []string{metav1.FinalizerDeleteDependents}):
		waiting = podsTerminating
	default:
		waiting = fmt.Sprintf("it is terminating, with the finalizers %q", object.GetFinalizers())
	}
	// The watch notices the deletion soonest. The retry covers a watch that misses it.
	p.watch(resource)
	p.failed(id, finding{})
	return finding{v1alpha1.ReasonPruning, waiting}, nil
}

// propagationFor has a workload stay until its pods are gone, since its share must last as long.
func (p *pass) propagationFor(object *unstructured.Unstructured) metav1.DeletionPropagation {
	if p.manifests.KindOf(rules.Manifest{Unstructured: object}) != nil {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

func nameOf(o v1alpha1.MemberObject) string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}
