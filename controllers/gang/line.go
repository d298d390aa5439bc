package gang

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/gang"
)

const (
	// lineInterval is the most time between two looks at a line, and lineRest the least.
	lineInterval, lineRest = time.Second, 20 * time.Millisecond
	// maxHold bounds how long the line waits for gangs that have just appeared, which may be the oldest.
	maxHold = 2 * time.Second
	// countedWithin is how long a new request may take to show in the usage.
	countedWithin = 5 * time.Second
)

// ticket names one gang of a workload.
type ticket struct {
	gang.Ref
	group string
}

// line decides which of the gangs that lack places may ask for them. It is advice, to keep their order:
// the webhook still judges each request.
type line struct {
	usage   budget.View
	budgets client.Reader
	// notify is told of a workload whose answer has changed.
	notify  func(gang.Ref)
	changed chan struct{}

	mu      sync.Mutex
	entries map[ticket]*entry
	// arriving are the workloads that have not been looked at yet.
	arriving sets.Set[gang.Ref]
}

type entry struct {
	ticket
	since    time.Time
	workload *budget.Workload
	judged   bool
	wait     budget.Wait
	// A gang that has made its request keeps its room in the line until the usage has that.
	request  budget.Key
	servedAt time.Time
}

func newLine(usage budget.View, budgets client.Reader, notify func(gang.Ref)) *line {
	return &line{usage: usage, budgets: budgets, notify: notify, changed: make(chan struct{}, 1), entries: map[ticket]*entry{}, arriving: sets.New[gang.Ref]()}
}

// join puts a gang in the line if it is not there, and returns the answer to what it asks for, if there is one yet.
func (l *line) join(t ticket, since time.Time, w *budget.Workload) (_ budget.Wait, judged bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[t]; e != nil && e.servedAt.IsZero() && e.since.Equal(since) &&
		e.workload.Seconds == w.Seconds && equality.Semantic.DeepEqual(e.workload.Pods, w.Pods) {
		return e.wait, e.judged
	}
	l.entries[t] = &entry{ticket: t, since: since, workload: w}
	l.wake()
	return budget.Wait{}, false
}

func (l *line) served(t ticket, request budget.Key, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[t]; e != nil {
		e.request, e.servedAt = request, now
	}
}

// keepOnly takes a workload's gangs out of the line, but for those of some groups.
func (l *line) keepOnly(workload gang.Ref, groups sets.Set[string]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.entries)
	maps.DeleteFunc(l.entries, func(t ticket, e *entry) bool { return t.Ref == workload && !groups.Has(t.group) && e.servedAt.IsZero() })
	if len(l.entries) < before {
		l.wake()
	}
}

func (l *line) setArriving(workload gang.Ref, arriving bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if arriving {
		l.arriving.Insert(workload)
	} else if l.arriving.Has(workload) {
		l.arriving.Delete(workload)
		l.wake()
	}
}

// wake never blocks.
func (l *line) wake() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (l *line) run(ctx context.Context) {
	var heldSince time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.changed:
		case <-time.After(lineInterval):
		}
		began := time.Now()
		l.mu.Lock()
		empty, arrivals := len(l.entries) == 0, len(l.arriving) > 0
		l.mu.Unlock()
		if empty || !arrivals {
			heldSince = began
		}
		if empty || arrivals && began.Sub(heldSince) < maxHold {
			continue
		}
		if err := l.judge(ctx, began); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot tell which gangs fit their budgets; trying again")
		}
		// The webhooks share the usage, so a long line takes only a tenth of the time.
		select {
		case <-ctx.Done():
		case <-time.After(max(lineRest, 9*time.Since(began))):
		}
	}
}

// judge answers every gang in the line.
func (l *line) judge(ctx context.Context, now time.Time) error {
	var list v1alpha1.BudgetList
	if err := l.budgets.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var budgets []*v1alpha1.Budget
	for i := range list.Items {
		budgets = append(budgets, &list.Items[i])
	}
	slices.SortFunc(budgets, func(a, b *v1alpha1.Budget) int { return cmp.Compare(a.Name, b.Name) })

	var changed []gang.Ref
	l.usage.With(func(u *budget.Usage) {
		if len(budgets) > 0 && !u.HasListed() {
			return
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		maps.DeleteFunc(l.entries, func(_ ticket, e *entry) bool {
			return !e.servedAt.IsZero() && (u.Get(e.request) != nil || now.Sub(e.servedAt) > countedWithin)
		})
		entries := slices.SortedFunc(maps.Values(l.entries), func(a, b *entry) int {
			return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
				cmp.Compare(len(a.group), len(b.group)), cmp.Compare(a.group, b.group), cmp.Compare(a.UID, b.UID))
		})
		workloads := make([]*budget.Workload, len(entries))
		for i, e := range entries {
			workloads[i] = new(*e.workload)
			workloads[i].Now = now
		}
		for i, wait := range u.Queue(budgets, workloads) {
			if e := entries[i]; e.servedAt.IsZero() && (!e.judged || e.wait != wait) {
				e.judged, e.wait, changed = true, wait, append(changed, e.Ref)
			}
		}
	})
	for _, workload := range changed {
		l.notify(workload)
	}
	return nil
}
