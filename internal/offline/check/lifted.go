package check

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// A change can loosen a rule and break it at once. That is for the rule's owners to allow, so it is shown and does not fail.

// ruleChange is something that the change does to an object that says what is allowed.
type ruleChange struct {
	// item is the base's if it is removed.
	item *item
	what report.ObjectChange
}

// findChangedRules comes once the policies are loaded, since they tell which objects are parameters.
func (r *run) findChangedRules() {
	if !r.isChange() {
		return
	}
	earlier := r.comparison.earlier
	var found []ruleChange
	note := func(it, old *item) {
		either := cmp.Or(it, old)
		kind := either.gvk.GroupKind()
		isParam := r.allParams.mayName(either.id()) || earlier.allParams.mayName(either.id())
		switch {
		case kind == namespaceKind && it != nil && old != nil && !maps.Equal(it.instructions().Labels, old.instructions().Labels):
			found = append(found, ruleChange{it, report.Changed})
		case !isRule(kind) && !isParam, kind == crdKind.GroupKind() && either.scope != nil: // A chart's CRDs change with each version.
		case it == nil:
			found = append(found, ruleChange{old, report.Removed})
		case old == nil:
			found = append(found, ruleChange{it, report.Added})
		case it.digest() != old.digest():
			found = append(found, ruleChange{it, report.Changed})
		}
	}
	first := func(items []*item) *item { return cmp.Or(items...) }
	ids := sets.KeySet(r.context.items).Union(sets.KeySet(earlier.context.items)).UnsortedList()
	for _, id := range slices.SortedFunc(slices.Values(ids), func(a, b identity) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.kind.Group, b.kind.Group))
	}) {
		note(first(r.context.items[id]), first(earlier.context.items[id]))
	}
	for _, c := range r.scopes {
		for _, it := range c.items {
			if it.result.Change != report.Unchanged {
				note(it, it.earlier)
			}
		}
	}
	for _, old := range r.comparison.removed {
		note(nil, old)
	}
	r.comparison.changedRules = found
}

func (r *run) describeChangedRules() (rules []report.RuleChange) {
	if file := r.comparison.Configuration; file != "" {
		rules = append(rules, report.RuleChange{Location: yamldoc.Location{File: file}, Change: report.Changed})
	}
	seen := sets.New[report.RuleChange]()
	for _, change := range r.comparison.changedRules {
		it := change.item
		rule := report.RuleChange{Location: it.source.Location, Kind: it.gvk.Kind, Namespace: it.key.Namespace, Name: it.key.Name, Change: change.what}
		if !seen.Has(rule) {
			seen.Insert(rule)
			rules = append(rules, rule)
		}
	}
	return rules
}

// findLifted judges the change by the base's rules, and returns what only those deny.
func (r *run) findLifted(ctx context.Context, input *manifest.Input, before Options) (lifted []report.Result) {
	input = r.withRulesOfBase(cmp.Or(r.comparison.Reread, input))
	former := newRun(ctx, input, before)
	former.comparison = &comparison{Base: r.comparison.Base, earlier: r.comparison.earlier}
	former.judgeInput(ctx, input)

	type denial struct {
		at                                 yamldoc.Location
		target, kind, name, policy, budget string
	}
	denialOf := func(result *report.Result, v report.Violation) denial {
		return denial{result.Location, result.Target, result.Kind, result.Name, v.Policy, v.Budget}
	}
	stillDenied := sets.New[denial]()
	for i := range r.report.Results {
		for _, v := range r.report.Results[i].Violations {
			if v.Action == review.Deny {
				stillDenied.Insert(denialOf(&r.report.Results[i], v))
			}
		}
	}
	for _, result := range former.report.Results {
		result.Violations = slices.DeleteFunc(result.Violations, func(v report.Violation) bool {
			return v.Action != review.Deny || stillDenied.Has(denialOf(&result, v))
		})
		if len(result.Violations) > 0 {
			result.Warnings, result.Undecided, result.Waived = nil, nil, nil
			lifted = append(lifted, result)
		}
	}
	// Only now are secrets hidden, since the names above had to be compared as they are.
	shown := &report.Report{Results: lifted}
	former.secrets.hide(shown)
	former.hideSubstituted(shown, input)
	return lifted
}

// withRulesOfBase takes back what the change does to the rules in an input.
func (r *run) withRulesOfBase(input *manifest.Input) *manifest.Input {
	type written struct{ scope, kind, namespace, name string }
	keyOf := func(o *manifest.Object) written { return written{o.Target.Scope, o.Kind, o.Namespace, o.Name} }
	restored, dropped := *input, sets.New[written]()
	var former []manifest.Entry
	for _, change := range r.comparison.changedRules {
		it := change.item
		if it.scope == nil {
			continue
		}
		old := it
		if change.what != report.Removed {
			dropped.Insert(keyOf(it.source))
			old = it.earlier
		}
		if old != nil {
			object := *old.source
			object.Target = it.source.Target
			if change.what == report.Removed {
				object.Target.Scope = r.comparison.successors[it.scope].name
			}
			former = append(former, manifest.Entry{Object: &object, Target: object.Target})
		}
	}
	restored.Entries = append(slices.DeleteFunc(slices.Clone(input.Entries), func(e manifest.Entry) bool {
		return e.Object != nil && dropped.Has(keyOf(e.Object))
	}), former...)
	return &restored
}
