package hours

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
)

// maxFirstGap is how long before the meter began a Budget may have been created, and still count from its creation.
const maxFirstGap = 24 * time.Hour

// retryUncounted is the pause after a failure, for a budget that admits nothing until its hours are counted.
const retryUncounted = 3 * time.Second

// Recorder writes what a Meter knows to the cluster. Each budget gets one write in an interval, which goes to its
// record, its status or a tenant's copy in turn. It is not safe for concurrent use.
type Recorder struct {
	// Client has no cache.
	Client   client.Client
	Meter    *Meter
	Interval time.Duration

	accounts map[types.UID]*account
	// namespaces are those that the cluster had at the last step.
	namespaces        sets.Set[string]
	namespacesVersion v1alpha1.ResourceVersion
	tidied            time.Time
	expired           time.Time
}

// Step notes what the budgets cover now, and makes each write that is due. An edit to a budget or to a namespace's
// labels takes effect from the first step that sees it.
func (r *Recorder) Step(ctx context.Context, budgets []v1alpha1.Budget) error {
	now := r.Meter.clock.Now()
	var err error
	if r.observe(budgets, now) {
		err = r.takeDueTurns(ctx, now)
	}
	// Writes wait for a new budget's hours, so this comes last. It needs no budget, and an API server
	// takes seconds over its first list of the records, which is thus done before there is one.
	return errors.Join(err, r.expire(ctx, now))
}

func (r *Recorder) takeDueTurns(ctx context.Context, now time.Time) error {
	var due []*account
	for _, a := range r.accounts {
		// An edit is answered at once, since the webhooks wait for the hours of a new period or limit.
		if !now.Before(a.next) || a.deletedAt == 0 && a.budget.Spec.Hours != nil && a.generation != a.budget.Generation {
			due = append(due, a)
		}
	}
	if now.Sub(r.tidied) >= r.Interval {
		r.tidy(now)
	}
	var errs []error
	for _, a := range due {
		a.next, a.generation = now.Add(r.Interval), a.budget.Generation
		if err := r.takeTurn(ctx, a, now); err != nil {
			errs = append(errs, fmt.Errorf("budget %s: %w", a.budget.Name, err))
			if !budget.HoursAreCounted(a.budget, now) {
				a.next = now.Add(min(r.Interval, retryUncounted))
			}
		}
	}
	return errors.Join(errs...)
}

// Flush completes every record up to now, or to its Budget's deletion, so that the next leader's gap is short.
func (r *Recorder) Flush(ctx context.Context) error {
	var errs []error
	for _, a := range r.accounts {
		if a.loaded && ctx.Err() == nil {
			_, err := r.writeRecord(ctx, a, cmp.Or(a.deletedAt, r.Meter.clock.Now().Unix()), true)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// observe reports whether the meter and the usage have listed what there is.
func (r *Recorder) observe(budgets []v1alpha1.Budget, now time.Time) (listed bool) {
	knownSince := r.Meter.knownSince()
	var namespaces v1alpha1.ResourceVersion
	r.Meter.usage.With(func(u *budget.Usage) {
		listed, namespaces = u.HasListed() && knownSince != 0, u.Latest(budget.Namespaces)
	})
	if !listed {
		return false
	}
	previous, changed := r.accounts, namespaces != r.namespacesVersion
	r.accounts, r.namespacesVersion = make(map[types.UID]*account, len(budgets)), namespaces
	created := map[string]int64{}
	for i := range budgets {
		b := &budgets[i]
		a := previous[b.UID]
		if created[b.Name] = b.CreationTimestamp.Unix(); a == nil {
			a = &account{through: created[b.Name], totals: map[string]total{}, copies: map[copyKey]int64{}}
			// An older one is from before there was a meter, and has no gap.
			if knownSince-a.through > int64(maxFirstGap.Seconds()) {
				a.through = knownSince
			}
		}
		changed = changed || a.budget == nil || a.budget.Generation != b.Generation
		a.budget, r.accounts[b.UID] = b, a
	}
	for uid, a := range previous {
		if r.accounts[uid] == nil && (a.deletedAt == 0 || a.through < a.deletedAt || len(a.copies) > 0) {
			changed = changed || a.deletedAt == 0
			a.deletedAt, r.accounts[uid] = cmp.Or(a.deletedAt, created[a.budget.Name], now.Unix()), a
		}
	}
	if changed {
		r.beginEpochs(budgets, now)
	}
	return true
}

// beginEpochs works out each budget's namespaces. Of the budgets that select one, that with the fewest has it as its own.
func (r *Recorder) beginEpochs(budgets []v1alpha1.Budget, now time.Time) {
	selected := make([][]string, len(budgets))
	var existing sets.Set[string]
	r.Meter.usage.With(func(u *budget.Usage) {
		existing = sets.New(u.Selected(&v1alpha1.Budget{})...)
		for i := range budgets {
			selected[i] = u.Selected(&budgets[i])
		}
	})
	narrowest := map[string]int{}
	for i := range budgets {
		for _, namespace := range selected[i] {
			if j, taken := narrowest[namespace]; !taken || cmp.Or(len(selected[i])-len(selected[j]), cmp.Compare(budgets[i].Name, budgets[j].Name)) < 0 {
				narrowest[namespace] = i
			}
		}
	}
	for i := range budgets {
		b := &budgets[i]
		next := epoch{from: now.Unix(), zone: budget.ZoneOf(b), namespaces: map[string]bool{}, named: budget.Counted(b)}
		for _, namespace := range selected[i] {
			next.namespaces[namespace] = narrowest[namespace] != i
		}
		r.accounts[b.UID].enter(next, func(namespace string) bool { return !r.namespaces.Has(namespace) })
	}
	r.namespaces = existing
}

// tidy lets the meter forget what every record has.
func (r *Recorder) tidy(now time.Time) {
	recorded := now.Add(-r.Interval).Unix()
	for _, a := range r.accounts {
		if !a.loaded {
			recorded = 0
		}
		recorded = min(recorded, a.through)
	}
	r.Meter.tidy(recorded)
	r.tidied = now
}

// The things that a turn can write.
const (
	status = iota
	record
	tenantsCopy
)

// turns writes a status at least every second turn, and a record every fourth.
var turns = []int{status, record, status, tenantsCopy}

// closePredecessors completes the records of the deleted Budgets whose name a new one has. Its first status must
// have their last minutes too.
func (r *Recorder) closePredecessors(ctx context.Context, a *account) error {
	if a.loaded || a.deletedAt != 0 {
		return nil
	}
	for _, old := range r.accounts {
		// A record ends with its month, so it may take two writes.
		for old.budget.Name == a.budget.Name && old.loaded && old.through < old.deletedAt {
			if _, err := r.writeRecord(ctx, old, old.deletedAt, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeTurn makes one write of a budget's at most: the one whose turn it is, or else another that has something new.
func (r *Recorder) takeTurn(ctx context.Context, a *account, now time.Time) error {
	if err := r.closePredecessors(ctx, a); err != nil {
		return err
	}
	if err := r.load(ctx, a, now); err != nil {
		return err
	}
	// A timestamp reaches the watch a moment after its time, so a record stays a little behind.
	to := min(now.Add(-r.Interval/2).Unix(), cmp.Or(a.deletedAt, now.Unix()))
	next, urgent := r.nextStatus(a, now)
	order := []int{turns[a.turn%len(turns)], tenantsCopy, record, status}
	switch {
	case urgent:
		order = []int{status}
	case a.month == "":
		order, to = []int{record}, max(to, a.through)
	case next == nil:
		order = [][]int{{record, tenantsCopy}, {tenantsCopy, record}}[a.turn%2]
		a.turn++
	default:
		a.turn++
	}
	for i, what := range order {
		var wrote bool
		var err error
		switch {
		case slices.Contains(order[:i], what):
		case what == status && next != nil:
			wrote, err = true, r.writeStatus(ctx, a, next)
		case what == record:
			wrote, err = r.writeRecord(ctx, a, to, to == a.deletedAt)
		case what == tenantsCopy:
			wrote, err = r.writeCopy(ctx, a)
		}
		if wrote || err != nil {
			return err
		}
	}
	return nil
}
