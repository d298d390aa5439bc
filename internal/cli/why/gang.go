package why

import (
	"context"
	"regexp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/gang"
)

// gangCauses maps the reason of a gang's Event to what it waits for. Other reasons tell of no wait.
var gangCauses = map[string]Cause{
	gang.ReasonWaitingForBudget: Budget, gang.ReasonWaitingForOlderGang: OlderGang,
	gang.ReasonWaitingForCapacity: Capacity, gang.ReasonBackingOff: Capacity, gang.ReasonRefused: Usher,
}

// groupPrefix starts the messages to one of the several gangs of a LeaderWorkerSet.
var groupPrefix = regexp.MustCompile(`^Group \S+`)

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
	for _, e := range q.eventsOf(ctx, f) {
		group := groupPrefix.FindString(e.Message)
		if e.ReportingController != gang.Reporter || told[group] || len(waits) >= maxObstacles {
			continue
		}
		told[group] = true
		switch w := (Wait{For: gangCauses[e.Reason], Message: e.Message}); {
		case w.For == "", len(requests) > 0 && (group == "" || e.Reason == gang.ReasonWaitingForCapacity):
		case w.For == Capacity:
			waits = append(waits, q.withNodeHolders(ctx, w, q.gatedPodsOf(ctx, f)...))
		default:
			waits = append(waits, q.withRefuser(ctx, w))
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
