package budget

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	roundTimeout = 3 * time.Second
	// retryDelay is how often a write that must wait is looked at again.
	retryDelay = 10 * time.Millisecond
	// maxPause bounds the pause of a replica that has lost a race for a ledger, and maxGathering that
	// of a lane for which writes arrive faster than it updates.
	maxPause     = 100 * time.Millisecond
	maxGathering = 40 * time.Millisecond
)

// submit hands a ticket to its budget's lane: a goroutine that runs for as long as it has tickets.
// It works in rounds, so all the writes that arrived during one share the next one's update.
func (l *LiveLedger) submit(budget string, t *ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	arrived, running := l.lanes[budget]
	l.lanes[budget] = append(arrived, t)
	if !running {
		go l.run(budget)
	}
}

// take adds the tickets that have arrived to those that are open. If there are none, the lane has ended.
func (l *LiveLedger) take(budget string, open []*ticket) []*ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	open, l.lanes[budget] = append(open, l.lanes[budget]...), nil
	if len(open) == 0 {
		delete(l.lanes, budget)
	}
	return open
}

func (l *LiveLedger) hasArrivals(budget string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.lanes[budget]) > 0
}

func (l *LiveLedger) run(budget string) {
	// The known version is usually the latest, and an update fails if it is not. So a round reads
	// the budget first only after a failure.
	var failed bool
	for open := l.take(budget, nil); len(open) > 0; open = l.take(budget, open) {
		start, readFirst := time.Now(), failed
		err := l.round(budget, open, readFirst)
		open = slices.DeleteFunc(open, func(t *ticket) bool {
			if t.unfinished(err) {
				return false
			}
			close(t.done)
			return true
		})
		switch failed = err != nil; {
		case err == nil && len(open) == 0 && l.hasArrivals(budget):
			// An update costs the API server more than a create, so under load more writes should share one.
			time.Sleep(min(2*time.Since(start), maxGathering))
		case apierrors.IsConflict(err) && readFirst:
			// Fewer and larger rounds cost the API server less, and leave the other writers a gap.
			time.Sleep(rand.N(min(2*time.Since(start), maxPause) + 1))
		case len(open) > 0 && !apierrors.IsConflict(err):
			time.Sleep(retryDelay)
		}
	}
}

// round answers the tickets. The answers hold if it returns nil.
func (l *LiveLedger) round(name string, tickets []*ticket, readFirst bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), roundTimeout)
	defer cancel()
	b, changed := l.known.get(name).DeepCopy(), false
	decide := func() { l.view.With(func(u *Usage) { changed = u.decide(b, tickets) }) }

	read := readFirst || b == nil
	if !read {
		decide()
		read = !changed && slices.ContainsFunc(tickets, func(t *ticket) bool { return t.restsOnLedger })
	}
	if read {
		b = &v1alpha1.Budget{}
		if err := l.client.Get(ctx, client.ObjectKey{Name: name}, b); err != nil {
			return withoutBudget(err, tickets)
		}
		l.known.put(b.DeepCopy())
		decide()
	}
	if !changed {
		return nil
	}
	// The answers keep b, which the client must not decode into.
	written := b.DeepCopy()
	written.ManagedFields = nil // The API server keeps its own, and need not parse these.
	if err := l.client.Status().Update(ctx, written); err != nil {
		return withoutBudget(err, tickets)
	}
	l.known.put(written)
	return nil
}

// withoutBudget lets every write pass if err says that the budget has been deleted.
func withoutBudget(err error, tickets []*ticket) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	for _, t := range tickets {
		t.answer = answer{}
	}
	return nil
}
