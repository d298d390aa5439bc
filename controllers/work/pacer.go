package work

import (
	"fmt"
	"time"

	"k8s.io/client-go/util/flowcontrol"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	firstPause = 250 * time.Millisecond
	maxPause   = time.Minute
)

// pacer spaces out the attempts on each of a Work's objects. Passes follow every event, the
// Work's own writes included, so without it a refusal or a fight over a field would spin.
type pacer struct {
	pauses *flowcontrol.Backoff
	// attempts has what a Backoff does not tell: when a pause ends, and what failed.
	attempts map[v1alpha1.MemberObject]attempt
}

type attempt struct {
	next time.Time
	// failure is reported again until next.
	failure finding
}

func newPacer() pacer {
	return pacer{flowcontrol.NewBackOff(firstPause, maxPause), map[v1alpha1.MemberObject]attempt{}}
}

// wait returns how long until the next attempt on an object, and the failure to report until then.
func (p pacer) wait(object v1alpha1.MemberObject) (time.Duration, finding) {
	a := p.attempts[object]
	if left := a.next.Sub(p.pauses.Clock.Now()); left > 0 {
		return left, a.failure
	}
	return 0, finding{}
}

// record notes an attempt, and returns the pause that follows. The pause doubles each time, and
// starts over once the object has needed no attempt for maxPause.
func (p pacer) record(object v1alpha1.MemberObject, failure finding) time.Duration {
	now, next := p.pauses.Clock.Now(), p.attempts[object].next
	if !now.Before(next) {
		key := fmt.Sprintf("%q", object)
		if now.Sub(next) > maxPause {
			p.pauses.Reset(key)
		}
		p.pauses.Next(key, now)
		next = now.Add(p.pauses.Get(key))
	}
	p.attempts[object] = attempt{next, failure}
	return next.Sub(now)
}
