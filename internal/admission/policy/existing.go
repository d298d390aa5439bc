package policy

import (
	"errors"
	"maps"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var gatesField = fieldpath.MustParse("spec.schedulingGates")

// reads records what an evaluation looked at.
type reads struct{ object, oldObject, requester bool }

// alreadyBroken reports whether this is an update which may keep a violation, because the stored
// object has it too. rule is nil for an error in the match conditions. err is the error, if any.
func (r *run) alreadyBroken(rule *rule, err error) bool {
	var path fieldpath.Path
	if rule != nil {
		path = rule.fieldPath
	}
	if !r.leavesAlone(path) || view.IsUnknown(err) || errors.Is(err, ErrTime) || errors.Is(err, ErrDeadline) {
		return false
	}
	before := r.policy.newRun(r.ctx, r.in.asStored(), r.param)
	if selected, _ := r.policy.matchAll(func(c constraints) (bool, error) { return c.selects(r.ctx, before.in) }); !selected {
		return false
	}
	applies, oldErr := before.applies()
	seen := before.reads
	if rule == nil {
		return oldErr != nil && oldErr.Error() == err.Error() && seen.aboutTheObject()
	} else if !applies {
		return false
	}

	before.reads, before.variables = reads{}, nil
	kept, oldErr := before.test(rule.expression)
	if kept || oldErr != nil && (err == nil || oldErr.Error() != err.Error()) {
		return false
	}
	seen.object = seen.object || before.reads.object
	return seen.aboutTheObject() && before.reads.aboutTheObject()
}

// aboutTheObject is false for a rule about a change, or only about who makes it. No stored
// object can have broken one of those.
func (r reads) aboutTheObject() bool { return !r.oldObject && (r.object || !r.requester) }

// leavesAlone reports whether this is an update that may keep a violation at path.
func (r *run) leavesAlone(path fieldpath.Path) bool {
	old := r.in.replaced()
	if old == nil || r.policy.Spec.ExistingViolations == v1alpha1.ExistingViolationsDeny {
		return false
	}
	// A pod's gates can only be removed, and one that kept them would never run.
	if r.in.Is(kinds.Pods) && r.in.Operation == admissionv1.Update && len(path) < len(gatesField) {
		old, _ = gatesField.Set(old, gatesField.Get(r.in.Object))
	}
	if len(path) > 0 {
		return reflect.DeepEqual(path.Get(r.in.Object), path.Get(old))
	}
	content := func(object map[string]any) map[string]any {
		object = maps.Clone(object)
		delete(object, "metadata")
		if r.in.SubResource != "status" {
			delete(object, "status")
		}
		return object
	}
	return reflect.DeepEqual(content(r.in.Object), content(old))
}
