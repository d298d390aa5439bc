package rules

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/pod"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// maxDefaultsSize leaves room for the Work's other annotations.
const maxDefaultsSize = 96 << 10

var manifestDefaultsField = annotationsField.Child(v1alpha1.AnnotationManifestDefaults)

// withManifestDefaults records the defaults of each new or changed manifest. Any other keeps those that
// it has, so that neither a new policy nor an upgrade changes anything on a member.
func withManifestDefaults(ctx context.Context, r *review.Review, object map[string]any, governed []review.Kind) (map[string]any, error) {
	if restoresWork(r) {
		return object, nil
	} else if r.With(object).Unchanged(manifestsField) {
		return manifestDefaultsField.With(object, manifestDefaultsField.Get(r.OldObject)), nil
	}
	object = manifestDefaultsField.With(object, nil)
	w, old, err := decodeWorks(r, object)
	if err != nil {
		return object, nil //nolint:nilerr // The API server refuses an object that does not fit its schema.
	}
	d := defaulter{r, governed, hubMappings{}, old}
	defaults, stored := work.Defaults{}, carriedBy(old)
	for _, m := range carriedBy(w) {
		if ctx.Err() != nil {
			return nil, errOutOfTime
		}
		defaults.Set(m.Manifest, d.sent(ctx, m, predecessorOf(m, stored)))
	}
	switch record := defaults.String(); {
	case len(record) > maxDefaultsSize:
		r.Deny(manifestsField, "their defaults take %d bytes, and a Work may have %d; split it into several Works", len(record), maxDefaultsSize)
	case record != "":
		object = manifestDefaultsField.With(object, record)
	}
	return object, nil
}

// guardManifestDefaults keeps what is sent from changing unjudged.
func guardManifestDefaults(r *review.Review) {
	if r.Unchanged(manifestsField) && !r.Unchanged(manifestDefaultsField) {
		r.Deny(manifestDefaultsField, "is Usher's record of the manifests' defaults, which changes only with them; leave it out")
	}
}

type defaulter struct {
	review   *review.Review
	governed []review.Kind
	mappings hubMappings
	old      *v1alpha1.Work
}

// sent returns what the member is to get for a manifest that has no defaults yet. before may be nil.
// Validation reports a manifest that cannot be read.
func (d defaulter) sent(ctx context.Context, m, before *carried) map[string]any {
	if before != nil && reflect.DeepEqual(before.AsWritten(), m.Object) {
		return before.Object
	}
	r := d.review
	kind, err := memberKind(r, m.GroupVersionKind(), d.mappings)
	if err != nil || kind.Resource.GroupResource() == kinds.Works {
		return m.Object
	}
	create := m.creation(r, kind)
	if create.Object, create.Gaps, _ = m.asAdmitted(ctx, kind); create.Object == nil {
		return m.Object
	}
	defaulted, verdict := r.MutateRemote(ctx, create, m.remote(r, d.governed))
	r.Merge(movedUnder(m.Path().String(), verdict))
	fresh := review.CarryChange(m.Object, create.Object, defaulted)
	if before == nil || entryOf(d.old, m) == nil {
		return fresh
	}
	kept := review.CarryChange(m.Object, before.AsWritten(), before.Object)
	if reflect.DeepEqual(kept, fresh) || d.takesDefaults(ctx, kind, m, before, kept, fresh) {
		return fresh
	}
	r.Warn("%s: keeps the defaults that it was created with, since the member cannot change them; give it a new name", m.Path())
	return kept
}

// takesDefaults reports whether the member's object can have the fresh defaults wherever it could keep its own.
func (d defaulter) takesDefaults(ctx context.Context, kind apiserver.Kind, m, before *carried, kept, fresh map[string]any) bool {
	all := workpods.Manifests{Workloads: d.review.Workloads}
	switch workload := all.KindOf(m.Manifest); {
	case m.GroupKind() == work.RequestKind, m.GroupKind() == work.TemplateKind:
		written := before.AsWritten()
		return !reflect.DeepEqual([]any{m.Object["spec"], m.Object["template"]}, []any{written["spec"], written["template"]})
	case workload != nil && workload.RunsOnce() && !kind.Known:
		// Such operators refuse a change to a template, and nothing that a cluster publishes says so.
		now, _ := workload.Templates(ctx, m.references, m.Namespace, m.Object)
		then, _ := workload.Templates(ctx, m.references, m.Namespace, before.AsWritten())
		return !slices.EqualFunc(now, then, func(a, b pod.Template) bool { return reflect.DeepEqual(a.Content, b.Content) })
	case !kind.Known:
		return true
	}
	update := apiserver.Update{GVK: kind.GVK}
	update.Old, _ = memberServer.Decode(kind, before.Sent, false)
	refusals := func(object map[string]any) sets.Set[string] {
		encoded, _ := json.Marshal(object) // It was decoded from JSON.
		decoded, _ := memberServer.Decode(kind, encoded, false)
		return update.Refusals(decoded)
	}
	return refusals(kept).IsSuperset(refusals(fresh))
}
