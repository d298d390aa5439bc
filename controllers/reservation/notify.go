package reservation

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	"github.com/usher-k8s/usher/internal/kube/condition"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/text/clip"
)

const (
	// maxNotified is how many objects get an Event in one round: the oldest pods, and their controllers.
	maxNotified = 20
	// A new message starts a round after a pause, which doubles each time.
	firstPause = 2 * time.Second
	// maxPause also renews an unchanged message, since the API server drops an Event after an hour.
	maxPause = 30 * time.Minute
)

// round is one message to the waiting consumers of a request.
type round struct {
	wait     reserve.Wait
	began    time.Time
	pause    time.Duration
	notified sets.Set[types.UID]
}

// notices has the latest round of each request that has waiting consumers.
type notices struct {
	mu     sync.Mutex
	rounds map[types.NamespacedName]*round
}

func (n *notices) forget(key types.NamespacedName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.rounds, key)
}

// current returns the round that is due, and when the next one is.
func (n *notices) current(key types.NamespacedName, wait reserve.Wait, now time.Time) (*round, time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rounds == nil {
		n.rounds = map[types.NamespacedName]*round{}
	}
	pause := firstPause
	if last := n.rounds[key]; last != nil && last.wait.Reason == wait.Reason {
		next := last.began.Add(last.pause)
		if last.wait == wait {
			next = last.began.Add(maxPause)
		}
		if now.Before(next) {
			return last, next
		}
		pause = min(2*last.pause, maxPause)
	}
	n.rounds[key] = &round{wait: wait, began: now, pause: pause, notified: sets.New[types.UID]()}
	return n.rounds[key], now.Add(maxPause)
}

// notify tells gated pods, oldest first, what they wait for. It says nothing while nothing is in the request's way.
func (r *reconciler) notify(p *pass, key types.NamespacedName, pods []*corev1.Pod) {
	if len(pods) == 0 || isOnItsWay(p.request) {
		return
	}
	round, next := r.notices.current(key, reserve.WaitOf(key.Name, p.request), p.now)
	p.wakeBy(next)
	eventType := corev1.EventTypeWarning
	if round.wait.Reason == reserve.ReasonWaitingForRequest {
		eventType = corev1.EventTypeNormal
	}
	// The recorder counts an Event as a repeat whatever its message, unless this version differs.
	var related runtime.Object
	if p.request != nil {
		related = p.request
	}
	tell := func(object *corev1.ObjectReference) {
		if len(round.notified) < maxNotified && !round.notified.Has(object.UID) {
			round.notified.Insert(object.UID)
			r.recorder.Eventf(object, related, eventType, round.wait.Reason, "Gate", "%s", clip.To(condition.MaxMessage, round.wait.Message))
		}
	}
	for _, pod := range pods {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			tell(&corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID})
		}
		tell(&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	}
}

func isOnItsWay(pr *provreqv1.ProvisioningRequest) bool {
	if pr == nil || reserve.IsOver(pr) {
		return false
	}
	c := provisioned(pr)
	return c.Status != metav1.ConditionFalse || c.Reason == reserve.ReasonPlacing
}
