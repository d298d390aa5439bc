package check

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// trial is a judgement that is not yet in the report, and that no budget has seen.
type trial struct {
	judgement
	result *report.Result
}

func (c *checker) try(ctx context.Context, it *item, request policy.Request) trial {
	unbudgeted, unreported := *c, *it
	unbudgeted.ledger, unreported.result = nil, &report.Result{}
	return trial{unbudgeted.judgeRequest(ctx, &unreported, request), unreported.result}
}

// tryCreating judges an item as if nothing were stored under its name.
func (c *checker) tryCreating(ctx context.Context, it *item) trial {
	decoding := &report.Result{}
	request := c.creationOf(it, c.decode(it, decoding))
	if request.Object == nil {
		return trial{result: decoding}
	}
	return c.try(ctx, it, request)
}

// judgeInChange is judge for a run that has a base, or is one. What stays as it was is judged as a create on both
// sides, so that the findings can be compared: an update that changes nothing would pass every rule.
func (c *checker) judgeInChange(ctx context.Context, it *item) map[string]any {
	request, ok := c.requestFor(ctx, it)
	if !ok {
		return nil
	}
	applied := c.try(ctx, it, request)
	created, isLive := applied, request.Operation == admissionv1.Update
	if isLive && it.result.Change != report.Added {
		created = c.tryCreating(ctx, it)
	}
	switch it.result.Change {
	case report.Added:
		it.result.Adopt(applied.result)
	case report.Changed:
		update := applied.result
		if !isLive {
			update = c.tryUpdating(ctx, it, request)
		}
		c.judgeReplacement(ctx, it, update, created.result)
	default:
		it.result.Adopt(created.result)
	}
	it.result.Object = applied.result.Object
	if applied.final != nil {
		c.charge(ctx, it, *applied.final)
	}
	return applied.object
}

// judgeReplacement gives a changed item the findings of what its deployer will do. update is nil if there is nothing to update.
func (c *checker) judgeReplacement(ctx context.Context, it *item, update, created *report.Result) {
	switch {
	case update == nil:
		it.result.Adopt(created)
	case it.isRecreated(update):
		replaced := *it.earlier
		replaced.result, replaced.earlier = &report.Result{}, it.earlier
		c.judgeRemoval(ctx, &replaced)
		for i := range replaced.result.Violations {
			v := &replaced.result.Violations[i]
			v.Message, v.Location, v.Source = "when it is deleted to be made anew: "+v.Message, it.source.Location, ""
		}
		it.result.Adopt(replaced.result)
		it.result.Adopt(created)
	default:
		it.result.Adopt(update)
		c.addFromCreation(ctx, it, created)
	}
}

// charge notes what an item asks of the budgets. It does so for one with an old violation too, which is running all the same.
func (c *checker) charge(ctx context.Context, it *item, request policy.Request) {
	if c.ledger == nil {
		return
	}
	it.note(it.result, c.withLedger(ctx, it, request, (*review.Reviewer).Charge))
	switch {
	case it.entry == nil, c.Cluster != nil: // A cluster's budgets count what it runs.
	case !c.isChange():
		it.entry.Follow(it.entry)
	case it.earlier != nil:
		it.entry.Follow(it.earlier.entry)
	}
}

// storedAtBase returns an object of the base as a cluster would hold it, or nil if none could. One that a policy denies
// is taken to be older than that policy.
func (it *item) storedAtBase(ctx context.Context) (stored map[string]any, isUnknown bool) {
	t := it.scope.tryCreating(ctx, it)
	if t.final == nil {
		return nil, len(t.result.Undecided) > 0
	}
	return t.object, false
}

// tryUpdating judges the update that applying an item would make of the base's object. It returns nil if there is none to update.
func (c *checker) tryUpdating(ctx context.Context, it *item, request policy.Request) *report.Result {
	const asNew = "is judged as a new object, and not as an update"
	old := it.earlier
	stored, isUnknown := old.storedAtBase(ctx)
	if isUnknown {
		it.warn("%s: what the base has of it is undecided", asNew)
	}
	if stored == nil {
		return nil
	}
	stored, err := c.files.server.Convert(stored, old.kind, it.kind)
	if err != nil {
		it.warn("%s: %v", asNew, err)
		return nil
	}
	stored, guesses := it.kind.Settle(stored, request.Object)
	for _, field := range guesses {
		it.leaveUndecided("%s: the base left this to the cluster, and it cannot change; use --cluster to compare it with the value there", field)
	}
	c.secrets.learn(it.gvk.GroupKind(), stored)
	if !it.source.Encrypted && old.gvk == it.gvk {
		if merged := c.mergeWithBase(it, stored); merged != nil {
			request.Object = merged
		}
	}
	request.Operation, request.OldObject = admissionv1.Update, stored
	return c.try(ctx, it, request).result
}

// mergeWithBase returns nil where kubectl's merge fails or loses a part of the file, as it does with one port number
// for two protocols. Server-side apply does neither, so the file then replaces the stored object.
func (c *checker) mergeWithBase(it *item, stored map[string]any) map[string]any {
	data, err := threeWayMerge(it, it.earlier.data, &unstructured.Unstructured{Object: stored})
	var merged, written any
	if err != nil || !decodeExactly(data, &merged) || !decodeExactly(it.data, &written) || !includes(merged, written) {
		return nil
	}
	object, _ := c.files.decode(it, data)
	return object
}

// includes reports whether a value has all of another, with the elements of each list in order.
func includes(whole, part any) bool {
	switch part := part.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for key, value := range part {
			if !includes(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		rest, _ := whole.([]any)
		for _, element := range part {
			at := slices.IndexFunc(rest, func(candidate any) bool { return includes(candidate, element) })
			if at < 0 {
				return false
			}
			rest = rest[at+1:]
		}
		return true
	}
	return whole == part
}

// addFromCreation adds what the update of a changed item does not show, since it leaves alone what breaks a rule. Either
// that is old, or the change has made the rule stricter, or the rule is only for creates.
func (c *checker) addFromCreation(ctx context.Context, it *item, created *report.Result) {
	shown, old := findingsOf(it.result), findingsOf(it.earlier.result)
	var byNewRules findingSet
	underNewRules := func() findingSet {
		if byNewRules == nil {
			former := c.files.newItem(it.earlier.source)
			former.scope, former.data = c, it.earlier.data
			byNewRules = findingsOf(c.tryCreating(ctx, former).result)
		}
		return byNewRules
	}
	for _, v := range created.Violations {
		switch {
		case v.Action != review.Deny || shown.hasViolation(v.Violation):
		case old.hasViolation(v.Violation):
			it.result.Old++
		case underNewRules().hasViolation(v.Violation):
			it.result.Violations = append(slices.DeleteFunc(it.result.Violations, func(w report.Violation) bool {
				return w.Policy == v.Policy && w.Rule == v.Rule && strings.HasPrefix(w.Message, review.AlreadyBroken)
			}), v)
		case c.report.OutcomeOf(it.result) != report.Denied:
			it.warn("passes as an update, but could not be created anew: %s", v.Violation)
		}
	}
	for _, reason := range created.Undecided {
		if !shown.hasText(reason) && (!old.hasText(reason) || c.isOfChangedPolicy(reason)) && underNewRules().hasText(reason) {
			it.leaveUndecided("%s", reason)
		}
	}
}
