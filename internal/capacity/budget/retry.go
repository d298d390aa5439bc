package budget

import (
	"context"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/storage/names"
)

// presumedLost is how long a pod's pending charge has not landed when its name is given to a retry.
const presumedLost = 2 * time.Second

// NameForRetry implements Ledger.
//
// A pod that Usher admits can still be refused by a ResourceQuota or another webhook, and nothing tells
// Usher so. Its controller tries again under a new name, and each try would hold a share until it
// expires. But attempts at one name hold one share, so a retry takes the name of the pod that was lost.
// That needs no trust: if the first was only slow, the API server refuses one of the two.
func (l *LiveLedger) NameForRetry(ctx context.Context, namespace, generateName string) (name string) {
	prefix := generateName[:min(len(generateName), names.MaxGeneratedNameLength)]
	var awaited Key
	// It takes a moment to tell a retry from the next pod of a batch, whose forerunner is about to land.
	_ = wait.PollUntilContextTimeout(ctx, retryDelay, presumedLost+2*retryDelay, true, func(context.Context) (bool, error) {
		attempts := l.attempts(namespace, prefix)
		l.mu.Lock()
		defer l.mu.Unlock()
		maps.DeleteFunc(l.retried, func(_ Key, at time.Time) bool { return time.Since(at) >= presumedLost })
		var oldest Key
		for key, at := range attempts {
			if _, taken := l.retried[key]; !taken && time.Since(at) >= presumedLost {
				name, l.retried[key] = key.Name, time.Now()
				return true, nil
			}
			if oldest.Name == "" || at.Before(attempts[oldest]) {
				oldest = key
			}
		}
		if awaited.Name == "" {
			awaited = oldest
		}
		_, pending := attempts[awaited]
		return !pending, nil
	})
	return name
}

// attempts has the names from a prefix that have a pending create and no pod, with the time of the latest.
func (l *LiveLedger) attempts(namespace, prefix string) map[Key]time.Time {
	const suffixLength = 5
	attempts := map[Key]time.Time{}
	budgets := l.maySelect(namespace)
	l.view.With(func(u *Usage) {
		for _, b := range budgets {
			for i := range b.Status.PendingCharges {
				c := &b.Status.PendingCharges[i]
				suffix, generated := strings.CutPrefix(c.Name, prefix)
				if key := keyOf(c); key.Resource == Pods && key.Namespace == namespace && generated && len(suffix) == suffixLength &&
					c.After == "" && u.Get(key) == nil && !u.hasSeen(c) && b.firstSeen[c.ID].After(attempts[key]) {
					attempts[key] = b.firstSeen[c.ID]
				}
			}
		}
	})
	return attempts
}
