package work

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/multicluster/health"
)

// +kubebuilder:rbac:roleName=usher-member-clusters,groups=usher.dev,resources=works,verbs=delete

// lastCopyPatience is how long a watch may take to report a deletion that a read has shown.
const lastCopyPatience = 5 * time.Second

const (
	goneUnseen    = "it was gone from the member before Usher saw how it ended; to run it again, give it a new name"
	lingeringNote = "; it may still have pods, and so keeps its share: "
)

// ends reports whether an item's object comes to an end, after which it must not be made again.
func (it *item) ends() bool { return it.role == workpods.RunsOnce || it.role == workpods.Request }

func (p *pass) endingOf(it *item) *v1alpha1.Ending { return p.inventory[keyOf(it.id)].Ending }

// inspectGone is for an object that ends, was created, and is no longer there. It returns no finding
// only if the watch saw it deleted before its end, which is drift.
func (p *pass) inspectGone(ctx context.Context, it *item, entry v1alpha1.InventoryEntry, stillWatched bool) finding {
	last := p.connection.LastCopy(entry.UID)
	if last == nil && it.unwatched == nil {
		since, known := p.goneSince[entry.UID]
		if !known {
			since, p.goneSince[entry.UID] = time.Now(), time.Now()
		}
		if left := lastCopyPatience - time.Since(since); left > 0 || stillWatched {
			p.retry(max(left, time.Second))
			return finding{v1alpha1.ReasonWaiting, "it is gone from the member, and Usher waits to hear whether it had finished"}
		}
	}
	delete(p.goneSince, entry.UID)
	it.result = healthResult{Verdict: health.Verdict{Health: v1alpha1.HealthUnknown, Message: goneUnseen, Ended: true}}
	if last != nil {
		if result := p.judge(ctx, it, last); result.Ended {
			it.result = result
		} else if result.Health != v1alpha1.HealthUnknown {
			// The repair may have to wait for longer than the last copy is kept.
			it.result, entry.UID, entry.ActiveSince = healthResult{}, "", nil
			p.inventory.put(entry)
			return finding{}
		}
	}
	entry.Ending, entry.ActiveSince = &v1alpha1.Ending{Health: it.result.Health, Time: *now()}, nil
	p.inventory.put(entry)
	return applied
}

// inspectEnded writes nothing. It looks at the member only while the object may still have pods.
func (p *pass) inspectEnded(ctx context.Context, it *item) finding {
	entry := p.inventory[keyOf(it.id)]
	if entry.ActiveSince == nil {
		return applied
	}
	p.retry(maxPause)
	if p.resolve(ctx, it) != (finding{}) {
		return applied
	}
	object, err := p.tenant.Get(ctx, it.resource, it.id.Namespace, it.id.Name)
	switch {
	case err != nil:
		// It keeps its share until the member answers.
	case object != nil && p.owns(p.work, entry, object):
		it.object = object
	default:
		p.inventory.deactivate(it.id)
	}
	return applied
}

// observe notes in the inventory what budgets need to know of an item's object. Nothing has rolled out while
// the member may have an old autoscaler.
func (p *pass) observe(it *item, oldScaler bool) {
	entry, known := p.inventory[keyOf(it.id)]
	if !known || it.object == nil {
		return
	}
	if entry.Ending == nil && it.ends() && it.result.Ended {
		entry.Ending = &v1alpha1.Ending{Health: it.result.Health, Time: *now()}
	}
	var active bool
	if entry.Ending != nil {
		active = p.lingers(it, entry.Ending)
	} else if it.role != workpods.Other || it.id.Group == v1alpha1.GroupName {
		active = health.IsActive(it.object)
	}
	if !active {
		entry.ActiveSince = nil
	} else if entry.ActiveSince == nil {
		entry.ActiveSince = now()
	}
	if it.outcome == applied && it.role == workpods.LongRunning && !oldScaler && health.IsRolledOut(it.object, p.manifests.MaxReplicas(it.Manifest)) {
		entry.RolledOutGeneration = p.work.Generation
	}
	p.inventory.put(entry)
}

// hasOldScaler reports whether the member may have an autoscaler that is not as the manifests say.
func (p *pass) hasOldScaler() bool {
	return p.isScalerLeaving() || slices.ContainsFunc(p.items, func(it *item) bool { return workpods.IsScaler(it.GroupKind()) && it.outcome != applied })
}

// isScalerLeaving reports whether an autoscaler has left the manifests, and is still to be pruned.
func (p *pass) isScalerLeaving() bool {
	for key := range p.inventory {
		if workpods.IsScaler(kindOf(key).GroupKind()) && !slices.ContainsFunc(p.items, func(it *item) bool { return keyOf(it.id) == key }) {
			return true
		}
	}
	return false
}

func (p *pass) lingers(it *item, ending *v1alpha1.Ending) bool {
	lingering := health.LingeringOf(it.object)
	if lingering == nil {
		return false
	} else if left := time.Until(ending.Time.Add(lingering.For)); lingering.For > 0 && left <= 0 {
		return false
	} else if lingering.For > 0 {
		p.retry(left)
	}
	it.result.Message += lingeringNote + lingering.Remedy
	return true
}

// ending is how and when the whole Work finished, or nil. The worst end counts, and the latest.
func (p *pass) ending() *v1alpha1.Ending {
	worstFirst := []v1alpha1.Health{v1alpha1.HealthFailed, v1alpha1.HealthUnknown, v1alpha1.HealthExpired, v1alpha1.HealthSucceeded}
	var whole *v1alpha1.Ending
	for _, it := range p.deciding() {
		own := p.endingOf(it)
		if own == nil {
			return nil
		}
		whole = cmp.Or(whole, own.DeepCopy())
		if slices.Index(worstFirst, own.Health) < slices.Index(worstFirst, whole.Health) {
			whole.Health = own.Health
		}
		if own.Time.After(whole.Time.Time) {
			whole.Time = own.Time
		}
	}
	return whole
}

// deciding are the items whose ends are the Work's.
func (p *pass) deciding() (items []*item) {
	for _, m := range p.manifests.Deciding() {
		items = append(items, p.items[slices.IndexFunc(p.items, func(it *item) bool { return it.Ordinal == m.Ordinal })])
	}
	return items
}

// expire deletes a finished Work whose time is up, unless it has changed since the pass read it.
func (p *pass) expire(ctx context.Context) error {
	ttl, ending := p.work.Spec.TTLSecondsAfterFinished, p.ending()
	if ttl == nil || ending == nil || p.writeObstacle() != (finding{}) {
		return nil
	} else if left := time.Until(ending.Time.Add(time.Duration(*ttl) * time.Second)); left > 0 {
		p.retry(left)
		return nil
	}
	switch err := p.client.Delete(ctx, p.work, client.Preconditions{UID: &p.work.UID, ResourceVersion: &p.work.ResourceVersion}); {
	case commit.IsOutdated(err):
		return commit.ErrStale
	case err != nil:
		return fmt.Errorf("deleting the finished Work: %w", err)
	}
	return nil
}
