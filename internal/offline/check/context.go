package check

import (
	"fmt"
	"sync"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Compiled lets scopes and runs compile each policy once. Its zero value is ready for use.
type Compiled struct {
	// sources maps the digest of a key and a spec to a function that returns the *policySource.
	sources sync.Map
}

func (c *Compiled) sourceOf(it *item, object map[string]any) *policySource {
	source, _ := c.sources.LoadOrStore(digestOf([]any{it.String(), object["spec"]}),
		sync.OnceValue(func() *policySource { return compile(it.gvk.GroupKind(), object) }))
	return source.(func() *policySource)()
}

// addContext adds an error to the whole run for what it cannot read, which might be a policy.
func (r *run) addContext() {
	items, results := make([]*item, len(r.Context)), make([]report.Result, len(r.Context))
	forEach(len(items), func(i int) {
		if object := r.Context[i].Object; object != nil {
			items[i] = r.base.files.newItem(object)
			items[i].compiled = r.base.checkContextItem(items[i], &results[i])
		}
	})
	for i, it := range items {
		if problem := r.Context[i].Problem; problem != nil {
			r.addError(fmt.Errorf("%s: %s", report.Position(problem.Location), problem.Message))
			continue
		}
		if earlier := r.context.items[it.id()]; earlier != nil && isRule(it.gvk.GroupKind()) && earlier[0].digest() != it.digest() {
			r.addError(ambiguous([]*item{earlier[0], it}))
		}
		r.context.add(it)
		if source := it.compiled; source != nil {
			r.policies[source.key], r.contextSources[source.key] = source, it
		}
		for _, v := range results[i].Violations {
			r.addError(fmt.Errorf("%s: %s: %s", report.Position(v.Location), it, v.Violation))
		}
		for _, reason := range results[i].Undecided {
			r.addError(fmt.Errorf("%s: %s: %s", report.Position(it.source.Location), it, reason))
		}
	}
}

// checkContextItem checks an item of the context that bears on verdicts. It returns the item compiled, if it is a
// policy or a binding that a cluster would store.
func (c *checker) checkContextItem(it *item, result *report.Result) *policySource {
	if err := checkEngine(it); err != nil {
		result.Undecided = append(result.Undecided, err.Error())
		return nil
	}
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
	source := c.compiled.sourceOf(it, object)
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
