package budget

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

// selectors finds the budgets of a namespace.
type selectors struct {
	mu     sync.RWMutex
	byName map[string]labels.Selector
}

func (s *selectors) handler() handler.EventHandler {
	set := func(object client.Object, q queue, exists bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if exists {
			s.byName[object.GetName()] = budget.Selector(object.(*v1alpha1.Budget))
		} else {
			delete(s.byName, object.GetName())
		}
		q.Add(requestFor(object.GetName()))
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { set(e.Object, q, true) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { set(e.Object, q, false) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if commit.SpecChanged(e) {
				set(e.ObjectNew, q, true)
			} else {
				q.AddAfter(requestFor(e.ObjectNew.GetName()), batchPeriod)
			}
		},
	}
}

// enqueue adds the budgets that select a namespace with these labels, or all if they are nil.
func (s *selectors) enqueue(q queue, namespace labels.Set, after time.Duration) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name, selector := range s.byName {
		if namespace == nil || selector.Matches(namespace) {
			q.AddAfter(requestFor(name), after)
		}
	}
}

func (s *selectors) anyMatches(namespace labels.Set) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, selector := range s.byName {
		if selector.Matches(namespace) {
			return true
		}
	}
	return false
}

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}
