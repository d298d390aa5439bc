package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/kinds"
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
		if next[name] = b; b == nil {
			delete(next, name)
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

// needs makes a need of each of templates for each budget. Requests and proxies always reach
// Usher; these guard the objects through which a tenant could get past a budget.
func (s budgetSet) needs(templates ...need) (needs []need) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		for _, n := range templates {
			n.blocks, n.namespaces = n.blocks && budget.Denies(s[name]), usableSelector(s[name].Spec.NamespaceSelector)
			needs = append(needs, n)
		}
	}
	return needs
}

var (
	podResize = schema.GroupResource{Resource: kinds.Pods.Resource + "/resize"}

	templateWrites = need{
		blocks: true, rules: []v1alpha1.ResourceRule{ruleFor(kinds.PodTemplates, create, update)},
		conditions: []string{"object.?template.spec != oldObject.?template.spec"},
	}
	consumerWrites = need{
		blocks: true, rules: []v1alpha1.ResourceRule{ruleFor(kinds.Pods, create, update)},
		conditions: []string{anyAnnotation("object.?metadata.annotations[?%[1]q] != oldObject.?metadata.annotations[?%[1]q]", v1alpha1.AnnotationRequestUID)},
	}
	consumerResizes = need{
		blocks: true, rules: []v1alpha1.ResourceRule{ruleFor(podResize, update)},
		conditions: []string{anyAnnotation("object.?metadata.annotations[?%q].hasValue()")},
	}
)

// anyAnnotation is CEL for a test that holds for a consume annotation, or for one of more.
func anyAnnotation(test string, more ...string) string {
	var tests []string
	for _, key := range slices.Concat(budget.ConsumeAnnotations, more) {
		tests = append(tests, fmt.Sprintf(test, key))
	}
	return strings.Join(tests, " || ")
}
