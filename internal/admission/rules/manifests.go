package rules

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/policy"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var (
	kindField    = fieldpath.MustParse("kind")
	errOutOfTime = errors.New("the request's time ran out before every manifest was judged; try again, or split the Work")
)

// carried is a manifest on its way to a member, with the Work that has it.
type carried struct {
	work.Manifest
	references work.References
}

func carriedBy(w *v1alpha1.Work) (all []*carried) {
	if w == nil {
		return nil
	}
	manifests, _ := work.Decode(w)
	for _, m := range manifests {
		all = append(all, &carried{m, work.References{Manifests: manifests, Namespace: m.Namespace}})
	}
	return all
}

// judgeManifests judges each new or changed manifest as it will reach the member: with the hub's
// defaults and the API server's. It stops when the time is up.
func judgeManifests(ctx context.Context, r *review.Review, w, old *v1alpha1.Work, governed []review.Kind) error {
	stored, mappings := carriedBy(old), hubMappings{}
	for _, m := range carriedBy(w) {
		if ctx.Err() != nil {
			return errOutOfTime
		}
		before, entry := predecessorOf(m, stored), entryOf(old, m)
		isAnother := before != nil && isAnotherRequest(ctx, m, before)
		ended := entry != nil && entry.Ending != nil
		warnOfIgnoredEdit(r, m, before, entry, isAnother)
		if isAnother || before != nil && hasOtherRuntime(ctx, r, m, before) {
			before = nil
		}
		if before == nil || !reflect.DeepEqual(before.Object, m.Object) {
			verdict := movedUnder(m.Path().String(), judgeManifest(ctx, r, m, before, mappings, governed))
			if before != nil && !ended && !verdict.Denied() {
				warnOfImmutableField(r, old, m, before, mappings)
			}
			verdict.Violations = slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool { return repeatsWorkRule(r, v) })
			r.Merge(verdict)
		}
	}
	return nil
}

// warnOfIgnoredEdit is for an edit that Usher will not send to the member. before and entry may be nil.
func warnOfIgnoredEdit(r *review.Review, m, before *carried, entry *v1alpha1.InventoryEntry, isAnother bool) {
	switch {
	case entry == nil:
	case entry.Ending != nil && (before == nil || isAnother || !reflect.DeepEqual(before.Object, m.Object)):
		r.Warn("%s: this %s has finished, and is neither changed nor run again; give it a new name", m.Path(), m.GetKind())
	case isAnother && entry.UID != "":
		r.Warn("%s: the member has this request, and keeps it and its templates as they are; give it a new name", m.Path())
	}
}

// repeatsWorkRule reports whether a schema objects to a field that the Work's own rules have refused.
func repeatsWorkRule(r *review.Review, found review.Violation) bool {
	return found.Policy == "" && slices.ContainsFunc(r.Violations, func(known review.Violation) bool {
		return known.Policy == "" && known.Action == review.Deny && known.FieldPath == found.FieldPath
	})
}

// predecessorOf finds the stored manifest of the same object and version, or nil.
func predecessorOf(m *carried, stored []*carried) *carried {
	for _, s := range stored {
		if s.GetName() == m.GetName() && s.Namespace == m.Namespace && s.GroupVersionKind() == m.GroupVersionKind() {
			return s
		}
	}
	return nil
}

// entryOf is nil if the member cannot have a manifest's object. So may w be.
func entryOf(w *v1alpha1.Work, m *carried) *v1alpha1.InventoryEntry {
	if w == nil {
		return nil
	}
	inventory, key := work.InventoryOf(w), m.Key()
	for i := range inventory {
		if inventory[i].Name == m.GetName() && work.Key(inventory[i].MemberObject) == key {
			return &inventory[i]
		}
	}
	return nil
}

// isAnotherRequest reports whether a request has kept only its name. What the old one broke is no
// excuse for it, even if the change is all in its templates.
func isAnotherRequest(ctx context.Context, m, before *carried) bool {
	if m.GroupKind() != work.RequestKind {
		return false
	}
	now, nowSets, _ := newRecord(ctx, m.pods(), m.Object)
	then, thenSets, _ := newRecord(ctx, before.pods(), before.Object)
	return !reflect.DeepEqual(m.Object["spec"], before.Object["spec"]) || !equality.Semantic.DeepEqual(now, then) ||
		!slices.EqualFunc(nowSets, thenSets, func(a, b pod.Set) bool { return equality.Semantic.DeepEqual(a.Template, b.Template) })
}

func (m *carried) pods() *pod.Factory {
	return &pod.Factory{Reader: memberView{references: m.references}, Namespace: m.Namespace}
}

// hasOtherRuntime reports whether a TrainJob's pods have changed through another manifest.
func hasOtherRuntime(ctx context.Context, r *review.Review, m, before *carried) bool {
	kind := r.Workloads.For(schema.GroupResource{Group: m.GroupKind().Group, Resource: "trainjobs"}, m.GetKind())
	if kind == nil {
		return false
	}
	now, _ := kind.Templates(ctx, m.references, r.Namespace, before.Object)
	then, _ := kind.Templates(ctx, before.references, r.Namespace, before.Object)
	return !reflect.DeepEqual(now, then)
}

func judgeManifest(ctx context.Context, r *review.Review, m, before *carried, mappings hubMappings, governed []review.Kind) (verdict review.Verdict) {
	kind, err := memberKind(r, m.GroupVersionKind(), mappings)
	if err != nil {
		verdict.Deny(kindField, "%v", err)
		return verdict
	} else if kind.Resource.GroupResource() == kinds.Works {
		verdict.Deny(kindField, "a Work cannot carry a Work; put its manifests in one of their own")
		return verdict
	}
	create := m.creation(r, kind)
	create.Object, create.Gaps, verdict = m.asStored(ctx, kind)
	if create.Object == nil {
		return verdict
	}
	if before != nil {
		create.Predecessor, _, _ = before.asStored(ctx, kind)
	}

	if verdict.Denied() {
		governed = nil // The rules expect an object that fits its schema.
	}
	verdict.Merge(r.ValidateRemote(ctx, create, m.remote(r, governed)))
	return verdict
}

// creation selects a namespaced object by the Work's namespace, which is what says whose it is.
func (m *carried) creation(r *review.Review, kind apiserver.Kind) policy.Request {
	if kind.Namespaced {
		return r.Creating(kind.Resource, kind.GVK.Kind, r.Namespace, m.GetName())
	}
	return r.Creating(kind.Resource, kind.GVK.Kind, "", m.GetName())
}

func (m *carried) remote(r *review.Review, governed []review.Kind) review.Remote {
	return review.Remote{View: memberView{r.View, m.references}, Kinds: governed}
}

// asAdmitted is the manifest as a mutating webhook would get it, and nil if the member's API server could not even read it.
func (m *carried) asAdmitted(ctx context.Context, kind apiserver.Kind) (object map[string]any, gaps pod.Gaps, findings apiserver.Findings) {
	if object, findings = memberServer.Decode(kind, m.Sent, false); object == nil {
		return nil, nil, findings
	}
	if kind.Namespaced {
		(&unstructured.Unstructured{Object: object}).SetNamespace(m.Namespace)
	}
	if kind.Resource.GroupResource() == kinds.Pods {
		if admitted, err := m.pods().Admit(ctx, object); err == nil {
			object, gaps = admitted.Object, admitted.Gaps
		}
	}
	// A record that its author wrote says nothing about a request's demand.
	return demandField.With(object, nil), gaps, findings
}

// asStored is the manifest as a validating webhook would get it, or nil.
func (m *carried) asStored(ctx context.Context, kind apiserver.Kind) (object map[string]any, gaps pod.Gaps, verdict review.Verdict) {
	note := func(findings apiserver.Findings) {
		verdict.Refuse(findings.Errors)
		verdict.Merge(review.Verdict{Undecided: findings.Undecided})
		if kind.Known {
			verdict.Merge(review.Verdict{Warnings: findings.Warnings})
		}
	}
	object, gaps, findings := m.asAdmitted(ctx, kind)
	note(findings)
	if object != nil {
		object, findings = memberServer.Prepare(kind, object, nil)
		note(findings)
	}
	return object, gaps, verdict
}

// movedUnder moves a manifest's verdict to where the Work has it.
func movedUnder(path string, verdict review.Verdict) review.Verdict {
	for i := range verdict.Violations {
		v := &verdict.Violations[i]
		if v.FieldPath != "" && !strings.HasPrefix(v.FieldPath, "[") {
			v.FieldPath = "." + v.FieldPath
		}
		v.FieldPath = path + v.FieldPath
	}
	for _, texts := range [][]string{verdict.Warnings, verdict.Undecided} {
		for i := range texts {
			texts[i] = path + ": " + texts[i]
		}
	}
	return verdict
}
