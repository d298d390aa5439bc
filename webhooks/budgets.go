package webhooks

import (
	"context"
	"maps"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// budgetWatch follows the specs of the Budgets, and ignores their busy ledgers.
type budgetWatch struct {
	registration toolscache.ResourceEventHandlerRegistration

	mu sync.Mutex
	// current is replaced on a change, never edited.
	current *budgetSet
}

type budgetSet map[string]*v1alpha1.Budget

func watchBudgets(ctx context.Context, mgr manager.Manager, changed func(name string)) (*budgetWatch, error) {
	w := &budgetWatch{current: &budgetSet{}}
	edit := func(name string, b *v1alpha1.Budget) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if b != nil && w.current.has(b) {
			return
		}
		next := maps.Clone(*w.current)
		delete(next, name)
		if b != nil {
			next[name] = b
		}
		w.current = &next
		changed(name)
	}
	var err error
	w.registration, err = follow(ctx, mgr, &v1alpha1.Budget{}, func(b *v1alpha1.Budget) { edit(b.Name, b) }, func(name string) { edit(name, nil) })
	return w, err
}

func (w *budgetWatch) snapshot() *budgetSet {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current
}

func (s budgetSet) has(b *v1alpha1.Budget) bool {
	known := s[b.Name]
	return known != nil && known.UID == b.UID && known.Generation == b.Generation
}
