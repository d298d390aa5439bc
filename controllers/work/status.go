package work

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/multicluster/health"
	"github.com/usher-k8s/usher/internal/text/clip"
)

// failures are the reasons that will not pass by themselves.
var failures = []string{v1alpha1.ReasonRefused, v1alpha1.ReasonNotOwned, v1alpha1.ReasonKindNotServed, v1alpha1.ReasonInvalidSpec}

// state is a condition without its type.
type state struct {
	status metav1.ConditionStatus
	finding
}

// reportBlocked reports why the pass could not look at the member. What it saw before is dropped,
// so that nobody acts on a status that may no longer be true. Only an end stays true.
func (p *pass) reportBlocked(ctx context.Context, obstacle finding) error {
	statuses := make([]v1alpha1.ManifestStatus, len(p.items))
	for i, it := range p.items {
		it.outcome, it.result = finding{reason: obstacle.reason}, healthResult{Verdict: health.Verdict{Health: v1alpha1.HealthUnknown}}
		if ending := p.endingOf(it); ending != nil {
			it.outcome, it.result = applied, p.resultAtEnd(it, ending)
		}
		statuses[i] = it.status(maxMessage, maxStatus)
	}
	overall, c := v1alpha1.HealthUnknown, state{metav1.ConditionFalse, obstacle}
	switch obstacle.reason {
	case v1alpha1.ReasonClusterUnavailable:
		c.status = metav1.ConditionUnknown
	case v1alpha1.ReasonNotPlaced:
		overall = v1alpha1.HealthProgressing
	}
	return p.store(ctx, statuses, overall, c, c)
}

// report stores what the pass found. leftover is about an object that is still to be pruned.
func (p *pass) report(ctx context.Context, leftover finding) error {
	statuses := p.collect(ctx)
	failed := firstOf(statuses, func(s *v1alpha1.ManifestStatus) bool { return slices.Contains(failures, s.Reason) })
	pending := firstOf(statuses, func(s *v1alpha1.ManifestStatus) bool { return s.Reason != v1alpha1.ReasonApplied })
	unhealthy := firstWith(statuses, v1alpha1.HealthUnhealthy, v1alpha1.HealthFailed)
	progressing, unknown := firstWith(statuses, v1alpha1.HealthProgressing), firstWith(statuses, v1alpha1.HealthUnknown)

	overall, message := v1alpha1.HealthHealthy, "every manifest is applied and healthy"
	switch {
	case cmp.Or(failed, unhealthy) != finding{}:
		overall, message = v1alpha1.HealthUnhealthy, unhealthy.message
	case progressing != finding{}:
		overall, message = v1alpha1.HealthProgressing, progressing.message
	case cmp.Or(pending, unknown) != finding{}:
		overall, message = v1alpha1.HealthUnknown, unknown.message
	}
	whole, ready := state{metav1.ConditionTrue, finding{v1alpha1.ReasonApplied, "every manifest is applied"}}, readyFor(overall, message)
	leftover.message = p.mask.Text(leftover.message)
	if obstacle := cmp.Or(failed, pending, leftover); obstacle != (finding{}) {
		whole = state{metav1.ConditionFalse, obstacle}
		ready = whole
	}
	return p.store(ctx, statuses, overall, whole, ready)
}

// readyFor is the Ready condition of a Work that is applied.
func readyFor(h v1alpha1.Health, message string) state {
	if h == v1alpha1.HealthUnknown {
		return state{metav1.ConditionUnknown, finding{v1alpha1.ReasonHealthUnknown, message}}
	}
	return state{condition.Status(h == v1alpha1.HealthHealthy || h == v1alpha1.HealthSucceeded), finding{string(h), message}}
}

func firstWith(statuses []v1alpha1.ManifestStatus, healths ...v1alpha1.Health) finding {
	return firstOf(statuses, func(s *v1alpha1.ManifestStatus) bool { return slices.Contains(healths, s.Health) })
}

func (it *item) identifier() v1alpha1.ManifestIdentifier {
	return v1alpha1.ManifestIdentifier{Ordinal: int32(it.Ordinal), MemberObject: it.id}
}

// firstOf describes the first manifest that matches, and counts the others.
func firstOf(statuses []v1alpha1.ManifestStatus, match func(*v1alpha1.ManifestStatus) bool) (first finding) {
	others := 0
	for i := range statuses {
		switch s := &statuses[i]; {
		case !match(s):
		case first == finding{}:
			first = findingf(s.Reason, "%s: %s", nameOf(s.Identifier.MemberObject), s.Message)
		default:
			others++
		}
	}
	if others > 0 {
		first.message = fmt.Sprintf("%s (and %d more)", clip.Middle(condition.MaxMessage-32, first.message), others)
	}
	return first
}

// store writes the status if it has changed. The write names the version that the pass read, so
// a conflict loses nothing: the next pass starts from the newer Work.
func (p *pass) store(ctx context.Context, statuses []v1alpha1.ManifestStatus, overall v1alpha1.Health, whole, ready state) error {
	w := p.work
	latest := w.Status.DeepCopy()
	conditions := setterFor(&w.Status.Conditions, w.Generation)
	if ending := p.ending(); ending == nil {
		meta.RemoveStatusCondition(&w.Status.Conditions, v1alpha1.ConditionFinished)
	} else {
		result := readyFor(ending.Health, firstWith(statuses, ending.Health).message)
		conditions.Set(v1alpha1.ConditionFinished, metav1.ConditionTrue, result.reason, result.message)
		overall = ending.Health
		if w.DeletionTimestamp == nil {
			ready = result
		}
	}
	w.Status.ObservedGeneration, w.Status.Cluster, w.Status.Health = w.Generation, p.clusterName, overall
	w.Status.ManifestStatuses, w.Status.Inventory = statuses, p.inventory.entries()
	conditions.Set(v1alpha1.ConditionApplied, whole.status, whole.reason, whole.message)
	conditions.Set(v1alpha1.ConditionReady, ready.status, ready.reason, ready.message)
	if p.awaiting == (finding{}) {
		meta.RemoveStatusCondition(&w.Status.Conditions, v1alpha1.ConditionAwaitingTakeOver)
	} else {
		conditions.Set(v1alpha1.ConditionAwaitingTakeOver, metav1.ConditionTrue, p.awaiting.reason, p.awaiting.message)
	}
	if equality.Semantic.DeepEqual(&w.Status, latest) {
		return nil
	}
	if err := commit.Status(ctx, p.client, w); err != nil {
		return err
	}
	for _, e := range eventsFor(p.before, w.Status.ManifestStatuses, ready.finding) {
		p.events.Eventf(w, nil, eventType(e.reason), e.reason, "Reconcile", "%s", clip.Middle(condition.MaxMessage, e.message))
	}
	return nil
}

// eventsFor returns an Event for each kind of change since before: manifests that have newly failed
// or changed their health, and a new reason for Ready. There is one for each reason, because the
// recorder would merge a second into the first.
func eventsFor(before *v1alpha1.WorkStatus, statuses []v1alpha1.ManifestStatus, ready finding) (events []finding) {
	previous := map[v1alpha1.MemberObject]v1alpha1.ManifestStatus{}
	for _, s := range before.ManifestStatuses {
		previous[s.Identifier.MemberObject] = s
	}
	add := func(reason string, match func(now *v1alpha1.ManifestStatus, was v1alpha1.ManifestStatus) bool) {
		first := firstOf(statuses, func(s *v1alpha1.ManifestStatus) bool {
			// With no message, the pass halted, and Ready says why.
			return s.Message != "" && match(s, previous[s.Identifier.MemberObject])
		})
		if first != (finding{}) {
			events = append(events, finding{reason, first.message})
		}
	}
	for _, reason := range slices.Concat(failures, []string{v1alpha1.ReasonMemberError, v1alpha1.ReasonDrifted}) {
		add(reason, func(now *v1alpha1.ManifestStatus, was v1alpha1.ManifestStatus) bool {
			return now.Reason == reason && was.Reason != reason
		})
	}
	for _, h := range allHealths {
		add(readyFor(h, "").reason, func(now *v1alpha1.ManifestStatus, was v1alpha1.ManifestStatus) bool {
			return now.Health == h && was.Health != h && was.Health != ""
		})
	}
	if ready.reason != condition.Get(before.Conditions, v1alpha1.ConditionReady).Reason && !slices.ContainsFunc(events, func(e finding) bool { return e.reason == ready.reason }) {
		events = append(events, ready)
	}
	return events
}

// wasApplied reports whether the member has had an item as this spec has it.
func (p *pass) wasApplied(it *item) bool {
	takenOver := meta.IsStatusConditionTrue(p.before.Conditions, v1alpha1.ConditionAwaitingTakeOver)
	return !takenOver && p.before.ObservedGeneration == p.work.Generation && slices.ContainsFunc(p.before.ManifestStatuses, func(s v1alpha1.ManifestStatus) bool {
		return s.Identifier == it.identifier() && (s.Reason == v1alpha1.ReasonApplied || s.Reason == v1alpha1.ReasonDrifted)
	})
}

// recordRepair follows a write. If this spec was applied before, the write has undone somebody's
// change, which the status would not show.
func (p *pass) recordRepair(it *item) {
	if p.wasApplied(it) {
		p.events.Eventf(p.work, nil, corev1.EventTypeNormal, v1alpha1.ReasonRepaired, "Apply",
			"%s was changed or deleted on the member, and has been applied again", nameOf(it.id))
	}
}

func eventType(reason string) string {
	switch reason {
	case v1alpha1.ReasonHealthy, v1alpha1.ReasonWaiting, v1alpha1.ReasonSuspended, v1alpha1.ReasonPruning, v1alpha1.ReasonDeleting,
		v1alpha1.ReasonNotPlaced, string(v1alpha1.HealthProgressing), string(v1alpha1.HealthSucceeded), string(v1alpha1.HealthExpired):
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}
