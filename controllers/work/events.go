package work

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/condition"
)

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
	for health, reason := range map[v1alpha1.Health]string{
		v1alpha1.HealthHealthy: v1alpha1.ReasonHealthy, v1alpha1.HealthUnhealthy: v1alpha1.ReasonUnhealthy, v1alpha1.HealthUnknown: v1alpha1.ReasonHealthUnknown,
	} {
		add(reason, func(now *v1alpha1.ManifestStatus, was v1alpha1.ManifestStatus) bool {
			return now.Health == health && was.Health != health && was.Health != ""
		})
	}
	if ready.reason != condition.Get(before.Conditions, v1alpha1.ConditionReady).Reason && !slices.ContainsFunc(events, func(e finding) bool { return e.reason == ready.reason }) {
		events = append(events, ready)
	}
	return events
}

// recordRepair follows a write. If this spec was applied before, the write has undone somebody's
// change, which the status would not show.
func (p *pass) recordRepair(it *item) {
	if p.before.ObservedGeneration == p.work.Generation && slices.ContainsFunc(p.before.ManifestStatuses, func(s v1alpha1.ManifestStatus) bool {
		return s.Identifier == it.identifier() && (s.Reason == v1alpha1.ReasonApplied || s.Reason == v1alpha1.ReasonDrifted)
	}) {
		p.events.Eventf(p.work, nil, corev1.EventTypeNormal, v1alpha1.ReasonRepaired, "Apply",
			"%s was changed or deleted on the member, and has been applied again", nameOf(it.id))
	}
}

func eventType(reason string) string {
	switch reason {
	case v1alpha1.ReasonHealthy, v1alpha1.ReasonWaiting, v1alpha1.ReasonSuspended, v1alpha1.ReasonPruning, v1alpha1.ReasonDeleting:
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}
