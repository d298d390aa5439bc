package work

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// memberTimeout bounds the time that one pass spends on the member. The next takes up the rest.
const memberTimeout = 2 * time.Minute

type workReconciler struct {
	hub
	fleet   *fleet
	slots   *slots
	placer  *placer
	options Options
}

// pass is the state of one call of Reconcile. Its methods return the hub's errors. The member's become findings.
type pass struct {
	hub
	link
	*workState
	ownership
	work *v1alpha1.Work
	// clusterName is empty until the Work has been placed.
	clusterName string
	placer      *placer
	tenant      member.Tenant

	// before is the status that the pass began with.
	before    *v1alpha1.WorkStatus
	inventory inventory
	items     []*item
	manifests workpods.Manifests
	mask      rules.Mask
	// confirmed says that the hub has shown work to be current.
	confirmed  bool
	watched    sets.Set[schema.GroupVersionResource]
	retryAfter time.Duration
}

func (r *workReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	w, key := &v1alpha1.Work{}, request.NamespacedName
	if err := r.client.Get(ctx, key, w); err != nil {
		if apierrors.IsNotFound(err) {
			r.fleet.forget(key)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	cluster := rules.ClusterOf(w)
	kept := r.fleet.track(key, cluster, w.Status.Health)
	// Without its kinds, Usher would take a finished workload for drift.
	if !r.options.WaitForWorkloads(ctx) || !r.slots.take(cluster, key) {
		return reconcile.Result{}, nil
	}
	defer r.slots.free(cluster)
	w, err := r.whole(ctx, w)
	if err != nil {
		return reconcile.Result{}, commit.IgnoreStale(err)
	}

	p := &pass{
		hub: r.hub, link: r.fleet.link(cluster), work: w, workState: kept, clusterName: cluster, placer: r.placer,
		manifests: workpods.Manifests{Workloads: r.options.Workloads()},
		before:    w.Status.DeepCopy(), inventory: inventoryOf(w), watched: sets.New[schema.GroupVersionResource](),
	}
	if err := p.findOwnership(ctx); err != nil {
		return reconcile.Result{}, err
	}
	if current := (epoch{w.UID, p.owner.UID, w.Generation, p.connection}); p.epoch != current {
		*p.workState = workState{epoch: current, pacer: newPacer(), goneSince: map[types.UID]time.Time{}}
	}
	step := p.sync
	if w.DeletionTimestamp != nil {
		step = p.finalize
	}
	if err := step(ctx); err != nil {
		return reconcile.Result{}, commit.IgnoreStale(err)
	}
	if p.connection != nil {
		p.connection.Retain(key, p.watched)
	}
	return reconcile.Result{RequeueAfter: p.retryAfter}, nil
}

// sync checks again what admission did, since a cluster or a namespace's labels can change.
func (p *pass) sync(ctx context.Context) error {
	if err := commit.Finalizer(ctx, p.client, p.work, controllerutil.AddFinalizer, v1alpha1.WorkFinalizer); err != nil {
		return err
	}
	manifests, errs := rules.Validate(p.work)
	p.list(manifests)
	if err := p.recordOrigin(ctx); err != nil {
		return err
	}
	if err := p.applyAndReport(ctx, errs); err != nil {
		return err
	}
	return p.expire(ctx)
}

func (p *pass) applyAndReport(ctx context.Context, invalid field.ErrorList) error {
	if len(invalid) > 0 {
		return p.reportBlocked(ctx, fromErrors(v1alpha1.ReasonInvalidSpec, invalid))
	}
	obstacle, err := p.checkPlacement(ctx)
	if err == nil && obstacle == (finding{}) {
		obstacle, err = p.checkLink(ctx)
	}
	if err != nil {
		return err
	} else if obstacle != (finding{}) {
		return p.reportBlocked(ctx, obstacle)
	}
	var leftover finding
	err = p.onMember(ctx, func(ctx context.Context) (err error) {
		err = p.apply(ctx)
		if err == nil {
			leftover, err = p.remove(ctx, p.unlisted())
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.report(ctx, leftover)
}

// finalize does not ask whether the namespace is still allowed: it may always take back its objects.
func (p *pass) finalize(ctx context.Context) error {
	p.placer.release(p.work, p.clusterName)
	if !controllerutil.ContainsFinalizer(p.work, v1alpha1.WorkFinalizer) {
		return nil
	}
	manifests, _ := rules.Decode(p.work)
	p.list(manifests)
	p.assumeInventory()
	if p.work.Spec.DeletionPolicy != v1alpha1.DeletionPolicyOrphan && p.clusterName != "" && len(p.inventory) > 0 {
		obstacle, err := p.checkLink(ctx)
		if err == nil && obstacle == (finding{}) {
			err = p.onMember(ctx, func(ctx context.Context) (err error) {
				obstacle, err = p.remove(ctx, p.inventory.entries())
				return err
			})
		}
		if err != nil {
			return err
		} else if obstacle != (finding{}) {
			message := clip.Middle(condition.MaxMessage-128, p.mask.Text(obstacle.message))
			if !strings.HasSuffix(obstacle.message, podsTerminating) {
				message += "; to let the Work go and leave its objects, set spec.deletionPolicy: Orphan"
			}
			return p.reportBlocked(ctx, finding{v1alpha1.ReasonDeleting, message})
		}
	}
	return commit.Finalizer(ctx, p.client, p.work, controllerutil.RemoveFinalizer, v1alpha1.WorkFinalizer)
}

func (p *pass) checkPlacement(ctx context.Context) (finding, error) {
	namespace := &corev1.Namespace{}
	if err := p.client.Get(ctx, client.ObjectKey{Name: p.work.Namespace}, namespace); err != nil {
		return finding{}, fmt.Errorf("reading the Work's namespace: %w", err)
	}
	if p.clusterName == "" {
		return p.place(ctx, namespace)
	}
	cluster, err := p.cluster(ctx)
	if err != nil {
		return finding{}, err
	}
	switch errs := rules.ValidatePlacement(p.work, cluster, namespace); {
	case len(errs) == 0:
		return finding{}, nil
	case cluster != nil && !rules.Allows(cluster, namespace):
		return fromErrors(v1alpha1.ReasonNamespaceNotAllowed, errs), nil
	default:
		return fromErrors(v1alpha1.ReasonClusterUnavailable, errs), nil
	}
}

// checkLink ends the pass if the first probe is still out, so that a restart changes no status.
func (p *pass) checkLink(ctx context.Context) (finding, error) {
	if p.connection != nil {
		return finding{}, nil
	}
	switch cluster, err := p.cluster(ctx); {
	case err != nil:
		return finding{}, err
	case cluster == nil:
		return findingf(v1alpha1.ReasonClusterUnavailable, "MemberCluster %q does not exist", p.clusterName), nil
	case p.reason == "":
		return finding{}, commit.ErrStale
	}
	return findingf(v1alpha1.ReasonClusterUnavailable, "MemberCluster %q is not ready (%s)", p.clusterName, p.reason), nil
}

// cluster returns the Work's MemberCluster, or nil if there is none.
func (p *pass) cluster(ctx context.Context) (*v1alpha1.MemberCluster, error) {
	cluster := &v1alpha1.MemberCluster{}
	if err := p.client.Get(ctx, client.ObjectKey{Name: p.clusterName}, cluster); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return cluster, nil
}

// onMember runs the part of a pass that talks to the member. If the connection is closed
// meanwhile, its findings are about that and not about the Work, so they are dropped.
func (p *pass) onMember(ctx context.Context, do func(context.Context) error) (err error) {
	p.tenant, err = p.connection.As(rules.User(p.work.Namespace))
	if err != nil {
		return err
	}
	ctx, unbind := p.connection.Bind(ctx)
	defer unbind()
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	err = do(ctx)
	if p.connection.Closed() {
		return commit.ErrStale
	}
	return err
}

// confirm comes before every write to the member. A stale Work could otherwise bring back what
// was pruned, undo a change, or write although it has been suspended.
func (p *pass) confirm(ctx context.Context) error {
	if p.confirmed {
		return nil
	}
	err := commit.Confirm(ctx, p.live, p.work, &v1alpha1.Work{})
	p.confirmed = err == nil
	return err
}

func (p *pass) watch(resource member.Resource) {
	p.connection.Watch(p.owner, resource)
	p.watched.Insert(resource.GroupVersionResource)
}

// retry asks for another pass within wait.
func (p *pass) retry(wait time.Duration) {
	if p.retryAfter == 0 || wait < p.retryAfter {
		p.retryAfter = wait
	}
}

// failed notes a failed attempt on an object, and asks for a pass when the next one is due.
func (p *pass) failed(object v1alpha1.MemberObject, failure finding) finding {
	p.retry(p.pacer.record(object, failure))
	return failure
}

// lastFailure returns the last failure on an object, unless it is time to try again.
func (p *pass) lastFailure(object v1alpha1.MemberObject) (finding, bool) {
	wait, failure := p.pacer.wait(object)
	if failure == (finding{}) {
		return failure, false
	}
	p.retry(wait)
	return failure, true
}
