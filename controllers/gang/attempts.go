package gang

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// attemptTimeout is how long an attempt keeps what it has while the rest does not fit. It grows, so that a
// large gang comes to outlast the pods in its way, and an autoscaler has time to add nodes.
func attemptTimeout(attempt int) time.Duration {
	return exponentialWait(30*time.Second, attempt, 16*time.Minute)
}

// attemptBackoff is how long a gang holds nothing after an attempt.
func attemptBackoff(attempt int) time.Duration {
	return exponentialWait(5*time.Second, attempt, 5*time.Minute)
}

func exponentialWait(first time.Duration, times int, most time.Duration) time.Duration {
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
	r.emitEvents(ctx, p, g, gang.ReasonWaitingForCapacity, fmt.Sprintf("waits for ProvisioningRequest %s: %s", pending.Name, provisioned.Message))
	if provisioned.Reason != reserve.ReasonUnschedulable {
		return nil
	}
	if deadline := pending.CreationTimestamp.Add(attemptTimeout(gang.RecordOf(pending).Attempt)); p.now.Before(deadline) {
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
	until := ending.LastTransitionTime.Add(attemptBackoff(gang.RecordOf(ended).Attempt))
	if !p.now.Before(until) {
		return false
	}
	p.wakeBy(until)
	r.emitEvents(ctx, p, g, gang.ReasonBackingOff, fmt.Sprintf("holds nothing, and tries again at %s; ProvisioningRequest %s ended with %s: %s",
		until.UTC().Format(time.RFC3339), ended.Name, ending.Reason, ending.Message))
	return true
}

// requestPlaces makes a request for the missing places, once it is the gang's turn.
func (r *reconciler) requestPlaces(ctx context.Context, p *pass, g *group, next plan) error {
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
		until := p.now.Add(exponentialWait(time.Second, count-1, 5*time.Minute))
		p.refusals[g.name] = refusal{generation: p.workload.GetGeneration(), count: count, until: until}
		p.wakeBy(until)
		r.emitEvents(ctx, p, g, gang.ReasonRefused, fmt.Sprintf("cannot reserve its places, and tries again: %v", err))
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
	wait, judged := r.line.join(p.ticket(g), ageInLine(p.workload.GetCreationTimestamp().Time, g.members), w)
	switch {
	case wait.Behind:
		r.emitEvents(ctx, p, g, gang.ReasonWaitingForOlderGang, wait.Message)
	case wait.Message != "":
		r.emitEvents(ctx, p, g, gang.ReasonWaitingForBudget, "waits for room, and holds nothing: it "+wait.Message)
	}
	return judged && wait == budget.Wait{}
}

// ageInLine is a gang's age in the line. One that runs goes first, since an older one may be waiting for it to finish.
func ageInLine(created time.Time, members []*member) time.Time {
	if slices.ContainsFunc(members, func(m *member) bool { return m.phase == running }) {
		return time.Time{}
	}
	return created
}
