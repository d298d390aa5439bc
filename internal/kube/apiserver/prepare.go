package apiserver

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/storage/names"
)

// What a server picks at random or from its clock is fixed, so that the same input always gives
// the same output.
const (
	fixedUID    = types.UID("00000000-0000-4000-8000-000000000000")
	fixedSuffix = "xxxxx"
)

var fixedTime = metav1.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// countsGenerations are the built-in kinds that have a metadata.generation.
var countsGenerations = strings.Fields(`
	CronJob CustomResourceDefinition DaemonSet Deployment DeviceClass DeviceTaintRule EndpointSlice
	Eviction EvictionRequest FlowSchema HorizontalPodAutoscaler Ingress IngressClass Job
	MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration NetworkPolicy Pod
	PodDisruptionBudget PodTemplate PriorityClass PriorityLevelConfiguration ReplicaSet
	ReplicationController ResourceSlice StatefulSet ValidatingAdmissionPolicy
	ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration`)

// Prepare does what the API server does between mutation and validating admission: it sets the
// fields that are the server's, and validates. object comes from Decode or Redefault; old is the
// stored object, or nil on a create. The result is nil when it cannot be judged further, which
// errors alone do not cause.
func (s *Server) Prepare(kind Kind, object, old map[string]any) (map[string]any, Findings) {
	d := decoder{kind: kind}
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
	// Without a CRD, assume the status subresource that nearly all have.
	if c := d.kind.custom; c == nil || c.version.Subresources != nil && c.version.Subresources.Status != nil {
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
	d.addErrors(validateMetadata(d.kind, metadata, old == nil), prepared)
	if d.kind.custom != nil {
		d.validateCustom(prepared, old)
	}
	return prepared, nil
}

func (d *decoder) prepareBuiltIn(object, old map[string]any) (map[string]any, error) {
	converter := runtime.DefaultUnstructuredConverter
	typed := d.kind.newObject()
	if err := converter.FromUnstructured(object, typed); err != nil {
		return nil, err
	}
	restoreSharedLabels(typed, object)
	var stored metav1.Object
	var prepared map[string]any
	var err error
	if old == nil {
		prepared, err = d.kind.prepareCreate(typed, object)
	} else {
		stored = d.kind.newObject()
		if err := converter.FromUnstructured(old, stored); err != nil {
			return nil, err
		}
		prepared, err = d.kind.prepareUpdate(typed, stored)
	}
	if err != nil {
		return nil, err
	}
	d.addErrors(validateMetadata(d.kind, typed, old == nil), prepared)
	d.addErrors(validateBuiltIn(typed, stored), prepared)
	return prepared, nil
}

func (k Kind) prepareCreate(typed metav1.Object, object map[string]any) (map[string]any, error) {
	stampNew(typed)
	if slices.Contains(countsGenerations, k.GVK.Kind) {
		typed.SetGeneration(1)
	}
	value := reflect.ValueOf(typed).Elem()
	status := value.FieldByName("Status")
	// A kubelet registers its Node with the status filled in.
	if status.IsValid() && k.GVK.Kind != "Node" {
		status.SetZero()
	}
	converter := runtime.DefaultUnstructuredConverter
	if specChanged := prepareNew(typed); specChanged {
		return converter.ToUnstructured(typed)
	}
	// Writing the spec out again would be most of the work.
	prepared := maps.Clone(object)
	var err error
	if prepared["metadata"], err = converter.ToUnstructured(value.FieldByName("ObjectMeta").Addr().Interface()); err != nil {
		return nil, err
	}
	if _, ok := object["status"]; ok && status.Kind() == reflect.Struct {
		prepared["status"], err = converter.ToUnstructured(status.Addr().Interface())
	}
	return prepared, err
}

func (k Kind) prepareUpdate(typed, stored metav1.Object) (map[string]any, error) {
	stampStored(typed, stored)
	value, storedValue := reflect.ValueOf(typed).Elem(), reflect.ValueOf(stored).Elem()
	if status := value.FieldByName("Status"); status.IsValid() {
		status.Set(storedValue.FieldByName("Status"))
	}
	prepareStored(typed, stored)

	changed := false
	for f := range k.goType.Fields() {
		changed = changed || !f.Anonymous && !equality.Semantic.DeepEqual(
			value.FieldByIndex(f.Index).Interface(), storedValue.FieldByIndex(f.Index).Interface())
	}
	// A Deployment's annotations are copied to its ReplicaSets, so they count too.
	if _, ok := typed.(*appsv1.Deployment); ok {
		changed = changed || !maps.Equal(typed.GetAnnotations(), stored.GetAnnotations())
	}
	if changed && slices.Contains(countsGenerations, k.GVK.Kind) {
		typed.SetGeneration(stored.GetGeneration() + 1)
	}
	return runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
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
	a, b = maps.Clone(a), maps.Clone(b)
	delete(a, key)
	delete(b, key)
	return !equality.Semantic.DeepEqual(a, b)
}
