package gang

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// patience is how long an attempt keeps what it has while the rest does not fit. It grows, so that a
// large gang comes to outlast the pods in its way, and an autoscaler has time to add nodes.
func patience(attempt int) time.Duration { return doubled(30*time.Second, attempt, 16*time.Minute) }

// pause is how long a gang holds nothing after an attempt.
func pause(attempt int) time.Duration { return doubled(5*time.Second, attempt, 5*time.Minute) }

func doubled(first time.Duration, times int, most time.Duration) time.Duration {
	return min(first<<min(max(times, 0), 16), most)
}

// reasonNoCapacity is that of the condition Failed, on a request that a gang has given up.
const reasonNoCapacity = "NoCapacity"

// awaitRequest gives up a pending request that finds no capacity for too long.
func (r *reconciler) awaitRequest(ctx context.Context, p *pass, g *group, pending *request) error {
	provisioned := condition.Get(pending.Status.Conditions, provreqv1.Provisioned)
	if provisioned.Reason == "" || provisioned.Reason == reserve.ReasonPlacing {
		return nil
	}
	r.tell(ctx, p, g, gang.ReasonWaitingForCapacity, fmt.Sprintf("waits for ProvisioningRequest %s: %s", pending.Name, provisioned.Message))
	if provisioned.Reason != reserve.ReasonUnschedulable {
		return nil
	}
	if deadline := pending.CreationTimestamp.Add(patience(gang.RecordOf(pending).Attempt)); p.now.Before(deadline) {
		p.wakeBy(deadline)
		return nil
	}
	failed := pending.DeepCopy()
	condition.Setter{Conditions: &failed.Status.Conditions, Generation: failed.Generation}.Set(provreqv1.Failed, metav1.ConditionTrue, reasonNoCapacity, provisioned.Message)
	return commit.IgnoreOutdated(r.writer.Status().Update(ctx, failed))
}

// isBackingOff reports whether the pause after a request that came to nothing still lasts.
func (r *reconciler) isBackingOff(ctx context.Context, p *pass, g *group, ended *request) bool {
	i := slices.IndexFunc(ended.Status.Conditions, func(c metav1.Condition) bool {
		return c.Status == metav1.ConditionTrue && c.Type != provreqv1.Accepted && c.Type != provreqv1.Provisioned
	})
	if i < 0 {
		return false
	}
	ending := ended.Status.Conditions[i]
	until := ending.LastTransitionTime.Add(pause(gang.RecordOf(ended).Attempt))
	if !p.now.Before(until) {
		return false
	}
	p.wakeBy(until)
	r.tell(ctx, p, g, gang.ReasonBackingOff, fmt.Sprintf("holds nothing, and tries again at %s; ProvisioningRequest %s ended with %s: %s",
		until.UTC().Format(time.RFC3339), ended.Name, ending.Reason, ending.Message))
	return true
}

// ask makes a request for the missing places, once it is the gang's turn.
func (r *reconciler) ask(ctx context.Context, p *pass, g *group, next plan) error {
	further := slices.ContainsFunc(g.members, func(m *member) bool { return m.phase == starting || m.phase == running })
	record, previous := gang.Record{Group: g.name, Further: further}, []string{}
	if next.ended != nil {
		if r.isBackingOff(ctx, p, g, next.ended) {
			return nil
		}
		record.Attempt = gang.RecordOf(next.ended).Attempt + 1
	}
	if refused := p.refusals[g.name]; refused.generation == p.workload.GetGeneration() && p.now.Before(refused.until) {
		p.wakeBy(refused.until)
		// A budget refuses the gang whose turn it is only in a race, and that must not cost it its place.
		g.inLine = refused.count <= 2
		return nil
	}
	g.inLine = true
	if !r.hasTurn(ctx, p, g, next.missing) {
		return nil
	}

	for _, earlier := range g.requests {
		previous = append(previous, earlier.Name)
	}
	// A pod that names an earlier request must not seem to consume this one.
	for _, m := range g.members {
		previous = append(previous, m.request)
	}
	slices.Sort(previous)
	name := gang.RequestName(p.workload, fmt.Sprint(g.name, p.workload.GetGeneration(), placesFor(next.missing), slices.Compact(previous)))
	created, err := r.create(ctx, p, g, name, next.missing, record)
	if err != nil {
		count := p.refusals[g.name].count + 1
		until := p.now.Add(doubled(time.Second, count-1, 5*time.Minute))
		p.refusals[g.name] = refusal{generation: p.workload.GetGeneration(), count: count, until: until}
		p.wakeBy(until)
		r.tell(ctx, p, g, gang.ReasonRefused, fmt.Sprintf("cannot reserve its places, and tries again: %v", err))
		return nil
	}
	delete(p.refusals, g.name)
	p.created[created.UID] = ownWrite{created, p.now}
	r.line.served(p.ticket(g), budget.Key{Resource: budget.Requests, Namespace: created.Namespace, Name: created.Name}, p.now)
	return nil
}

// hasTurn says why not, if the gang may not ask yet.
func (r *reconciler) hasTurn(ctx context.Context, p *pass, g *group, missing []need) bool {
	w := &budget.Workload{Reference: budget.Reference{Kind: p.Kind, Name: p.Name}, Namespace: p.Namespace, Seconds: pod.DeadlineOf(p.workload.Object)}
	if g.name != "" {
		w.Name += " (group " + g.name + ")"
	}
	for _, n := range missing {
		charge := n.set.charge
		if n.sample != nil && n.sample.charge.Resources != nil {
			charge = n.sample.charge
		}
		w.Pods = append(w.Pods, budget.PodSet{Charge: charge, Count: n.count})
	}
	wait, judged := r.line.join(p.ticket(g), sinceOf(p.workload.GetCreationTimestamp().Time, g.members), w)
	switch {
	case wait.Behind:
		r.tell(ctx, p, g, gang.ReasonWaitingForOlderGang, wait.Message)
	case wait.Message != "":
		r.tell(ctx, p, g, gang.ReasonWaitingForBudget, "waits for room, and holds nothing: it "+wait.Message)
	}
	return judged && wait == budget.Wait{}
}

// sinceOf is a gang's age in the line. One that runs goes first, since an older one may be waiting for it to finish.
func sinceOf(created time.Time, members []*member) time.Time {
	if slices.ContainsFunc(members, func(m *member) bool { return m.phase == running }) {
		return time.Time{}
	}
	return created
}

// create writes the templates and then the request. A try that was cut short may have written some already.
func (r *reconciler) create(ctx context.Context, p *pass, g *group, name string, missing []need, record gang.Record) (*request, error) {
	var sets []gang.Set
	for _, n := range missing {
		set := n.set.Set
		if p.GroupKind() == gang.StatefulSet && len(n.set.Template.Spec.Volumes) > 0 {
			n.sample = cmp.Or(firstOrdinal(g.members, n.shape), n.sample)
		}
		if n.sample != nil {
			sample := &corev1.Pod{}
			if err := r.live.Get(ctx, n.sample.NamespacedName, sample); err != nil {
				return nil, fmt.Errorf("reading pod %s: %w", n.sample.Name, err)
			}
			set = set.Like(sample)
		}
		set.Count = n.count
		sets, record.Shapes = append(sets, set), append(record.Shapes, n.shape)
	}
	created, templates := gang.NewRequest(p.kind, p.workload, name, sets, record)
	for _, template := range templates {
		if err := r.createOwn(ctx, template); err != nil {
			return nil, fmt.Errorf("creating PodTemplate %s: %w", template.Name, err)
		}
	}
	if err := r.createOwn(ctx, created); err != nil {
		return nil, fmt.Errorf("creating ProvisioningRequest %s: %w", name, err)
	}
	return created, nil
}

// firstOrdinal returns the waiting pod of a StatefulSet whose claims a request is to begin with, or nil.
func firstOrdinal(members []*member, shape gang.Shape) (first *member) {
	for _, m := range waitingOf(members) {
		if m.shape == shape && (first == nil || cmp.Or(cmp.Compare(len(m.Name), len(first.Name)), cmp.Compare(m.Name, first.Name)) < 0) {
			first = m
		}
	}
	return first
}

// createOwn takes an object that exists for the one that it would have created, if it is the same workload's.
func (r *reconciler) createOwn(ctx context.Context, object client.Object) error {
	workload := object.GetLabels()[v1alpha1.LabelGangUID]
	err := r.writer.Create(ctx, object)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	object.SetLabels(nil)
	if r.live.Get(ctx, client.ObjectKeyFromObject(object), object) != nil || object.GetLabels()[v1alpha1.LabelGangUID] != workload {
		return err
	}
	return nil
}

// release deletes requests with their templates. Those go first, so that a crash leaves none unknown.
func (r *reconciler) release(ctx context.Context, s *state, requests []*request, now time.Time) error {
	for _, old := range requests {
		for _, set := range old.Spec.PodSets {
			template := &corev1.PodTemplate{}
			err := r.live.Get(ctx, client.ObjectKey{Namespace: old.Namespace, Name: set.PodTemplateRef.Name}, template)
			if err == nil && template.Labels[v1alpha1.LabelGangUID] == string(s.UID) {
				err = r.writer.Delete(ctx, template, client.Preconditions{UID: &template.UID})
			}
			if commit.IgnoreOutdated(err) != nil {
				return fmt.Errorf("deleting PodTemplate %s: %w", set.PodTemplateRef.Name, err)
			}
		}
		if err := r.writer.Delete(ctx, old.DeepCopy(), client.Preconditions{UID: &old.UID}); commit.IgnoreOutdated(err) != nil {
			return fmt.Errorf("deleting ProvisioningRequest %s: %w", old.Name, err)
		}
		delete(s.created, old.UID)
		s.deleted[old.UID] = ownWrite{at: now}
	}
	return nil
}
