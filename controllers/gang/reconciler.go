package gang

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/trimcache"
)

const (
	// recheckInterval is for what no watch tells of, such as a change to a kind that Usher may not list.
	recheckInterval = 30 * time.Second
	// maxGroups bounds the gangs of one LeaderWorkerSet that wait before they have any pod.
	maxGroups = 1000
)

type reconciler struct {
	writer client.Client
	// live has no cache, and cached has ResourceQuotas.
	live, cached  client.Reader
	mapper        meta.RESTMapper
	clock         clock.PassiveClock
	workloads     func() *pod.Workloads
	newPodFactory pod.NewFactory

	members  *trimcache.Store[corev1.Pod, member]
	requests *trimcache.Store[request, request]
	states   states
	line     *line
	enqueue  func(gang.Ref)
}

// pass is one look at a workload.
type pass struct {
	*state
	now      time.Time
	kind     *pod.WorkloadKind
	workload *unstructured.Unstructured
	// quota names a ResourceQuota, under which the pods come only after their places.
	quota string
	wake  time.Time
}

func (p *pass) wakeBy(at time.Time) {
	if at.Before(p.wake) {
		p.wake = at
	}
}

func (p *pass) ticket(g *group) ticket { return ticket{p.Ref, g.name} }

// group is one gang of a workload. Only a LeaderWorkerSet has several, which it names.
type group struct {
	name     string
	members  []*member
	requests []*request
	inLine   bool
}

// Reconcile is called for a workload that has the label or a request, and for the controller of a waiting pod.
func (r *reconciler) Reconcile(ctx context.Context, ref gang.Ref) (reconcile.Result, error) {
	defer r.line.setArriving(ref, false)
	s, _ := r.states.of(ref)
	s.passing.Lock()
	defer s.passing.Unlock()
	now := r.clock.Now()
	p := &pass{state: s, now: now, wake: now.Add(recheckInterval)}
	all := &group{members: r.membersOf(p.state), requests: r.requestsOf(p.state, now)}
	inLine := sets.New[string]()
	active, err := r.advance(ctx, p, all, inLine)
	// A gang that cannot be served must not hold up the line.
	r.line.keepOnly(s.Ref, inLine)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !active && r.states.forget(s) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(p.wake.Sub(now), time.Millisecond)}, nil
}

// advance reports whether the workload may still need anything, and notes the groups that wait their turn.
func (r *reconciler) advance(ctx context.Context, p *pass, all *group, inLine sets.Set[string]) (active bool, err error) {
	if p.quota, err = gang.QuotaIn(ctx, r.cached, p.Namespace); err != nil || p.quota == "" && len(all.members)+len(all.requests) == 0 {
		return false, err
	}
	owners := gang.Owners{Reader: r.live, Mapper: r.mapper, Workloads: r.workloads()}
	top, err := owners.GangOf(ctx, p.Ref)
	if err == nil && top.UID == p.UID {
		p.workload = &unstructured.Unstructured{}
		if p.kind, err = owners.KindOf(p.Ref); err == nil {
			err = owners.Get(ctx, p.Ref, p.workload)
		}
	}
	switch {
	case errors.Is(err, gang.ErrGone):
		return false, r.release(ctx, p.state, all.requests, p.now)
	case apierrors.IsForbidden(err):
		r.emitEvents(ctx, p, all, gang.ReasonRefused, fmt.Sprintf("waits for an administrator to grant get, list and watch on its kind in the chart's controllers.extraRules: %v", err))
		return false, err
	case err != nil:
		return false, err
	case top == gang.Ref{}:
		return false, errors.Join(r.release(ctx, p.state, all.requests, p.now), r.disband(ctx, p, all))
	case top.UID != p.UID:
		if _, isNew := r.states.of(top, p.Ref); isNew {
			r.line.setArriving(top, true)
		}
		r.enqueue(top)
		return false, nil
	case p.kind == nil:
		return false, fmt.Errorf("%s is no longer a known workload", p.Ref)
	}
	return r.advanceWorkload(ctx, p, all, inLine)
}

// advanceWorkload is advance for a workload that has been read, and is a gang.
func (r *reconciler) advanceWorkload(ctx context.Context, p *pass, all *group, inLine sets.Set[string]) (active bool, _ error) {
	if why := whyStopped(ctx, p); why != "" {
		if len(all.requests) > 0 {
			r.emitEvents(ctx, p, &group{}, gang.ReasonReleased, "holds nothing any more, since the "+p.Kind+" "+why)
		}
		return false, r.release(ctx, p.state, all.requests, p.now)
	}
	podSets, err := r.podSetsOf(ctx, p)
	if err != nil {
		r.emitEvents(ctx, p, all, gang.ReasonRefused, fmt.Sprintf("cannot be sized, and tries again: %v", err))
		return false, err
	}
	if len(all.members) == 0 && slices.ContainsFunc(podSets, func(set podSet) bool { return set.Ungated }) {
		return false, r.release(ctx, p.state, all.requests, p.now)
	}
	var errs []error
	for _, g := range groupsOf(p, all) {
		if errs = append(errs, r.advanceGroup(ctx, p, g, podSets)); g.inLine {
			inLine.Insert(g.name)
		}
	}
	return true, errors.Join(errs...)
}

// whyStopped says why a workload runs no pods now, or returns "".
func whyStopped(ctx context.Context, p *pass) string {
	// A kind whose rule fails is taken to run on, and its request ends once it has no pods.
	switch finished, _ := p.kind.Finished(ctx, p.workload.Object); {
	case finished:
		return "has finished"
	case p.workload.GetDeletionTimestamp() != nil:
		return "is being deleted"
	case pod.IsSuspended(p.workload.Object):
		return "is suspended"
	}
	return ""
}

func (r *reconciler) podSetsOf(ctx context.Context, p *pass) ([]podSet, error) {
	sets, err := gang.Sets(ctx, r.live, p.kind, p.Namespace, p.workload.Object)
	if err != nil {
		return nil, err
	}
	factory, podSets := r.newPodFactory(ctx, p.Namespace), make([]podSet, len(sets))
	for i, set := range sets {
		expected, err := factory.PodOfTemplate(ctx, &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}, Template: set.Template})
		if err != nil {
			return nil, err
		}
		spec := &expected.Typed.Spec
		podSets[i] = podSet{Set: set, shape: gang.ShapeOf(spec), charge: chargeOf(expected.Typed), containers: containersOf(spec)}
	}
	return podSets, nil
}

// groupsOf divides a workload's members and requests between its gangs.
func groupsOf(p *pass, all *group) []*group {
	groups := map[string]*group{}
	named := func(name string) *group {
		if groups[name] == nil {
			groups[name] = &group{name: name}
		}
		return groups[name]
	}
	if p.GroupKind() != gang.LeaderWorkerSet {
		named("")
	} else if p.quota != "" {
		for i := range min(gang.Count(p.kind, p.workload.Object), maxGroups) {
			named(strconv.FormatInt(i, 10))
		}
	}
	for _, m := range all.members {
		g := named(gang.GroupOf(p.GroupKind(), m.labels))
		g.members = append(g.members, m)
	}
	for _, stored := range all.requests {
		g := named(gang.RecordOf(stored).Group)
		g.requests = append(g.requests, stored)
	}
	maps.DeleteFunc(p.told, func(name string, _ *notice) bool { return groups[name] == nil })
	return slices.Collect(maps.Values(groups))
}

func (r *reconciler) advanceGroup(ctx context.Context, p *pass, g *group, podSets []podSet) error {
	var needs []need
	if index, err := strconv.ParseInt(g.name, 10, 64); err != nil || index < gang.Count(p.kind, p.workload.Object) || len(g.members) > 0 {
		needs = needsOf(podSets, g.members, p.remaining)
	}
	next, gated := planFor(needs, g.members, g.requests), waitingOf(g.members)
	if err := r.release(ctx, p.state, next.release, p.now); err != nil {
		return err
	}
	switch {
	case next.pending != nil:
		return errors.Join(r.annotateWithRequest(ctx, p, gated, next.pending), r.awaitRequest(ctx, p, g, next.pending))
	case next.otherGate != "":
		r.emitEvents(ctx, p, g, gang.ReasonWaitingForGate, "waits until the scheduling gate "+next.otherGate+" is lifted from all of its pods")
		return nil
	case len(next.missing) == 0:
		// Others may have taken the quota since, and a Job creates all of its pods at once.
		if p.quota != "" && (p.GroupKind() == gang.Job || len(gated) == 0) && int64(len(gated)) < total(needs) && len(gated) == len(g.members) {
			r.emitEvents(ctx, p, g, gang.ReasonWaitingForPods, "has its places, and waits for the next try of its controller to create its pods")
			return nil
		}
		return r.start(ctx, p, g, next.start)
	case len(gated) == 0 && p.quota == "":
		// Nothing is held for a workload whose controller makes no pods.
		return nil
	}
	return r.requestPlaces(ctx, p, g, next)
}

// remaining is the workload's remainingFunc.
func (p *pass) remaining(atOnce, succeeded int64) int64 {
	switch {
	case p.GroupKind() == gang.Job:
		return gang.Remaining(p.workload.Object, atOnce, succeeded)
	case p.kind.CanFinish():
		return atOnce - succeeded
	}
	return atOnce
}
