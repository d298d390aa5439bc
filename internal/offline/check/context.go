package check

import (
	"fmt"
	"sync"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Compiled lets runs that share entries of their context compile each policy once. Its zero
// value is ready for use.
type Compiled struct {
	// sources maps a *manifest.Object to its *policySource.
	sources sync.Map
}

func (c *Compiled) sourceOf(it *item, object map[string]any) *policySource {
	if c == nil {
		return compile(it.gvk.GroupKind(), object)
	}
	known, _ := c.sources.Load(it.source)
	source, ok := known.(*policySource)
	if !ok {
		source = compile(it.gvk.GroupKind(), object)
		c.sources.Store(it.source, source)
	}
	return source
}

// addContext adds an error to the whole run for what it cannot read, which might be a policy.
func (c *checker) addContext(entries []manifest.Entry) {
	items, sources, results := make([]*item, len(entries)), make([]*policySource, len(entries)), make([]report.Result, len(entries))
	forEach(len(entries), func(i int) {
		if object := entries[i].Object; object != nil {
			items[i] = c.files.newItem(object, c.DefaultNamespace)
			sources[i] = c.checkContextItem(items[i], &results[i])
		}
	})
	for i, it := range items {
		if problem := entries[i].Problem; problem != nil {
			c.addError(fmt.Errorf("%s: %s", report.Position(problem.Location), problem.Message))
			continue
		}
		c.files.items.add(it)
		c.files.context.add(it)
		if source := sources[i]; source != nil {
			c.policies.byKey[source.key] = source
		}
		for _, v := range results[i].Violations {
			c.addError(fmt.Errorf("%s: %s: %s", report.Position(v.Location), it, v.Violation))
		}
		for _, reason := range results[i].Undecided {
			c.addError(fmt.Errorf("%s: %s: %s", report.Position(it.source.Location), it, reason))
		}
	}
}

// checkContextItem checks an item of the context that bears on verdicts. It returns the item compiled, if it is a
// policy or a binding that a cluster would store.
func (c *checker) checkContextItem(it *item, result *report.Result) *policySource {
	isSource := isPolicySource(it.gvk.GroupKind())
	if it.err == nil && !isSource && it.gvk != budgetKind && it.gvk != exceptionKind && it.gvk != workloadKindKind {
		return nil
	}
	object := c.decode(it, result)
	if object == nil {
		return nil
	}
	if !isSource {
		c.prepare(it, result, object, nil)
		if b := (&v1alpha1.Budget{}); it.gvk == budgetKind && fill(b, object) == nil {
			it.refuse(result, budget.Validate(b))
		}
		if k := (&v1alpha1.WorkloadKind{}); it.gvk == workloadKindKind && fill(k, object) == nil {
			it.refuse(result, pod.NewWorkloadKind(k).Errors())
		}
		return nil
	}

	// The schema's rules and the policy each start by building a CEL environment, which is slow.
	var preparing sync.WaitGroup
	preparing.Go(func() { c.prepare(it, result, object, nil) })
	source := c.Compiled.sourceOf(it, object)
	preparing.Wait()
	if len(result.Violations) > 0 {
		return nil
	}
	if len(source.errs) > 0 {
		it.refuse(result, source.errs)
		return nil
	}
	return source
}
