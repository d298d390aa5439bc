package check

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// judgeInOrder judges an object after those that it can refer to, and so lets it see them as they
// would be stored.
func (r *run) judgeInOrder(ctx context.Context, items backlog) {
	// Every review can read these.
	r.judgeAll(ctx, items.take(isOneOf(kinds.Namespaces, kinds.Budgets, kinds.PolicyExceptions)), true)
	r.base.noteUnmatchedBudgets(ctx)
	r.openLedgers(ctx)

	read := slices.Concat(pod.Reads, r.referable)
	for _, round := range roundsBefore(r.Kinds, read) {
		r.judgeAll(ctx, items.take(isOneOf(round...)), true)
	}
	isRead, lookedUp := isOneOf(read...), r.lookedUpKinds()
	r.judgeAll(ctx, items.take(func(it *item) bool {
		return isRead(it) || r.allParams[it.gvk.GroupKind()] != nil || lookedUp.Has(it.gvk.GroupKind()) || isAutoscaler(it)
	}), true)
	r.judgeAll(ctx, items, false)
}

// readBy lists what the chosen kinds read.
func readBy(governed []review.Kind, chosen func(review.Kind) bool) (read []schema.GroupResource) {
	for _, kind := range governed {
		if chosen(kind) {
			read = append(read, kind.Reads...)
		}
	}
	return read
}

// roundsBefore returns what resources read, after what that reads in turn, and so on.
func roundsBefore(governed []review.Kind, resources []schema.GroupResource) (rounds [][]schema.GroupResource) {
	for range governed { // No chain is longer, unless it is a cycle.
		resources = readBy(governed, func(kind review.Kind) bool { return slices.Contains(resources, kind.Resource) })
		if len(resources) == 0 {
			break
		}
		rounds = slices.Insert(rounds, 0, resources)
	}
	return rounds
}

func isOneOf(resources ...schema.GroupResource) func(*item) bool {
	return func(it *item) bool { return slices.Contains(resources, it.kind.Resource.GroupResource()) }
}

// backlog is the items that are still to be judged, in input order.
type backlog []*item

func (b *backlog) take(wanted func(*item) bool) (taken []*item) {
	*b = slices.DeleteFunc(*b, func(it *item) bool {
		if !wanted(it) {
			return false
		}
		taken = append(taken, it)
		return true
	})
	return taken
}
