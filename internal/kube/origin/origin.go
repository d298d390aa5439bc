// Package origin keeps what an object must still know after a restore from a backup, which gives it a
// new UID and drops its status. That record is an annotation, which only an administrator can write.
//
// Nothing tells a restore from a clone whose original lives on. So each record names its installation,
// and what another one made is used, but neither changed nor deleted, until an administrator says that
// the other is gone.
package origin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
)

// maxRemembered bounds each list in a Record. It takes as many restores to fill one.
const maxRemembered = 16

// Record is the value of v1alpha1.AnnotationOrigin. It is stored, so its JSON may gain fields but
// never change one.
type Record struct {
	// Namespace and Name are the object's. A copy under others has no record. A request's record
	// holds in any namespace, and names none.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// UIDs are those that the object has had, the latest last.
	UIDs []types.UID `json:"uids,omitempty"`
	// Installation made a Proxy's instance, applied a Work's objects, or set up a ProxyProvider.
	Installation Installation `json:"installation,omitempty"`

	// Instance is a Proxy's, and SpecHash identifies the spec that it was built from.
	Instance string `json:"instance,omitempty"`
	SpecHash string `json:"specHash,omitempty"`

	// Cluster is the member on which a Work was placed, and Started has its objects that run once and have been created.
	Cluster string                    `json:"cluster,omitempty"`
	Started []v1alpha1.InventoryEntry `json:"started,omitempty"`

	// TakenOver are the installations that are gone, by an administrator's word to Installation.
	TakenOver []Installation `json:"takenOver,omitempty"`

	// Ending is the condition that finished a request.
	Ending *metav1.Condition `json:"ending,omitempty"`
	// AwaitsTemplates marks a request that was restored before its PodTemplates.
	AwaitsTemplates bool `json:"awaitsTemplates,omitempty"`
}

// Of returns an object's record, or the zero Record if it has none that is well formed and its own.
func Of(o metav1.Object) Record {
	var r Record
	text, found := o.GetAnnotations()[v1alpha1.AnnotationOrigin]
	if !found || json.Unmarshal([]byte(text), &r) != nil || r.Name != o.GetName() || r.Namespace != "" && r.Namespace != o.GetNamespace() ||
		r.Installation != "" && !r.Installation.isValid() || slices.ContainsFunc(r.TakenOver, func(i Installation) bool { return !i.isValid() }) {
		return Record{}
	}
	return r
}

// New returns the least record of an object.
func New(o metav1.Object, installation Installation) Record {
	return Record{Namespace: o.GetNamespace(), Name: o.GetName(), UIDs: []types.UID{o.GetUID()}, Installation: installation}
}

// UID is the one that the object had when the record was written, or empty.
func (r Record) UID() types.UID {
	if len(r.UIDs) == 0 {
		return ""
	}
	return r.UIDs[len(r.UIDs)-1]
}

// IsRestoredAs reports whether the record was written for an earlier life of the object.
func (r Record) IsRestoredAs(o metav1.Object) bool { return r.UID() != "" && r.UID() != o.GetUID() }

// Remembering returns r with the UIDs of an earlier record before its own.
func (r Record) Remembering(earlier Record) Record {
	r.UIDs = appendLatest(earlier.UIDs, r.UIDs...)
	return r
}

// appendLatest moves each of more to the end of a copy of list, and drops the oldest beyond the bound.
func appendLatest[T comparable](list []T, more ...T) []T {
	list = append(slices.DeleteFunc(slices.Clone(list), func(item T) bool { return slices.Contains(more, item) }), more...)
	return list[max(0, len(list)-maxRemembered):]
}

// String is the annotation's value.
func (r Record) String() string {
	encoded, _ := json.Marshal(r) // It has only strings, bools and times.
	return string(encoded)
}

// Store gives an object a record, unless it has that one, and removes some other annotations with it. It
// returns commit.ErrStale unless the object is current. After an error the object is as it was.
func Store(ctx context.Context, c client.Writer, o client.Object, r Record, remove ...string) error {
	if o.GetAnnotations()[v1alpha1.AnnotationOrigin] == r.String() && len(remove) == 0 {
		return nil
	}
	annotations := map[string]any{v1alpha1.AnnotationOrigin: r.String()}
	for _, name := range remove {
		annotations[name] = nil
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": o.GetResourceVersion(), "annotations": annotations}})
	switch err := c.Patch(ctx, o, client.RawPatch(types.MergePatchType, patch)); {
	case commit.IsOutdated(err):
		return commit.ErrStale
	case err != nil:
		return fmt.Errorf("storing the annotation %s: %w", v1alpha1.AnnotationOrigin, err)
	}
	return nil
}
