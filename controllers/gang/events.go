package gang

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/internal/capacity/gang"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	// An Event is repeated before the API server forgets it, and is not replaced more often than a person reads.
	repeatInterval, replaceInterval = 10 * time.Minute, 10 * time.Second
	// maxToldPods bounds the Events of one reason.
	maxToldPods = 100
)

// notice is the last thing that a gang was told.
type notice struct {
	reason, note string
	at, since    time.Time
	// pods are those that have had the reason since then.
	pods sets.Set[types.UID]
}

// emitEvents puts what a gang does or waits for in Events, on its workload and its waiting pods. It writes
// them itself, since a recorder would fold a new note into the series of an old one.
func (r *reconciler) emitEvents(ctx context.Context, p *pass, g *group, reason, predicate string) {
	note := "The gang " + predicate
	if g.name != "" {
		note = "Group " + g.name + " " + predicate
	}
	last := p.told[g.name]
	if last == nil || last.reason != reason || p.now.Sub(last.since) >= repeatInterval && reason != gang.ReasonStarted {
		last = &notice{reason: reason, since: p.now, pods: sets.New[types.UID]()}
		p.told[g.name] = last
	}
	if due := last.at.Add(replaceInterval); last.note != note && p.now.Before(due) {
		p.wakeBy(due)
	} else if last.note != note {
		last.note, last.at = note, p.now
		r.createEvent(ctx, p, corev1.ObjectReference{APIVersion: p.GroupVersion().String(), Kind: p.Kind, Namespace: p.Namespace, Name: p.Name, UID: p.UID}, reason, note)
	}

	untold := slices.DeleteFunc(waitingOf(g.members), func(m *member) bool { return last.pods.Has(m.uid) || m.uid == p.UID })
	untold = untold[:min(len(untold), maxToldPods-len(last.pods))]
	for _, m := range untold {
		last.pods.Insert(m.uid)
	}
	_ = parallel.WriteAll(untold, func(m *member) error {
		r.createEvent(ctx, p, corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: m.Namespace, Name: m.Name, UID: m.uid}, reason, note)
		return nil
	})
}

func (r *reconciler) createEvent(ctx context.Context, p *pass, regarding corev1.ObjectReference, reason, note string) {
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: regarding.Namespace, GenerateName: "gang-"},
		EventTime:  metav1.NewMicroTime(r.clock.Now()), ReportingController: gang.Reporter, ReportingInstance: gang.Reporter,
		Regarding: regarding, Type: corev1.EventTypeNormal, Action: "Reserve", Reason: reason, Note: clip.To(condition.MaxMessage, note),
	}
	if reason == gang.ReasonBackingOff || reason == gang.ReasonRefused || reason == gang.ReasonNoGang {
		event.Type = corev1.EventTypeWarning
	}
	// A namespace that is being deleted takes no Event.
	if err := r.writer.Create(ctx, event); err != nil {
		log.FromContext(ctx).V(1).Info("Could not record an Event", "workload", p.Ref.String(), "cause", err.Error())
	}
}
