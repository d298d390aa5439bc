package why

import (
	"cmp"
	"strings"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/cli/status"
)

// explainWork goes by the Work's status, since the caller may have no way to the member.
func (q *inquiry) explainWork(w *v1alpha1.Work) {
	item := status.WorkItem(w)
	message := strings.ReplaceAll(cmp.Or(item.Message, item.Reason), "\n", "; ")
	q.answer.Summary = "it has no member yet"
	if item.Source != "" {
		q.answer.Summary = "it is " + item.State + " on " + item.Source
	}
	wait := Wait{For: Member, Name: item.Source, Message: strings.TrimSuffix("waiting for "+item.WaitingFor+": "+message, ": ")}
	switch {
	case item.Reason == string(v1alpha1.HealthProgressing):
		// From the hub, a Job that runs looks like one whose pods find no node.
		wait.Message = "its objects are still progressing: " + message
	case item.WaitingFor == "":
		q.answer.Summary += ": " + message
		return
	case item.Reason == "" && w.DeletionTimestamp == nil:
		wait = Wait{For: Usher, Message: "the status does not describe the present spec yet" + checkControllers}
	case item.Reason == v1alpha1.ReasonNotPlaced:
		wait = Wait{For: Placement, Message: message}
	case item.Reason == v1alpha1.ReasonSuspended:
		wait = Wait{For: Suspension, Message: message}
	}
	q.add(wait)
}
