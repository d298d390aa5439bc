package proxy

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// maxUnseenInstances is how many instances in a row may be accepted and never shown. Usher cannot
// delete what it cannot see, so each may be running, at a price.
const maxUnseenInstances = 3

// maxBackoff caps a wait, in multiples of the first wait after a quota error.
const maxBackoff = 16

// exponentialWait gives the wait after a number of failures: first, then twice as long each time.
func exponentialWait(first time.Duration, failures int32, limit time.Duration) time.Duration {
	for ; failures > 1 && first < limit; failures-- {
		first *= 2
	}
	return min(first, limit)
}

// backOff puts off the next create. The count of failures is stored in the status, because a
// flowcontrol.Backoff or the work queue would forget it at a restart. The queue would also start a
// pass at once for every event on the Proxy.
func (l *lifecycle) backOff(first time.Duration) time.Duration {
	next := &v1alpha1.ProxyBackoff{Failures: 1, ProviderGeneration: l.provider.Generation}
	if last := l.proxy.Status.Backoff; last != nil {
		next.Failures += last.Failures
	}
	wait := exponentialWait(first, next.Failures, maxBackoff*max(l.options.quotaBackoff, first))
	next.Until = metav1.NewMicroTime(l.options.clock.Now().Add(wait))
	l.proxy.Status.Backoff = next
	return wait
}

// backoffLeft is how long the next create must still wait.
func (l *lifecycle) backoffLeft() time.Duration {
	status := &l.proxy.Status
	if status.Backoff == nil {
		return 0
	} else if status.Backoff.ProviderGeneration != l.provider.Generation {
		status.Backoff, status.UnseenInstances = nil, 0
		return 0
	}
	return status.Backoff.Until.Sub(l.options.clock.Now())
}
