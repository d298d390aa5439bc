package budget

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	roundTimeout = 3 * time.Second
	// patience is how long a write waits for the controller, and retryDelay how often it looks.
	patience   = 2 * time.Second
	retryDelay = 20 * time.Millisecond
	// For the time of contention after a conflict, rounds have pauses between them.
	contention = time.Second
	maxPause   = 150 * time.Millisecond
)

// LiveLedger is the Ledger of a cluster. It reads budgets and namespaces from the API server, never
// from a cache, so no budget or label can be missed. To afford that it works in rounds: all the
// writes that arrived during one share the next one's reads and writes.
type LiveLedger struct {
	client  client.Client
	holders holderFinder
	// These belong to the one goroutine that runs rounds.
	hadBudgets   bool
	lastConflict time.Time

	mu      sync.Mutex
	arrived []*ticket
	running bool
}

var _ Ledger = (*LiveLedger)(nil)

// ticket is a write that waits for its outcome.
type ticket struct {
	Write
	waitUntil time.Time
	abandoned <-chan struct{}
	done      chan struct{}

	namespace *corev1.Namespace
	outcome   Outcome
	err       error
	// ledgers are the budgets that the outcome rests on, or that still had an earlier round's entry.
	ledgers []*v1alpha1.Budget
}

// NewLiveLedger takes a client without a cache.
func NewLiveLedger(c client.Client) *LiveLedger {
	return &LiveLedger{client: c, holders: holderFinder{reader: c, turn: semaphore.NewWeighted(1)}}
}

// Admit implements Ledger.
func (l *LiveLedger) Admit(ctx context.Context, write Write) (Outcome, error) {
	t := &ticket{Write: write, waitUntil: time.Now().Add(patience), abandoned: ctx.Done(), done: make(chan struct{})}
	l.submit(t)
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	// An abandoned ticket is done without being judged, so its outcome must not be believed.
	if ctx.Err() != nil {
		if write.Commit {
			l.submit(&ticket{Write: write.release(), waitUntil: time.Now().Add(patience), abandoned: ctx.Done(), done: make(chan struct{})})
		}
		return Outcome{}, fmt.Errorf("the API server was too slow to reserve a share: %w", ctx.Err())
	}
	nameHolders(t.outcome.Objections, &write, sync.OnceValue(func() *Usage { return l.holders.usageIn(ctx, write.Namespace) }))
	return t.outcome, t.err
}

func (l *LiveLedger) submit(t *ticket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arrived = append(l.arrived, t)
	if !l.running {
		l.running = true
		go l.run()
	}
}

// Release implements Ledger. Each round first removes what its writes had pending.
func (l *LiveLedger) Release(ctx context.Context, write Write) {
	_, _ = l.Admit(ctx, write.release())
}

// CachedBudgets implements Ledger. It takes whatever the API server's cache has, where a round can wait
// 100 ms for that cache to catch up.
func (l *LiveLedger) CachedBudgets(ctx context.Context, name string) (budgets []*v1alpha1.Budget) {
	var list v1alpha1.BudgetList
	var namespace corev1.Namespace
	if l.client.List(ctx, &list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}) != nil || len(list.Items) == 0 ||
		l.client.Get(ctx, client.ObjectKey{Name: name}, &namespace) != nil {
		return nil
	}
	for i := range list.Items {
		if Selector(&list.Items[i]).Matches(labels.Set(namespace.Labels)) {
			budgets = append(budgets, &list.Items[i])
		}
	}
	return budgets
}

func (l *LiveLedger) run() {
	var open []*ticket
	for {
		l.mu.Lock()
		open, l.arrived = append(open, l.arrived...), nil
		l.running = len(open) > 0
		l.mu.Unlock()
		if len(open) == 0 {
			return
		}
		var conflict bool
		start := time.Now()
		open, conflict = l.round(open)
		if conflict {
			l.lastConflict = start
		}
		switch {
		case time.Since(l.lastConflict) < contention:
			// Fewer and larger rounds cost the API server less, and leave the other writers a gap.
			took := min(time.Since(start), maxPause/3)
			time.Sleep(took + rand.N(2*took+1))
		case len(open) > 0:
			time.Sleep(retryDelay)
		}
	}
}

// round returns the tickets that are still open, and whether another writer came first.
func (l *LiveLedger) round(tickets []*ticket) (open []*ticket, conflict bool) {
	ctx, cancel := context.WithTimeout(context.Background(), roundTimeout)
	defer cancel()

	// Whatever comes between reading a ledger and writing it gives others time to cause a conflict.
	if l.hadBudgets {
		l.readNamespaces(ctx, tickets)
	}
	var list v1alpha1.BudgetList
	err := l.client.List(ctx, &list)
	l.hadBudgets = len(list.Items) > 0
	if l.hadBudgets {
		l.readNamespaces(ctx, tickets)
	}
	failed := map[*v1alpha1.Budget]error{}
	for _, b := range decide(list.Items, tickets) {
		b.ManagedFields = nil // The API server keeps its own, and need not parse these.
		// A budget that only warns must not hold anything up.
		if err := l.client.Status().Update(ctx, b); apierrors.IsConflict(err) || err != nil && Denies(b) {
			failed[b], conflict = err, conflict || apierrors.IsConflict(err)
		}
	}

	for _, t := range tickets {
		if err != nil {
			t.err = fmt.Errorf("listing Budgets: %w", err)
		}
		if t.unfinished(failed) {
			open = append(open, t)
		} else {
			close(t.done)
		}
	}
	return open, conflict
}

func (l *LiveLedger) readNamespaces(ctx context.Context, tickets []*ticket) {
	read := map[string]*corev1.Namespace{}
	for _, t := range tickets {
		if t.namespace == nil && t.err == nil && read[t.Namespace] == nil {
			namespace := &corev1.Namespace{}
			if err := l.client.Get(ctx, client.ObjectKey{Name: t.Namespace}, namespace); err != nil {
				t.err = fmt.Errorf("reading the namespace: %w", err)
				continue
			}
			read[t.Namespace] = namespace
		}
		if t.namespace == nil {
			t.namespace = read[t.Namespace]
		}
	}
}

// unfinished reports whether the ticket needs another round.
func (t *ticket) unfinished(failed map[*v1alpha1.Budget]error) bool {
	patient := time.Now().Before(t.waitUntil)
	for _, b := range t.ledgers {
		if err := failed[b]; err != nil {
			// One whose caller has gone stays only to take back its pending charges.
			if patient || apierrors.IsConflict(err) && !t.isAbandoned() {
				return true
			}
			t.err = fmt.Errorf("reserving a share of budget %s: %w", b.Name, err)
		}
	}
	refusals := slices.DeleteFunc(slices.Clone(t.outcome.Objections), func(o Objection) bool { return !Denies(o.Budget) })
	return patient && len(refusals) > 0 && !slices.ContainsFunc(refusals, func(o Objection) bool { return !o.transient })
}

func (t *ticket) isAbandoned() bool {
	select {
	case <-t.abandoned:
		return true
	default:
		return false
	}
}

// decide gives each ticket its outcome, in order, and returns the budgets whose ledgers that
// changes. It starts by removing the tickets' own entries, which a round that stored only some of
// its budgets leaves. So a write that is refused in the end has no pending charge anywhere.
func decide(budgets []v1alpha1.Budget, tickets []*ticket) (changed []*v1alpha1.Budget) {
	byID := map[string]*ticket{}
	for _, t := range tickets {
		byID[t.ID], t.outcome, t.ledgers = t, Outcome{}, nil
	}
	selectors, before := make([]labels.Selector, len(budgets)), make([][]string, len(budgets))
	for i := range budgets {
		b := &budgets[i]
		selectors[i], before[i] = Selector(b), pendingIDs(b)
		b.Status.PendingCharges = slices.DeleteFunc(b.Status.PendingCharges, func(r v1alpha1.PendingCharge) bool {
			if t := byID[r.ID]; t != nil {
				t.ledgers = append(t.ledgers, b)
			}
			return byID[r.ID] != nil
		})
	}
	for _, t := range tickets {
		if t.err != nil || t.isAbandoned() {
			continue
		}
		for i := range budgets {
			if selectors[i].Matches(labels.Set(t.namespace.Labels)) {
				t.outcome.Budgets = append(t.outcome.Budgets, &budgets[i])
			}
		}
		t.decide()
	}
	for i := range budgets {
		if !slices.Equal(before[i], pendingIDs(&budgets[i])) {
			changed = append(changed, &budgets[i])
		}
	}
	return changed
}

func (t *ticket) decide() {
	for _, b := range t.outcome.Budgets {
		if reason := reasonToWait(b, t.namespace, &t.Write); reason == "" {
			t.outcome.Objections = append(t.outcome.Objections, judge(b, &t.Write)...)
		} else if Denies(b) {
			t.outcome.Objections = append(t.outcome.Objections, Objection{Budget: b, Message: reason, transient: true})
		}
	}
	t.ledgers = append(t.ledgers, t.outcome.Budgets...)
	if !t.Commit || t.outcome.refused() {
		return
	}
	for _, b := range t.outcome.Budgets {
		if t.concerns(b) && len(b.Status.PendingCharges) < v1alpha1.MaxPendingCharges {
			b.Status.PendingCharges = append(b.Status.PendingCharges, t.entryFor(b))
		}
	}
}

func pendingIDs(b *v1alpha1.Budget) []string {
	ids := make([]string, len(b.Status.PendingCharges))
	for i := range ids {
		ids[i] = b.Status.PendingCharges[i].ID
	}
	slices.Sort(ids)
	return ids
}
