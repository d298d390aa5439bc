package budget

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/budget/usagecache"
)

// viewIsCurrent reports whether the view is recent enough to count a budget, and the namespaces up to
// s.namespaces. Objects that were stored before the budget selected their namespace have no pending
// charge, so the first count must not miss any of them.
func (r *reconciler) viewIsCurrent(ctx context.Context, b *v1alpha1.Budget, s *state) (current bool, err error) {
	r.Usage.Want()
	if current, err = r.forgetUnserved(ctx, b); !current {
		return false, err
	}
	if err := r.forgetVoidVersions(ctx, b, s); err != nil {
		return false, err
	}
	isNew := b.Status.ObservedGeneration != b.Generation && !s.counted
	if isNew {
		if current, err = r.Usage.CatchUp(ctx, []budget.Kind{budget.NamespaceKind, budget.GPUClassKind, budget.DeviceClassKind}, nil); !current {
			return false, err
		}
	}
	var joined []string
	var newest v1alpha1.ResourceVersion
	r.Usage.With(func(u *budget.Usage) {
		current = !u.Behind(b)
		if joined, newest = u.Uncounted(b, s.namespaces); isNew {
			joined = u.Selected(b)
		}
	})
	if current && len(joined) > 0 {
		// Writes wait for this count, and a whole cluster's pods would take too long. Ready waits for those.
		many := len(joined) > usagecache.FewNamespaces
		current, err = r.Usage.CatchUp(ctx, slices.DeleteFunc(slices.Clone(budget.Kinds), func(k budget.Kind) bool { return many && k.Resource == budget.Pods }), joined)
	}
	if current {
		s.counted, s.namespaces = true, budget.Newest(s.namespaces, newest)
	}
	return current, err
}

// forgetUnserved stops a budget from waiting for versions of the kinds that the cluster has lost. It
// reports whether the view has listed the rest, and is right about those.
func (r *reconciler) forgetUnserved(ctx context.Context, b *v1alpha1.Budget) (listed bool, _ error) {
	var lost []budget.Kind
	r.Usage.With(func(u *budget.Usage) {
		listed = u.HasListed()
		for _, resource := range u.Unserved(b) {
			delete(b.Status.CountedVersions, resource)
			lost = append(lost, budget.KindOf(resource))
		}
	})
	if !listed || len(lost) == 0 {
		return listed, nil
	}
	return r.Usage.CatchUp(ctx, lost, []string{metav1.NamespaceAll})
}

// forgetVoidVersions stops a budget from waiting for versions that will never come, as when its status
// was restored from another cluster. A view that has every stored object lacks nothing that counts, so
// a version that it has still not reached is one of those.
func (r *reconciler) forgetVoidVersions(ctx context.Context, b *v1alpha1.Budget, s *state) error {
	var unreached map[string]v1alpha1.ResourceVersion
	forget := func() {
		maps.DeleteFunc(b.Status.CountedVersions, func(resource string, version v1alpha1.ResourceVersion) bool {
			return s.voidVersions[resource] == version
		})
		r.Usage.With(func(u *budget.Usage) { unreached = u.Unreached(b) })
	}
	forget()
	switch now := r.Usage.Clock.Now(); {
	case len(unreached) == 0:
		s.behindSince = time.Time{}
	case s.behindSince.IsZero():
		s.behindSince = now
	case now.Sub(s.behindSince) >= maxLag:
		s.behindSince = time.Time{}
		if complete, err := r.Usage.CatchUp(ctx, budget.Watched, []string{metav1.NamespaceAll}); !complete {
			return err
		}
		r.Usage.With(func(u *budget.Usage) { s.voidVersions = u.Unreached(b) })
		forget()
	}
	return nil
}
