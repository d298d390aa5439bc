package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/offline/report"
)

var (
	budgetKind  = v1alpha1.GroupVersion.WithKind("Budget")
	workKind    = budget.WorkKind.GroupVersionKind
	requestKind = budget.RequestKind.GroupVersionKind
	podKind     = budget.PodKind.GroupVersionKind
)

// openLedgers gives each scope a ledger of its own.
func (r *run) openLedgers(ctx context.Context) {
	r.eachScope(func(c *checker) { c.ledger, c.ledgerErr = c.openLedger(ctx) })
	for _, c := range r.scopes {
		if unusable, ok := errors.AsType[unusableError](c.ledgerErr); !ok || len(unusable.versions) == 1 {
			r.addError(c.ledgerErr)
			c.ledgerErr = nil
		}
	}
}

// openLedger returns nil if there are no budgets. Each starts from what the cluster holds, or
// else from what the context does.
func (c *checker) openLedger(ctx context.Context) (*budget.OfflineLedger, error) {
	var list v1alpha1.BudgetList
	if err := c.files.List(ctx, &list); err != nil || len(list.Items) == 0 {
		return nil, err
	}
	input := c.newLedgerInput()
	existing, counted := budget.NewUsage(c.Exemptions.AllNamespaces()...), false
	var budgets []*v1alpha1.Budget
	for i := range list.Items {
		b := &list.Items[i]
		c.tighten(b)
		known, err := c.adoptStatus(ctx, b)
		if err == nil && !known && !counted {
			counted, err = true, input.loadAll(ctx, existing, list.Items)
		}
		if err != nil {
			return nil, fmt.Errorf("counting the usage of budget %s: %w", b.Name, err)
		}
		if !known {
			b.Status = v1alpha1.BudgetStatus{Used: existing.Used(b), Hours: b.Status.Hours}
		}
		budgets = append(budgets, b)
	}
	return budget.NewOfflineLedger(budgets, existing, input), nil
}

// adoptStatus gives a budget the status that holds for it, if there is one. That spares the right
// to list every request and pod of the cluster.
func (c *checker) adoptStatus(ctx context.Context, b *v1alpha1.Budget) (bool, error) {
	if c.Cluster == nil {
		return len(b.Status.Used) > 0, nil
	}
	all, err := c.live.list(ctx, budgetKind, "")
	i := slices.IndexFunc(all, func(u unstructured.Unstructured) bool { return u.GetName() == b.Name })
	stored := &v1alpha1.Budget{}
	if i < 0 || fill(stored, all[i].Object) != nil {
		return false, err
	}
	b.Status.Hours = stored.Status.Hours
	if stored.Status.ObservedGeneration != stored.Generation || !equality.Semantic.DeepEqual(stored.Spec.NamespaceSelector, b.Spec.NamespaceSelector) ||
		slices.ContainsFunc(budget.Counted(b), func(name corev1.ResourceName) bool { _, ok := stored.Status.Used[name]; return !ok }) {
		return false, nil
	}
	// A namespace that the files move in or out takes its usage along. One that the caller may not
	// read is not theirs to move: in the input it is undecided, and in the context it is not applied.
	for _, it := range slices.Concat(c.context.all(namespaceKind), c.input.all(namespaceKind)) {
		if it.scope != nil && !slices.Contains(c.files.inInput(it.id()), it) {
			continue
		}
		before, _ := c.live.get(ctx, it.gvk, it.key)
		selected := func(namespace map[string]any) bool {
			return budget.Selector(b).Matches(labels.Set(labelsOf(namespace)))
		}
		if before != nil && selected(before) != selected(it.content()) {
			return false, nil
		}
	}
	b.Status = stored.Status
	return true, nil
}

// withLedger takes a step of the review on an item's final request, and notes what it asks of the budgets.
func (c *checker) withLedger(ctx context.Context, it *item, request policy.Request, step func(*review.Reviewer, context.Context, policy.Request) review.Verdict) review.Verdict {
	if c.ledger == nil {
		return step(c.reviewer, ctx, request)
	}
	reviewer := *c.reviewer
	role, counts := c.roleOf(ctx, it, &request)
	if counts {
		it.entry = c.ledger.NewEntry(role)
		reviewer.Ledger = it.entry
	}
	verdict := step(&reviewer, ctx, request)
	if c.workloadKindOf(it) != nil {
		// Only an autoscaler can make an unchanged workload grow, so no other is undecided by this.
		if unchanged := reviewer.ChargeUnchanged(ctx, request); role.Autoscaler != nil {
			verdict.Merge(unchanged)
		}
	}
	return verdict
}

// settleBudgets reports each limit for each scope that asks something of it, or once if none does.
func (r *run) settleBudgets() {
	r.eachScope((*checker).settle)
	type limit struct {
		budget   string
		resource corev1.ResourceName
		period   v1alpha1.Period
	}
	var unused []report.Budget
	reported := sets.New[limit]()
	for _, c := range r.scopes {
		if c.ledger == nil {
			continue
		}
		for _, line := range c.ledger.Lines(time.Now()) {
			isUnused := line.Refused.IsZero() && line.PerHour.IsZero() && line.After.Equal(line.Before)
			line.Before = c.usedBefore(line)
			if len(r.scopes) > 1 && isUnused && line.After.Equal(line.Before) {
				unused = append(unused, report.Budget{Line: line})
				continue
			}
			reported.Insert(limit{line.Budget, line.Resource, line.Period})
			r.report.Budgets = append(r.report.Budgets, report.Budget{Line: line, Target: c.name})
		}
	}
	for _, line := range unused {
		if l := (limit{line.Line.Budget, line.Resource, line.Period}); !reported.Has(l) {
			reported.Insert(l)
			r.report.Budgets = append(r.report.Budgets, line)
		}
	}
}

// usedBefore adds what the base holds to the usage that a line starts from. A cluster's usage has that already.
func (c *checker) usedBefore(line budget.Line) resource.Quantity {
	used := line.Before.DeepCopy()
	if c.Cluster != nil {
		return used
	}
	for _, earlier := range c.predecessors {
		if earlier.ledger == nil {
			continue
		}
		for _, then := range earlier.ledger.Lines(time.Now()) {
			if then.Budget == line.Budget && then.Resource == line.Resource && then.Period == line.Period {
				used.Add(then.After)
				used.Sub(then.Before)
			}
		}
	}
	return budget.InNotationOf(used, line.Limit)
}

// settle adds the budgets' objections to the results of the scope, which have all been judged.
func (c *checker) settle() {
	if c.ledger == nil {
		return
	}
	items := slices.DeleteFunc(slices.Clone(c.items), func(it *item) bool { return it.entry == nil })
	entries := make([]*budget.Entry, len(items))
	for i, it := range items {
		entries[i] = it.entry
		// Whatever is wrong with an object of the base, it is taken to run.
		if isBase := c.comparison != nil && !c.isChange(); !isBase && (len(it.result.Undecided) > 0 || c.report.OutcomeOf(it.result) == report.Denied) {
			it.entry.Withdrawn = true
		}
	}
	c.ledger.Settle(entries)
	forEach(len(items), func(i int) {
		var verdict review.Verdict
		verdict.AddObjections(entries[i].Objections, specField)
		verdict.Sort()
		items[i].note(items[i].result, verdict)
	})
}

// noteUnmatchedBudgets gives as notes the warnings that the budgets of the context would get as input.
func (c *checker) noteUnmatchedBudgets(ctx context.Context) {
	reviewer, none := *c.reviewer, policy.NewSet()
	reviewer.Policies = func() *policy.Set { return none }
	budgets := slices.SortedFunc(slices.Values(c.context.all(budgetKind.GroupKind())), func(a, b *item) int { return strings.Compare(a.key.Name, b.key.Name) })
	for _, it := range budgets {
		if c.input.get(it.id()) != nil || it.content() == nil {
			continue
		}
		request := policy.From(c.User, errNoUser).Creating(it.kind.Resource, it.gvk.Kind, "", it.key.Name)
		request.Object = it.content()
		for _, warning := range reviewer.Validate(ctx, request).Warnings {
			c.report.Notes = append(c.report.Notes, fmt.Sprintf("%s: %s: %s", report.Position(it.source.Location), it, warning))
		}
	}
}
