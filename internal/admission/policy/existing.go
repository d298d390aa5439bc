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

// originIn is originOf for an element and one of the stored object, or for a rule without forEach.
func (h *history) originIn(p pair, err error) origin {
	broken, aboutTheObject := h.brokenBefore(p.then, err)
	if !broken {
		return fromWrite
	}
	if !h.in.Incidental && (!aboutTheObject || h.refusesExisting() && !h.in.mayScaleDown()) {
		return fromWrite
	}
	read, stored := h.trace(p), h.baseline()
	if h.in.Incidental && (read.ofRequester() || !read.ofObject) && (h.readsTheSame(p, read, stored) || h.turnsOnRequester(p.now)) {
		return fromElsewhere
	}
	if !aboutTheObject {
		return fromWrite
	}
	if !h.refusesExisting() && h.leavesAlone(p, read, stored) {
		return fromStored
	}
	// Fewer replicas make nothing worse, even for a policy that otherwise gives no grace.
	if smaller := h.in.scaledDown(h.ctx, stored); smaller != nil && h.leavesAlone(p, read, smaller) {
		return fromStored
	}
	return fromWrite
}

// refusesExisting is false for the create that a pod's subresource implies: no pod is created.
func (r *run) refusesExisting() bool {
	return r.policy.Spec.ExistingViolations == v1alpha1.ExistingViolationsDeny && !r.in.isImpliedCreate()
}

// turnsOnRequester reports whether the rule has no answer without knowing who asks.
func (h *history) turnsOnRequester(e element) bool {
	if h.rule == nil {
		return false
	}
	anonymous := h.in.Request
	anonymous.UnknownUser = view.Unknown("the requester is not known")
	_, err := h.policy.newRun(h.ctx, h.in.For(anonymous), h.param).testElement(h.rule, e)
	return errors.Is(err, anonymous.UnknownUser)
}

// baseline is the stored object with the changes that count as none.
func (h *history) baseline() *Input {
	if h.stored != nil {
		return h.stored
	}
	// kubectl's copy of the manifest changes with any field.
	old := lastAppliedField.With(h.in.replaced(), lastAppliedField.Get(h.in.Object))
	// A pod's gates can only be removed, and one that kept them would never run.
	if h.in.Is(kinds.Pods) && h.in.Operation == admissionv1.Update && !h.isAboutGates() {
		old = gatesField.With(old, gatesField.Get(h.in.Object))
	}
	h.stored = h.in.With(old)
	return h.stored
}

func (h *history) isAboutGates() bool {
	return h.rule != nil && (slices.Equal(h.rule.fieldPath, gatesField) || slices.ContainsFunc(h.rule.forEach, func(path fieldpath.Path) bool {
		return len(path) >= len(gatesField) && slices.Equal(path[:len(gatesField)], gatesField)
	}))
}

// leavesAlone reports whether the write changes neither what the rule reads nor what it is about.
func (h *history) leavesAlone(p pair, read *trace, stored *Input) bool {
	if !h.readsTheSame(p, read, stored) {
		return false
	}
	// Such a rule forbids a change as such, like one that freezes a namespace or locks an object.
	aboutTheWrite := read.ofRequester() || !read.ofObject || !h.policy.coversAny(admissionregistrationv1.Create)
	if h.refusesExisting() && !h.sameContent(stored) {
		return false
	}
	switch {
	case h.in.impliedBy != nil && h.in.Is(kinds.Pods) && !aboutTheWrite:
		// A fieldPath such as spec would keep a pod that breaks one rule from ever being debugged or resized.
		return true
	case h.rule != nil && len(p.now.path)+len(h.rule.fieldPath) > 0:
		field := h.rule.fieldPath
		return reflect.DeepEqual(field.Get(p.now.path.Get(h.in.Object)), field.Get(p.then.path.Get(stored.Object)))
	}
	return !aboutTheWrite || h.sameContent(stored)
}

// readsTheSame leaves out the parameters, the look-ups and the namespace, which no write to the object changes.
func (r *run) readsTheSame(p pair, read *trace, stored *Input) bool {
	if read.incomplete {
		return r.sameContent(stored) && !slices.ContainsFunc([]fieldpath.Path{labelsField, annotationsField}, func(path fieldpath.Path) bool {
			return !reflect.DeepEqual(path.Get(r.in.Object), path.Get(stored.Object))
		})
	}
	if !read.object.sameIn(r.in.Object, stored.Object) || !r.selectedAlike(stored) {
		return false
	}
	if p.now.path != nil && !read.item.sameIn(p.now.path.Get(r.in.Object), p.then.path.Get(stored.Object)) {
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
