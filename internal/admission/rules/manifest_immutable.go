package rules

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

// warnOfImmutableField is for a valid manifest that has changed. It does not refuse, since the hub does not see
// the member's object, and whoever deletes that has the new one created.
func warnOfImmutableField(r *review.Review, old *v1alpha1.Work, m, before *carried, mappings hubMappings) {
	kind, err := memberKind(r, m.GroupVersionKind(), mappings)
	// An edit that takes back a refused one needs no warning.
	if err != nil || !kind.Known || m.GroupKind() == work.RequestKind || !isApplied(old, before) {
		return
	}
	update := apiserver.Update{GVK: kind.GVK}
	update.Old, _ = memberServer.Decode(kind, before.Sent, false)
	if update.Old != nil && kind.Resource.GroupResource().String() == "persistentvolumeclaims" {
		update.Old["status"] = map[string]any{"phase": "Bound"} // Only a bound claim may grow.
	}
	changed, _ := memberServer.Decode(kind, m.Sent, false)
	// A manifest lacks what the server fills in, such as a Job's selector, so even the old one may be refused.
	if fields := refusedFields(update, changed).Difference(refusedFields(update, update.Old)); len(fields) > 0 {
		r.Warn("%s: the member cannot change this %s's %s; give it a new name", m.Path(), m.GetKind(), sets.List(fields)[0])
	}
}

// isApplied reports whether the member has a manifest as the stored Work has it.
func isApplied(w *v1alpha1.Work, m *carried) bool {
	statuses := w.Status.ManifestStatuses
	return w.Status.ObservedGeneration == w.Generation && m.Ordinal < len(statuses) && statuses[m.Ordinal].Reason == v1alpha1.ReasonApplied
}

// refusedFields leaves out a refusal that names no field, which is only a doubt.
func refusedFields(update apiserver.Update, object map[string]any) sets.Set[string] {
	fields := sets.New[string]()
	for refusal := range update.Refusals(object) {
		if field, _, _ := strings.Cut(refusal, ": "); field != "<nil>" {
			fields.Insert(field)
		}
	}
	return fields
}
