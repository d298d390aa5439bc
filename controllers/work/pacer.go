package work

import (
	"time"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	firstPause = 250 * time.Millisecond
	lastPause  = time.Minute
)

// pacer spaces out the attempts on each of a Work's objects. Passes follow every event, the
// Work's own writes included, so without it a refusal or a fight over a field would spin.
type pacer struct {
	attempts map[v1alpha1.MemberObject]attempt
}

type attempt struct {
	next  time.Time
	pause time.Duration
	// failure stands in for a new attempt until next.
	failure finding
}

// wait returns how long until the next attempt on an object, and the failure that stands till then.
func (p *pacer) wait(object v1alpha1.MemberObject, now time.Time) (time.Duration, finding) {
	if a := p.attempts[object]; now.Before(a.next) {
		return a.next.Sub(now), a.failure
	}
	return 0, finding{}
}

// note records an attempt, and returns the pause that follows. That doubles each time, until
// the object has had a quiet spell.
func (p *pacer) note(object v1alpha1.MemberObject, failure finding, now time.Time) time.Duration {
	a := p.attempts[object]
	switch {
	case now.Before(a.next):
	case now.Sub(a.next) > lastPause:
		a.pause, a.next = firstPause, now.Add(firstPause)
	default:
		a.pause = min(2*a.pause, lastPause)
		a.next = now.Add(a.pause)
	}
	if p.attempts == nil {
		p.attempts = map[v1alpha1.MemberObject]attempt{}
	}
	a.failure = failure
	p.attempts[object] = a
	return a.next.Sub(now)
}
