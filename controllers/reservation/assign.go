package reservation

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/internal/capacity/pod"
)

// stock is what one pod set has to hand over.
type stock struct {
	// size is one placeholder's requests. It means nothing unless sized.
	size  corev1.ResourceList
	sized bool
	// labels are the template's.
	labels labels.Set
	// free are the slots whose placeholders are on Ready nodes.
	free []vacancy
	// awaited counts the slots whose placeholders are being replaced, or are on nodes that are not Ready.
	awaited int
}

type vacancy struct {
	index int
	node  *corev1.Node
}

// assign gives each waiting pod a slot in l, or ungates it if it will never get one.
func (r *reconciler) assign(ctx context.Context, p *pass, s *survey, l *ledger) error {
	// The stored transfers, because the survey knows nothing of a slot that this pass took back.
	served := map[types.UID]bool{}
	for _, uid := range ledgerOf(p.request).transfers {
		served[uid] = true
	}
	waiting := slices.DeleteFunc(slices.Clone(p.consumers), func(pod *corev1.Pod) bool {
		return served[pod.UID] || !r.isHeld(pod) || len(pod.Spec.SchedulingGates) > 1 ||
			pod.DeletionTimestamp != nil || whyStray(pod, p.request) != ""
	})
	if len(waiting) == 0 || len(l.transfers) >= maxTransfers {
		return nil
	}
	if err := r.describeStocks(ctx, p, s.stocks); err != nil {
		return err
	}
	var misfits []*corev1.Pod
	for _, pod := range waiting {
		if len(l.transfers) >= maxTransfers || len(misfits) >= maxWrites {
			break
		}
		if index, outcome := pick(ctx, pod, s.stocks); outcome == picked {
			l.give(index, pod.UID)
		} else if outcome == unfit {
			misfits = append(misfits, pod)
		}
	}
	// A ledger that changed may fail to be stored, or have a slot back. Its write brings another pass.
	if !maps.Equal(l.transfers, ledgerOf(p.request).transfers) {
		return nil
	}
	why := "has no placeholder left that covers this pod's requests on a node that it may use"
	if s.spent == s.requested {
		why = "is used up"
	}
	return despiteErrors(misfits, func(pod *corev1.Pod) error { return r.dismiss(ctx, pod, reasonNoPlaceholder, why) })
}

// describeStocks adds what only the templates say, where there is a choice of pod sets.
func (r *reconciler) describeStocks(ctx context.Context, p *pass, stocks []stock) error {
	if len(stocks) == 1 {
		return nil
	}
	plan, err := r.plan(ctx, p.request)
	if _, refused := errors.AsType[*refusal](err); refused {
		return nil // The placeholders that exist are good without their templates.
	}
	if err != nil {
		return err
	}
	for i := range stocks {
		if stocks[i].labels = plan.labels[i]; !stocks[i].sized {
			stocks[i].size, stocks[i].sized = requestsOf(plan.pods[i]), true
		}
	}
	return nil
}

type outcome int

const (
	unfit outcome = iota
	picked
	mustWait
)

// pick takes from stocks the smallest placeholder that a consumer fits. A pod whose own
// size has run out gets no larger one: that is some other pod's place.
func pick(ctx context.Context, consumer *corev1.Pod, stocks []stock) (int, outcome) {
	requests, mayUse := requestsOf(consumer), nodeFilter(ctx, consumer)
	var candidates []*stock
	result := unfit
	for i := range stocks {
		if s := &stocks[i]; s.sized && pod.Covers(s.size, requests) {
			candidates = append(candidates, s)
		} else if !s.sized && s.awaited > 0 {
			result = mustWait
		}
	}
	// Among equals, a pod's own template has the affinity rules that it will be held to.
	slices.SortStableFunc(candidates, func(a, b *stock) int {
		return cmp.Or(compareSize(a.size, b.size), cmp.Compare(likeness(b.labels, consumer), likeness(a.labels, consumer)))
	})
	var ceiling *stock
	for _, s := range candidates {
		if ceiling != nil && compareSize(s.size, ceiling.size) > 0 {
			break
		}
		if i := slices.IndexFunc(s.free, func(v vacancy) bool { return mayUse(v.node) }); i >= 0 {
			index := s.free[i].index
			s.free = slices.Delete(s.free, i, i+1)
			return index, picked
		}
		if s.awaited > 0 {
			result = mustWait
		}
		if s.awaited > 0 || len(s.free) == 0 {
			ceiling = s
		}
	}
	return 0, result
}

// likeness is the number of a template's labels if pod has them all, and otherwise negative.
func likeness(template labels.Set, pod *corev1.Pod) int {
	if !labels.SelectorFromValidatedSet(template).Matches(labels.Set(pod.Labels)) {
		return -1
	}
	return len(template)
}

// compareSize orders by devices first, as they are the scarcest, then by the other resources.
func compareSize(a, b corev1.ResourceList) int {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(names, func(x, y corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(strings.Count(string(y), "/"), strings.Count(string(x), "/")), cmp.Compare(x, y))
	})
	for _, name := range names {
		if q := a[name].DeepCopy(); q.Cmp(b[name].DeepCopy()) != 0 {
			return q.Cmp(b[name].DeepCopy())
		}
	}
	return 0
}
