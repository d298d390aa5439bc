package apiserver

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// What a server picks at random or from its clock is fixed, so that the same input always gives
// the same output.
const (
	fixedUID    = types.UID("00000000-0000-4000-8000-000000000000")
	fixedSuffix = "xxxxx"
)

var fixedTime = metav1.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// clockFields are where defaults and strategies write the time.
var clockFields = map[string]fieldpath.Path{
	"DeviceTaintRule":  fieldpath.MustParse("spec.taint.timeAdded"),
	"PersistentVolume": fieldpath.MustParse("status.lastPhaseTransitionTime"),
	"Pod":              fieldpath.MustParse("status.conditions[*].lastTransitionTime"),
	"ResourceSlice":    fieldpath.MustParse("spec.devices[*].taints[*].timeAdded"),
}

// Prepare does what the API server does between mutation and validating admission: it sets the
// fields that are the server's, and validates. object comes from Decode or Redefault; old is the
// stored object, or nil on a create. The result is nil when it cannot be judged further, which
// errors alone do not cause.
func (s *Server) Prepare(kind Kind, object, old map[string]any) (map[string]any, Findings) {
	d := decoder{kind: kind, release: s.release}
	prepare := d.prepareCustom
	if kind.goType != nil {
		prepare = d.prepareBuiltIn
	}
	prepared, err := prepare(object, old)
	if err != nil {
		d.fail(err)
	}
	if d.stopped() {
		prepared = nil
	}
	return prepared, d.sorted()
}

func (d *decoder) prepareCustom(object, old map[string]any) (map[string]any, error) {
	metadata, err := metadataOf(object)
	if err != nil {
		return nil, err
	}
	prepared := maps.Clone(object)
	if d.kind.subresource == statusSubresource {
		prepared = maps.Clone(old)
		keepStatus(prepared, object)
		if d.kind.custom != nil {
			d.validateCustom(prepared, old)
		}
		return prepared, nil
	}
	if d.kind.hasCustomStatus() {
		keepStatus(prepared, old)
	}
	if old == nil {
		stampNew(metadata)
		metadata.Generation = 1
	} else {
		stored, err := metadataOf(old)
		if err != nil {
			return nil, err
		}
		stampStored(metadata, stored)
		if differOutside(prepared, old, "metadata") {
			metadata.Generation++
		}
	}
	if prepared["metadata"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(metadata); err != nil {
		return nil, err
	}
	d.addServerErrors(d.kind.validateCustomMetadata(*metadata, old == nil), prepared, nil)
	if d.kind.custom != nil {
		d.validateCustom(prepared, old)
	}
	return prepared, nil
}

// hasCustomStatus assumes, for a kind without its CRD, the status subresource that nearly all have.
func (k Kind) hasCustomStatus() bool {
	return k.custom == nil || k.custom.version.Subresources != nil && k.custom.version.Subresources.Status != nil
}

// validateCustomMetadata accepts a missing namespace, which the request supplies.
func (k Kind) validateCustomMetadata(metadata metav1.ObjectMeta, isNew bool) field.ErrorList {
	validateName := apivalidation.NameIsDNSSubdomain
	if !isNew {
		validateName = func(name string, _ bool) []string { return content.IsPathSegmentName(name) }
	}
	return apivalidation.ValidateObjectMeta(&metadata, k.Namespaced && metadata.Namespace != "", validateName, field.NewPath("metadata"))
}

func (d *decoder) prepareBuiltIn(object, old map[string]any) (map[string]any, error) {
	started := time.Now()
	internal, err := d.kind.read(object)
	if err != nil {
		return nil, err
	}
	write := request{kind: d.kind, subresource: d.kind.subresource, release: d.release, object: internal}
	if old != nil {
		write.old, err = d.kind.read(old)
		if err != nil {
			return nil, err
		}
	}
	if err := write.run(); err != nil {
		return nil, err
	}
	prepared, err := d.kind.write(internal)
	if err != nil {
		return nil, err
	}
	d.addServerErrors(write.errs, prepared, old)
	d.addServerWarnings(write.warnings, prepared)
	return d.kind.withFixedTimes(prepared, started), nil
}

// withFixedTimes replaces the readings of the clock that were taken since started.
func (k Kind) withFixedTimes(object map[string]any, started time.Time) map[string]any {
	path := clockFields[k.GVK.Kind]
	if path == nil {
		return object
	}
	// An object that was written from its Go type has the shape that the path expects.
	object, _, _ = path.Edit(object, func(current any) (any, bool, error) {
		text, _ := current.(string)
		written, err := time.Parse(time.RFC3339, text)
		return fixedTime.ToUnstructured(), err == nil && !written.Before(started.Truncate(time.Second)) && !written.After(time.Now()), nil
	})
	return object
}

func stampNew(object metav1.Object) {
	if prefix := object.GetGenerateName(); object.GetName() == "" && prefix != "" {
		object.SetName(prefix[:min(len(prefix), names.MaxGeneratedNameLength)] + fixedSuffix)
	}
	stampStored(object, &metav1.ObjectMeta{UID: fixedUID, CreationTimestamp: fixedTime, Generation: object.GetGeneration()})
}

func stampStored(object, stored metav1.Object) {
	object.SetUID(stored.GetUID())
	object.SetResourceVersion(stored.GetResourceVersion())
	object.SetGeneration(stored.GetGeneration())
	object.SetCreationTimestamp(stored.GetCreationTimestamp())
	object.SetDeletionTimestamp(stored.GetDeletionTimestamp())
	object.SetDeletionGracePeriodSeconds(stored.GetDeletionGracePeriodSeconds())
	object.SetManagedFields(stored.GetManagedFields())
	object.SetSelfLink("")
}

func keepStatus(object, old map[string]any) {
	delete(object, "status")
	if status, ok := old["status"]; ok {
		object["status"] = status
	}
}

func differOutside(a, b map[string]any, key string) bool {
	return !equality.Semantic.DeepEqual(withoutKey(a, key), withoutKey(b, key))
}

func withoutKey(object map[string]any, key string) map[string]any {
	object = maps.Clone(object)
	delete(object, key)
	return object
}
