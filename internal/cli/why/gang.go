package why

import (
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/gang"
)

// gangCauses maps the reason of a gang's Event to what it waits for. Other reasons tell of no wait.
var gangCauses = map[string]Cause{
	gang.ReasonWaitingForBudget: Budget, gang.ReasonWaitingForOlderGang: OlderGang,
	gang.ReasonWaitingForCapacity: Capacity, gang.ReasonBackingOff: Capacity, gang.ReasonRefused: Usher,
	gang.ReasonWaitingForGate: Gate, gang.ReasonWaitingForPods: PodCreation,
}

// groupPrefix starts the messages to one of the several gangs of a LeaderWorkerSet.
var groupPrefix = regexp.MustCompile(`^Group \S+`)

var gateInMessage = regexp.MustCompile(`the scheduling gate (\S+)`)

// isBehindOtherGate reports whether a pod holds up its gang. Its own obstacle then explains that.
func isBehindOtherGate(pod *corev1.Pod) bool {
	return gang.IsGated(&pod.Spec) && gang.OtherGate(&pod.Spec) != ""
}

// explainGang goes by a gang's pending requests, and by its latest Event while it has none. gated is how many
// pods are behind its gate. It reports whether the gang waits.
func (q *inquiry) explainGang(ctx context.Context, f family, gated int) bool {
	var waits []Wait
	requests := q.pendingRequests(ctx, f)
	for _, request := range requests {
		w := q.requestWait(ctx, request)
		w.Message = "The gang waits for ProvisioningRequest " + request.Name + ": " + w.Message
		waits = append(waits, w)
	}
	told := map[string]bool{}
	events := q.eventsOf(ctx, f)
	for i, e := range events {
		group := groupPrefix.FindString(e.Message)
		if e.ReportingController != gang.Reporter || told[group] || len(waits) >= maxObstacles {
			continue
		}
		told[group] = true
		if gangCauses[e.Reason] != "" && (len(requests) == 0 || group != "" && e.Reason != gang.ReasonWaitingForCapacity) {
			waits = append(waits, q.waitInEvent(ctx, f, e, events[:i]))
		}
	}
	if len(waits) == 0 && gated > 0 {
		waits = []Wait{{For: Usher, Message: "the gate " + v1alpha1.GateGang + " is yet to be lifted" + checkControllers}}
	}
	for _, w := range waits {
		if len(waits) == 1 {
			w.Pods = gated
		}
		q.add(w)
	}
	return len(waits) > 0
}

// waitInEvent explains a gang's Event. later are the family's Events since then, latest first.
func (q *inquiry) waitInEvent(ctx context.Context, f family, e corev1.Event, later []corev1.Event) Wait {
	w := Wait{For: gangCauses[e.Reason], Message: e.Message}
	switch w.For {
	case Capacity:
		if nameIn(quotaInMessage, w.Message) == "" {
			return q.withNodeHolders(ctx, w, q.gatedPodsOf(ctx, f)...)
		}
	case Gate:
		if match := gateInMessage.FindStringSubmatch(w.Message); match != nil {
			w.Name = match[1]
		}
	case PodCreation:
		if i := slices.IndexFunc(later, isFailedCreate); i >= 0 {
			w.Message = later[i].Message
		}
	}
	return q.withRefuser(ctx, w)
}
