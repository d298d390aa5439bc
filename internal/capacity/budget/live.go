package budget

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

const (
	// patience is how long a write waits for a reason against it to pass.
	patience = 2 * time.Second
	// warnPatience is how long it waits for all the budgets that only warn.
	warnPatience = time.Second
)

// View is a Usage that watches keep current.
type View interface {
	// With calls use under the view's lock.
	With(use func(*Usage))
	// Want starts the watches, unless they run already.
	Want()
}

// LiveLedger is the Ledger of a cluster.
type LiveLedger struct {
	client    client.Client
	view      View
	namespace NamespaceFunc
	known     *knownBudgets

	mu sync.Mutex
	// lanes has a budget's name while its lane runs, with the tickets that wait for the next round.
	lanes map[string][]*ticket
	// retried has when NameForRetry last gave out each name.
	retried map[Key]time.Time
}

var _ Ledger = (*LiveLedger)(nil)

// NamespaceFunc reads a namespace from the API server, never from a cache, so that no label is missed.
type NamespaceFunc func(ctx context.Context, name string) (*corev1.Namespace, error)

// NewLiveLedger takes a client without a cache.
func NewLiveLedger(c client.Client, view View, namespace NamespaceFunc) *LiveLedger {
	return &LiveLedger{
		client: c, view: view, namespace: namespace, known: &knownBudgets{reader: c, byName: map[string]*knownBudget{}},
		lanes: map[string][]*ticket{}, retried: map[Key]time.Time{},
	}
}

// Observe takes a Budget from a watch. It must not be changed afterwards.
func (l *LiveLedger) Observe(b *v1alpha1.Budget) {
	l.view.Want()
	l.known.put(b)
}

// Forget takes the deletion of a Budget from a watch.
func (l *LiveLedger) Forget(name string) {
	l.known.forget(name)
}

// selecting returns the budgets of a namespace that concerns accepts. It reads the namespace only if it
// accepts any, and fails only if one of those could refuse.
func (l *LiveLedger) selecting(ctx context.Context, name string, concerns func(*v1alpha1.Budget) bool) ([]*knownBudget, *corev1.Namespace, error) {
	listErr := l.known.waitUntilRecent(ctx)
	budgets := l.known.find(func(b *knownBudget) bool { return concerns(b.Budget) })
	if len(budgets) == 0 {
		return nil, nil, nil
	}
	l.view.Want()
	namespace, err := l.namespace(ctx, name)
	if err != nil {
		err = fmt.Errorf("reading the namespace: %w", err)
	}
	switch mayRefuse := slices.ContainsFunc(budgets, func(b *knownBudget) bool { return Denies(b.Budget) }); {
	case mayRefuse && cmp.Or(listErr, err) != nil:
		return nil, nil, cmp.Or(listErr, err)
	case err != nil:
		return nil, nil, nil
	}
	return slices.DeleteFunc(budgets, func(b *knownBudget) bool { return !b.selector.Matches(labels.Set(namespace.Labels)) }), namespace, nil
}

// Admit implements Ledger. It asks one budget after another, and takes the write back from those
// that have admitted it if a later one refuses.
func (l *LiveLedger) Admit(ctx context.Context, write Write) (outcome Outcome, _ error) {
	budgets, namespace, err := l.selecting(ctx, write.Namespace, write.Concerns)
	if err != nil {
		return Outcome{}, err
	}
	if len(budgets) > 0 && l.isDuplicateClaim(ctx, write.Key) {
		return Outcome{Objections: []Objection{{
			Budget: budgets[0].Budget, Reason: metav1.StatusReasonAlreadyExists, Message: fmt.Sprintf("%s %q already exists", write.Resource, write.Name),
		}}}, nil
	}
	l.sortByStrictness(budgets, write, namespace)

	waitUntil := time.Now().Add(patience)
	// A budget that only warns must not hold anything up.
	warnCtx := sync.OnceValue(func() context.Context {
		limited, cancel := context.WithCancel(ctx)
		time.AfterFunc(warnPatience, cancel)
		return limited
	})
	for _, b := range budgets {
		t := &ticket{Write: write, namespace: namespace, waitUntil: waitUntil}
		if !Denies(b.Budget) {
			t.waitUntil = time.Time{}
			if l.ask(warnCtx(), b.Name, t) != nil && warnCtx().Err() != nil {
				continue
			}
		} else if err := l.ask(ctx, b.Name, t); err != nil {
			if write.Commit {
				go l.Release(context.WithoutCancel(ctx), write, append(outcome.Budgets, b.Budget))
			}
			return Outcome{}, fmt.Errorf("reserving a share of budget %s: %w", b.Name, err)
		}
		if t.budget == nil {
			continue
		}
		admitting := outcome.Budgets
		outcome.Budgets = append(outcome.Budgets, t.budget)
		if t.coveredBy != nil && !refused(t.objections) && !l.requestStands(ctx, t.coveredBy) {
			admitting, t.objections = outcome.Budgets, append(t.objections, Objection{Budget: t.budget, Message: fmt.Sprintf(
				"ProvisioningRequest %s does not hold its share any more, and there is no room for this pod without it", write.Request)})
		}
		if write.Commit && refused(t.objections) {
			l.Release(ctx, write, admitting)
			write.Commit = false
		}
		outcome.Objections = append(outcome.Objections, t.objections...)
	}
	slices.SortFunc(outcome.Budgets, func(a, b *v1alpha1.Budget) int { return cmp.Compare(a.Name, b.Name) })
	return outcome, nil
}

// isDuplicateClaim reports whether a claim or a template that is being created exists. The API server
// would say so only after admission, and the pending charge would hold up the object's pods until it expired.
func (l *LiveLedger) isDuplicateClaim(ctx context.Context, key Key) (known bool) {
	if IsClaimed(key.Resource) {
		l.view.With(func(u *Usage) { known = u.Get(key) != nil })
	}
	return known && l.client.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, KindOf(key.Resource).New()) == nil
}

// requestStands reports whether the API server has a request, and it counts.
func (l *LiveLedger) requestStands(ctx context.Context, request *Holder) bool {
	stored := &provreqv1.ProvisioningRequest{}
	return l.client.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: request.Name}, stored) == nil && stored.UID == request.UID && Counts(stored)
}

// sortByStrictness puts first the budgets that look like refusing a write, and last those that only
// warn, so that a refused write seldom gets a pending charge anywhere.
func (l *LiveLedger) sortByStrictness(budgets []*knownBudget, write Write, namespace *corev1.Namespace) {
	if len(budgets) < 2 {
		return
	}
	rank := map[*knownBudget]int{}
	write.Commit = false
	for _, b := range budgets {
		trial := &ticket{Write: write, namespace: namespace}
		l.view.With(func(u *Usage) { u.decide(b.DeepCopy(), []*ticket{trial}) })
		rank[b] = slices.Index([]bool{refused(trial.objections), Denies(b.Budget), true}, true)
	}
	slices.SortStableFunc(budgets, func(a, b *knownBudget) int { return cmp.Compare(rank[a], rank[b]) })
}

// ask waits for a budget's answer to a ticket, which may be read unless ctx has ended.
func (l *LiveLedger) ask(ctx context.Context, budget string, t *ticket) error {
	t.abandoned, t.done = ctx.Done(), make(chan struct{})
	l.submit(budget, t)
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	// An abandoned ticket is done without being judged, so its answer must not be believed.
	if ctx.Err() != nil {
		return fmt.Errorf("the API server was too slow: %w", ctx.Err())
	}
	return t.err
}

// Release implements Ledger. Each round first removes what its writes had pending.
func (l *LiveLedger) Release(ctx context.Context, write Write, budgets []*v1alpha1.Budget) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, b := range budgets {
		_ = l.ask(ctx, b.Name, &ticket{Write: Write{ID: write.ID}, waitUntil: time.Now().Add(patience)})
	}
}

// MaySelect implements Ledger.
func (l *LiveLedger) MaySelect(_ context.Context, namespace string) bool {
	return len(l.maySelect(namespace)) > 0
}

func (l *LiveLedger) maySelect(namespace string) []*knownBudget {
	var set labels.Set
	l.view.With(func(u *Usage) { set = u.Labels(namespace) })
	return l.known.find(func(b *knownBudget) bool { return set == nil || b.selector.Matches(set) })
}

// Selecting implements Ledger.
func (l *LiveLedger) Selecting(ctx context.Context, namespace string, concerns func(*v1alpha1.Budget) bool) (budgets []*v1alpha1.Budget, _ error) {
	found, _, err := l.selecting(ctx, namespace, concerns)
	for _, known := range found {
		budgets = append(budgets, known.Budget)
	}
	return budgets, err
}

// Forecast implements Ledger. It writes nothing, and takes each ledger as this replica last saw it.
func (l *LiveLedger) Forecast(ctx context.Context, w Workload) (outcome Outcome, _ error) {
	budgets, _, err := l.selecting(ctx, w.Namespace, w.Concerns)
	for _, known := range budgets {
		b := known.DeepCopy()
		l.view.With(func(u *Usage) {
			j, _ := u.judgeFor(b)
			f := u.forecast(j, &w)
			outcome.Budgets, outcome.Objections = append(outcome.Budgets, b), append(outcome.Objections, f.objections()...)
		})
	}
	return outcome, err
}
