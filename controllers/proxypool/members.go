package proxypool

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/egress/proxy"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

// maxCreates bounds the members of each mode that one pass creates, so that the gateway is not kept waiting.
const maxCreates = 25

// member is a Proxy that belongs to the pool.
type member struct{ *v1alpha1.Proxy }

func (m member) isExternal() bool { return m.Spec.Mode == v1alpha1.ProxyModeExternal }

func (m member) ready() metav1.Condition {
	return condition.Get(m.Status.Conditions, v1alpha1.ConditionReady)
}

func (m member) health() health {
	switch ready := m.ready(); {
	case m.DeletionTimestamp != nil || m.Status.IP == "" || ready.ObservedGeneration != m.Generation:
		return down
	case ready.Status == metav1.ConditionTrue:
		return up
	case ready.Status == metav1.ConditionUnknown:
		return unknown
	}
	return down
}

// readMembers finds the Proxies that the pool controls, and those that it did before a restore.
func (p *pass) readMembers(ctx context.Context, reader client.Reader) error {
	var proxies v1alpha1.ProxyList
	if err := reader.List(ctx, &proxies, client.InNamespace(p.pool.Namespace)); err != nil {
		return fmt.Errorf("listing Proxies: %w", err)
	}
	p.members = nil
	for i := range proxies.Items {
		if m := (member{&proxies.Items[i]}); metav1.IsControlledBy(m, p.pool) || p.mayAdopt(m) {
			p.members = append(p.members, m)
		}
	}
	slices.SortFunc(p.members, func(a, b member) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

// mayAdopt is false for a Proxy that someone has merely given the pool's label.
func (p *pass) mayAdopt(m member) bool {
	return p.pool.DeletionTimestamp == nil && m.DeletionTimestamp == nil && !metav1.IsControlledBy(m, p.pool) &&
		m.Labels[v1alpha1.LabelPool] == p.pool.Name && m.Annotations[pool.AnnotationRevision] != "" &&
		(metav1.GetControllerOfNoCopy(m) == nil || pool.ControllerName(m) == p.pool.Name)
}

func (p *pass) adopt(ctx context.Context, m member) error {
	before := m.DeepCopy()
	setController(m, pool.Owner(p.pool))
	err := p.client.Patch(ctx, m.Proxy, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if commit.IsOutdated(err) {
		return commit.ErrStale
	} else if err != nil {
		return fmt.Errorf("adopting the Proxy %q: %w", m.Name, err)
	}
	return nil
}

func setController(o metav1.Object, owner metav1.OwnerReference) {
	others := slices.DeleteFunc(o.GetOwnerReferences(), func(other metav1.OwnerReference) bool { return ptr.Deref(other.Controller, false) })
	o.SetOwnerReferences(append(others, owner))
}

// addMembers creates what the plans ask for, and leaves the pass with the plans for what then exists. The cache
// can show that there is nothing to create or delete, but only the API server that there is.
func (p *pass) addMembers(ctx context.Context) error {
	if err := p.readMembers(ctx, p.client); err != nil {
		return err
	}
	entries := p.decide(roomFree)
	if p.plan.create > 0 || len(entries) > 0 || len(p.retiring)+len(p.pool.Status.Draining) > 0 || slices.ContainsFunc(p.members, p.mayAdopt) {
		if err := p.confirmCurrent(ctx); err != nil {
			return err
		}
		if err := p.readMembers(ctx, p.live); err != nil {
			return err
		}
		entries = p.decide(roomFree)
	}
	for _, m := range p.members {
		if p.mayAdopt(m) {
			if err := p.adopt(ctx, m); err != nil {
				return err
			}
		}
	}
	p.createManaged(ctx)
	p.createExternal(ctx, entries)
	room, err := p.room(ctx)
	p.decide(room)
	return err
}

// decide makes the plans, and returns the entries that lack a member.
func (p *pass) decide(room room) []pool.Entry {
	p.plan, p.retiring = p.rollout(room).plan(), map[string]bool{}
	if p.awaitsRestoredMembers() {
		p.plan.create, p.plan.surge, p.plan.retire = 0, 0, nil
		p.wakeAt(p.pool.CreationTimestamp.Add(memberPatience))
	}
	listed := p.listing().plan()
	if p.list.unusable {
		listed = listPlan{retire: p.drainingExternals()}
	}
	for _, name := range slices.Concat(p.plan.retire, listed.retire) {
		p.retiring[name] = true
	}
	p.wakeAt(earliest(p.plan.nextExpiry, listed.settles))
	return listed.create
}

func (p *pass) rollout(room room) rollout {
	rotation, revision, requested := &p.pool.Spec.Rotation, pool.Revision(p.pool), proxy.Rotation(p.pool)
	r := rollout{
		replicas: pool.Replicas(p.pool), maxUnavailable: int(ptr.Deref(rotation.MaxUnavailable, v1alpha1.DefaultMaxUnavailable)),
		maxAge: time.Duration(rotation.MaxAgeSeconds) * time.Second, room: room, peak: int(p.pool.Status.RolloutReplicas), now: p.now,
	}
	draining := p.drainingUntil()
	for _, m := range p.members {
		if !m.isExternal() {
			r.members = append(r.members, replica{
				name: m.Name, created: m.CreationTimestamp.Time, health: m.health(), draining: !draining[m.Name].IsZero(),
				oldTemplate: m.Annotations[pool.AnnotationRevision] != revision, deleted: ptr.Deref(m.DeletionTimestamp, metav1.Time{}).Time,
				rotated: proxy.Rotation(m) != "" || requested != "" && requested != m.Annotations[pool.AnnotationRotation],
			})
		}
	}
	return r
}

// createManaged stops at the first refusal, since the next member would be the same.
func (p *pass) createManaged(ctx context.Context) {
	for range min(p.plan.create, maxCreates) {
		m := member{pool.ManagedMember(p.pool, rand.String(5))}
		if err := p.client.Create(ctx, m.Proxy); err != nil {
			p.refusal = refusalOf(err, m.Name)
			p.wakeAt(p.now.Add(p.retries.When(p.key())))
			break
		}
		p.members = append(p.members, m)
		p.retries.Forget(p.key())
	}
	// The room of a member that is going comes back a moment after it has gone.
	if p.refusal == nil || slices.ContainsFunc(p.members, func(m member) bool { return m.DeletionTimestamp != nil }) {
		p.retries.Forget(p.key())
	}
}

// deleteMember leaves alone one that has changed since the plan was made.
func (p *pass) deleteMember(ctx context.Context, m member) error {
	switch err := p.client.Delete(ctx, m.Proxy, client.Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}); {
	case apierrors.IsConflict(err):
		return commit.ErrStale
	case client.IgnoreNotFound(err) != nil:
		return fmt.Errorf("deleting the Proxy %q: %w", m.Name, err)
	}
	m.DeletionTimestamp = &metav1.Time{Time: p.now}
	p.retries.Forget(p.key())
	if !m.isExternal() {
		return nil
	}
	return p.deleteSecret(ctx, p.pool.Namespace, pool.LoginSecretName(m.Proxy))
}
