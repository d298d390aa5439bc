package policy

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/view"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

var (
	gatesField       = fieldpath.MustParse("spec.schedulingGates")
	labelsField      = fieldpath.MustParse("metadata.labels")
	annotationsField = fieldpath.MustParse("metadata.annotations")
	lastAppliedField = annotationsField.Child(corev1.LastAppliedConfigAnnotation)
)

// origin is where a violation comes from.
type origin int

const (
	// fromWrite is a violation that the write makes or changes.
	fromWrite origin = iota
	// fromStored is one that the stored object has too, and that the write leaves alone.
	fromStored
	// fromElsewhere is about the sender or the occasion of an Incidental write, and does not count.
	fromElsewhere
)

// reads records which variables an evaluation looked at.
type reads struct{ object, oldObject, requester bool }

// report adds a finding to result, unless it does not count. rule is nil for an error in the match
// conditions.
func (r *run) report(result *Result, rule *rule, finding Finding) {
	if origin := r.originOf(rule, finding.Err); origin != fromElsewhere {
		finding.Existing = origin == fromStored
		result.Findings = append(result.Findings, finding)
	}
}

func (r *run) originOf(rule *rule, err error) origin {
	if r.in.replaced() == nil || !r.policy.engine.knowsExistingViolations() ||
		view.IsUnknown(err) || errors.Is(err, ErrTime) || errors.Is(err, ErrDeadline) {
		return fromWrite
	}
	broken, aboutTheObject := r.brokenBefore(rule, err)
	if !broken {
		return fromWrite
	}
	if !r.in.Incidental && (!aboutTheObject || r.refusesExisting() && !r.in.mayScaleDown()) {
		return fromWrite
	}
	read, stored := r.trace(rule, r.in, r.in.asStored()), r.baseline(rule)
	if r.in.Incidental && (read.ofRequester() || !read.ofObject) && (r.readsTheSame(read, stored) || r.turnsOnRequester(rule)) {
		return fromElsewhere
	}
	if !aboutTheObject {
		return fromWrite
	}
	if !r.refusesExisting() && r.leavesAlone(rule, read, stored) {
		return fromStored
	}
	// Fewer replicas make nothing worse, even for a policy that otherwise gives no grace.
	if smaller := r.in.scaledDown(r.ctx, stored); smaller != nil && r.leavesAlone(rule, read, smaller) {
		return fromStored
	}
	return fromWrite
}

// refusesExisting is false for the create that a pod's subresource implies: no pod is created.
func (r *run) refusesExisting() bool {
	return r.policy.Spec.ExistingViolations == v1alpha1.ExistingViolationsDeny && !r.in.isImpliedCreate()
}

// brokenBefore reports whether the stored object, judged as a create, breaks a rule in the same way.
// A rule about a change, or only about who makes it, is not about the object.
func (r *run) brokenBefore(rule *rule, err error) (broken, aboutTheObject bool) {
	before := r.policy.newRun(r.ctx, r.in.asStored(), r.param)
	if selected, _ := r.policy.matchAll(func(c constraints) (bool, error) { return c.selects(r.ctx, before.in) }); !selected {
		return false, false
	}
	applies, oldErr := before.applies()
	conditions := before.reads
	if rule != nil {
		if !applies {
			return false, false
		}
		before.reads, before.variables = reads{}, nil
		kept, ruleErr := before.test(rule.expression)
		broken, oldErr = !kept && ruleErr == nil, ruleErr
	}
	broken = broken || err != nil && oldErr != nil && oldErr.Error() == err.Error()
	if (conditions.oldObject || before.reads.oldObject) && !r.in.isImpliedCreate() {
		return false, false
	}
	return broken, before.reads.object || !before.reads.requester && (conditions.object || !conditions.requester)
}

// turnsOnRequester reports whether a rule has no answer without knowing who asks.
func (r *run) turnsOnRequester(rule *rule) bool {
	if rule == nil {
		return false
	}
	anonymous := r.in.Request
	anonymous.UnknownUser = view.Unknown("the requester is not known")
	_, err := r.policy.newRun(r.ctx, r.in.For(anonymous), r.param).test(rule.expression)
	return errors.Is(err, anonymous.UnknownUser)
}

// baseline is the stored object with the changes that count as none.
func (r *run) baseline(rule *rule) *Input {
	// kubectl's copy of the manifest changes with any field.
	old := lastAppliedField.With(r.in.replaced(), lastAppliedField.Get(r.in.Object))
	// A pod's gates can only be removed, and one that kept them would never run.
	if r.in.Is(kinds.Pods) && r.in.Operation == admissionv1.Update && (rule == nil || !slices.Equal(rule.fieldPath, gatesField)) {
		old = gatesField.With(old, gatesField.Get(r.in.Object))
	}
	return r.in.With(old)
}

// leavesAlone reports whether the write changes neither what a rule reads nor what it is about.
func (r *run) leavesAlone(rule *rule, read *trace, stored *Input) bool {
	if !r.readsTheSame(read, stored) {
		return false
	}
	// Such a rule forbids a change as such, like one that freezes a namespace or locks an object.
	aboutTheWrite := read.ofRequester() || !read.ofObject || !r.policy.coversAny(admissionregistrationv1.Create)
	if r.refusesExisting() && !r.sameContent(stored) {
		return false
	}
	switch {
	case r.in.impliedBy != nil && r.in.Is(kinds.Pods) && !aboutTheWrite:
		// A fieldPath such as spec would keep a pod that breaks one rule from ever being debugged or resized.
		return true
	case rule != nil && len(rule.fieldPath) > 0:
		return reflect.DeepEqual(rule.fieldPath.Get(r.in.Object), rule.fieldPath.Get(stored.Object))
	}
	return !aboutTheWrite || r.sameContent(stored)
}

// readsTheSame leaves out the parameters and the namespace, which no write to the object changes.
func (r *run) readsTheSame(read *trace, stored *Input) bool {
	if read.incomplete {
		return r.sameContent(stored) && !slices.ContainsFunc([]fieldpath.Path{labelsField, annotationsField}, func(path fieldpath.Path) bool {
			return !reflect.DeepEqual(path.Get(r.in.Object), path.Get(stored.Object))
		})
	}
	if !read.object.sameIn(r.in.Object, stored.Object) || !r.selectedAlike(stored) {
		return false
	}
	if !read.demand.reached {
		return true
	}
	now, nowErr := r.in.demandVariable(r.ctx)
	then, thenErr := stored.demandVariable(r.ctx)
	if nowErr != nil || thenErr != nil {
		// A demand that cannot be worked out may rest on any field.
		return r.sameContent(stored)
	}
	return read.demand.sameIn(now.Value(), then.Value())
}

// selectedAlike is false if the policy selects the object for other values of its labels than before.
func (r *run) selectedAlike(stored *Input) bool {
	c := r.policy.constraints[0]
	selectors := []labels.Selector{c.objects}
	if r.in.Is(kinds.Namespaces) {
		selectors = append(selectors, c.namespaces)
	}
	return !slices.ContainsFunc(selectors, func(selector labels.Selector) bool {
		requirements, _ := selector.Requirements()
		return selectsObject(selector, r.in.Object) && slices.ContainsFunc(requirements, func(requirement labels.Requirement) bool {
			label := labelsField.Child(requirement.Key())
			return !reflect.DeepEqual(label.Get(r.in.Object), label.Get(stored.Object))
		})
	})
}

// sameContent compares all but the metadata, and the status only if that is what is written.
func (r *run) sameContent(stored *Input) bool {
	content := func(object map[string]any) map[string]any {
		object = maps.Clone(object)
		delete(object, "metadata")
		if r.in.SubResource != "status" {
			delete(object, "status")
		}
		return object
	}
	return reflect.DeepEqual(content(r.in.Object), content(stored.Object))
}
