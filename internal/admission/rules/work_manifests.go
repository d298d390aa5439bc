package rules

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// carried is a manifest on its way to a member, with the Work that has it.
type carried struct {
	work.Manifest
	source     []byte
	references work.References
}

func carriedBy(w *v1alpha1.Work) (all []*carried) {
	if w == nil {
		return nil
	}
	manifests, _ := work.Decode(w)
	for _, m := range manifests {
		all = append(all, &carried{m, w.Spec.Manifests[m.Ordinal].Raw, work.References{Manifests: manifests, Namespace: m.Namespace}})
	}
	return all
}

// judgeManifests judges each new or changed manifest as it will reach the member: with the API
// server's defaults but none of Usher's, since the member need not run Usher.
func judgeManifests(ctx context.Context, r *review.Review, w, old *v1alpha1.Work, governed []review.Kind) {
	stored, mappings := carriedBy(old), hubMappings{}
	for _, m := range carriedBy(w) {
		var before *carried
		if i := slices.IndexFunc(stored, func(s *carried) bool {
			return s.GroupVersionKind() == m.GroupVersionKind() && s.Namespace == m.Namespace && s.GetName() == m.GetName()
		}); i >= 0 && !isAnotherRequest(ctx, r, m, stored[i]) {
			before = stored[i]
		} else if i >= 0 && wasCreated(old, m) {
			r.Warn("%s: the member has this request, and keeps it and its templates as they are; give it a new name", m.Path())
		}
		if before == nil || !reflect.DeepEqual(before.Object, m.Object) {
			verdict := movedUnder(m.Path().String(), judgeManifest(ctx, r, m, before, mappings, governed))
			verdict.Violations = slices.DeleteFunc(verdict.Violations, func(v review.Violation) bool { return repeatsWorkRule(r, v) })
			r.Merge(verdict)
		}
	}
}

// repeatsWorkRule reports whether a schema objects to a field that the Work's own rules have refused.
func repeatsWorkRule(r *review.Review, found review.Violation) bool {
	return found.Policy == "" && slices.ContainsFunc(r.Violations, func(known review.Violation) bool {
		return known.Policy == "" && known.Action == review.Deny && known.FieldPath == found.FieldPath
	})
}

func wasCreated(w *v1alpha1.Work, m *carried) bool {
	return slices.ContainsFunc(w.Status.Inventory, func(entry v1alpha1.InventoryEntry) bool {
		return entry.MemberObject == m.Identifier().MemberObject && entry.UID != ""
	})
}

// isAnotherRequest reports whether a request has kept only its name. What the old one broke is no
// excuse for it, even if the change is all in its templates.
func isAnotherRequest(ctx context.Context, r *review.Review, m, before *carried) bool {
	if m.GroupKind() != work.RequestKind {
		return false
	}
	now, nowErr := requestDemand(ctx, m.references, r.Namespace, m.Object, false)
	then, thenErr := requestDemand(ctx, before.references, r.Namespace, before.Object, false)
	return !reflect.DeepEqual(m.Object["spec"], before.Object["spec"]) || (nowErr == nil) != (thenErr == nil) || !equality.Semantic.DeepEqual(now, then)
}

func judgeManifest(ctx context.Context, r *review.Review, m, before *carried, mappings hubMappings, governed []review.Kind) (verdict review.Verdict) {
	kind, err := memberKind(r, m.GroupVersionKind(), mappings)
	if err != nil {
		verdict.Refuse(field.ErrorList{field.Invalid(field.NewPath("kind"), nil, err.Error())})
		return verdict
	} else if kind.Resource.GroupResource() == kinds.Works {
		verdict.Violate(review.Violation{Action: review.Deny, FieldPath: "kind", Message: "a Work cannot carry a Work; put its manifests in one of their own"})
		return verdict
	}
	// A namespaced object is selected by the Work's namespace, which is what says whose it is.
	namespace := r.Namespace
	if !kind.Namespaced {
		namespace = ""
	}
	create := r.Creating(kind.Resource, kind.GVK.Kind, namespace, m.GetName())
	create.Object, verdict = m.asStored(kind)
	if create.Object == nil {
		return verdict
	}
	if before != nil {
		create.Predecessor, _ = before.asStored(kind)
	}

	if verdict.Denied() {
		governed = nil // The rules expect an object that fits its schema.
	}
	verdict.Merge(r.ValidateRemote(ctx, create, memberView{r.View, m.references}, governed))
	return verdict
}

// asStored is nil if the member's API server could not even read the manifest.
func (m *carried) asStored(kind apiserver.Kind) (object map[string]any, verdict review.Verdict) {
	note := func(findings apiserver.Findings) {
		verdict.Refuse(findings.Errors)
		verdict.Merge(review.Verdict{Undecided: findings.Undecided})
		if kind.Known {
			verdict.Merge(review.Verdict{Warnings: findings.Warnings})
		}
	}
	object, findings := memberServer.Decode(kind, m.source, false)
	note(findings)
	if object == nil {
		return nil, verdict
	}
	if kind.Namespaced {
		(&unstructured.Unstructured{Object: object}).SetNamespace(m.Namespace)
	}
	// A record that its author wrote says nothing about a request's demand.
	object, findings = memberServer.Prepare(kind, demandField.With(object, nil), nil)
	note(findings)
	return object, verdict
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
