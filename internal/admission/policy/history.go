package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// history compares the violations of one rule with the stored object. It shares its work among the rule's elements.
type history struct {
	*run
	// rule is nil for an error in the match conditions.
	rule *rule

	before *storedRun
	tracer *tracer
	stored *Input
	// unpaired has, by their identities, the stored object's elements that have excused none of the new one's yet.
	unpaired map[string][]element
}

// storedRun judges the stored object as a create.
type storedRun struct {
	*run
	selected, applied bool
	// err and conditions are what the match conditions gave and read.
	err        error
	conditions reads
}

// pair is an element, and the stored one that it may be.
type pair struct{ now, then element }

// originOf tells where a violation comes from. err is set if the rule could not be evaluated.
func (h *history) originOf(e element, err error) origin {
	if h.in.replaced() == nil || !h.policy.engine.knowsExistingViolations() ||
		view.IsUnknown(err) || errors.Is(err, ErrTime) || errors.Is(err, ErrDeadline) {
		return fromWrite
	}
	if h.rule == nil || h.rule.forEach == nil {
		return h.originIn(pair{}, err)
	}
	if h.unpaired == nil {
		h.unpaired = map[string][]element{}
		for old := range h.storedRun().elements(h.rule) {
			id := h.identity(old.path, h.in.replaced())
			h.unpaired[id] = append(h.unpaired[id], element{slices.Clone(old.path), old.value})
		}
	}
	// One old element excuses one new one, or a copy of it could be added.
	id := h.identity(e.path, h.in.Object)
	for i, old := range h.unpaired[id] {
		if h.ctx.Err() != nil {
			break
		}
		if origin := h.originIn(pair{e, old}, err); origin != fromWrite {
			candidates := h.unpaired[id]
			candidates[i], h.unpaired[id] = candidates[0], candidates[1:]
			return origin
		}
	}
	return fromWrite
}

// identity is the same for an element wherever it moves in its list. It is the path with names in place of indices.
// An element with no name goes by its value at the rule's fieldPath, which an update has to leave alone anyway.
func (h *history) identity(path fieldpath.Path, object map[string]any) string {
	var id strings.Builder
	named := true
	for depth, step := range path {
		text, isKey := step.Key()
		if !isKey {
			text, named = nameOf(path[:depth+1].Get(object))
		}
		fmt.Fprintf(&id, "%q", text)
	}
	if !named {
		fmt.Fprint(&id, h.rule.fieldPath.Get(path.Get(object)))
	}
	return id.String()
}

func (h *history) storedRun() *storedRun {
	if h.before == nil {
		before := &storedRun{run: h.policy.newRun(h.ctx, h.in.asStored(), h.param)}
		before.selected, _ = h.policy.matchAll(func(c constraints) (bool, error) { return c.selects(h.ctx, before.in) })
		if before.selected {
			before.applied, before.err = before.applies()
			before.conditions = before.reads
		}
		h.before = before
		if h.rule != nil {
			before.reads, before.variables = reads{}, nil
		}
	}
	return h.before
}

// brokenBefore reports whether the stored object, judged as a create, breaks the rule in the same way.
// A rule about a change, or only about who makes it, is not about the object.
func (h *history) brokenBefore(then element, err error) (broken, aboutTheObject bool) {
	before := h.storedRun()
	if !before.selected || h.rule != nil && !before.applied {
		return false, false
	}
	oldErr, conditions := before.err, before.conditions
	if h.rule != nil {
		kept, ruleErr := before.testElement(h.rule, then)
		broken, oldErr = !kept && ruleErr == nil, ruleErr
	}
	broken = broken || err != nil && oldErr != nil && oldErr.Error() == err.Error()
	if (conditions.oldObject || before.reads.oldObject) && !h.in.isImpliedCreate() {
		return false, false
	}
	return broken, before.reads.object || !before.reads.requester && (conditions.object || !conditions.requester)
}
