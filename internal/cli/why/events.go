package why

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/internal/capacity/gang"
)

// eventsOf returns, latest first, the Events in which a family is told of refused pods or of its gang.
func (q *inquiry) eventsOf(ctx context.Context, f family) []corev1.Event {
	if q.events == nil {
		q.events = []corev1.Event{}
		q.succeeded(each(ctx, q, q.namespace, &corev1.EventList{}, func(e *corev1.Event) {
			if isFailedCreate(*e) || e.ReportingController == gang.Reporter {
				q.events = append(q.events, *e)
			}
		}), "list events, which say why a pod is refused and what a gang waits for")
		slices.SortStableFunc(q.events, func(a, b corev1.Event) int { return lastSeen(&b).Compare(lastSeen(&a)) })
	}
	return slices.DeleteFunc(slices.Clone(q.events), func(e corev1.Event) bool { return !f[e.InvolvedObject.UID] })
}

func lastSeen(e *corev1.Event) time.Time {
	switch {
	case e.Series != nil:
		return e.Series.LastObservedTime.Time
	case !e.EventTime.IsZero():
		return e.EventTime.Time
	}
	return e.LastTimestamp.Time
}
