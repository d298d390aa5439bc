package member

import (
	"context"
	"maps"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/transport"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// unusedVersion is the revision of an empty etcd, which no stored object has.
const unusedVersion = "1"

// Tenant reads and writes on a member as an impersonated user.
type Tenant struct{ client dynamic.Interface }

// As returns a Tenant that shares c's sockets.
func (c *Connection) As(user string) (Tenant, error) {
	impersonating := transport.NewImpersonatingRoundTripper(transport.ImpersonationConfig{UserName: user}, c.transport)
	client, err := dynamic.NewForConfigAndClient(c.config, httpClient(impersonating, requestTimeout))
	return Tenant{client}, err
}

// Get returns an object, or nil if there is none.
func (t Tenant) Get(ctx context.Context, r Resource, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := t.client.Resource(r.GroupVersionResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return trim(object), err
}

// Apply applies desired by server-side apply, but only over current, or only if there is no such
// object when current is nil. So it cannot take over an object that has appeared since a Get.
func (t Tenant) Apply(ctx context.Context, r Resource, desired, current *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	desired = desired.DeepCopy()
	if current != nil {
		desired.SetUID(current.GetUID())
	} else {
		// The API server checks the version against an existing object, and ignores it when it
		// creates one. A plain create would record the fields under a manager that apply never prunes.
		desired.SetResourceVersion(unusedVersion)
	}
	object, err := t.client.Resource(r.GroupVersionResource).Namespace(desired.GetNamespace()).
		Apply(ctx, desired.GetName(), desired, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return trim(object), err
}

// Matches reports whether an object exists, and applying desired would change nothing in it. It writes nothing.
func (t Tenant) Matches(ctx context.Context, r Resource, desired *unstructured.Unstructured) (bool, error) {
	objects := t.client.Resource(r.GroupVersionResource).Namespace(desired.GetNamespace())
	applied, err := objects.Apply(ctx, desired.GetName(), desired, metav1.ApplyOptions{FieldManager: fieldManager, Force: true, DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return false, err
	}
	current, err := objects.Get(ctx, desired.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// A controller may have written the status between the two.
	for _, object := range []*unstructured.Unstructured{applied, current} {
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		delete(object.Object, "status")
	}
	return reflect.DeepEqual(applied.Object, current.Object), nil
}

// Delete deletes object and what it owns, and no other that has since taken its name.
func (t Tenant) Delete(ctx context.Context, r Resource, object *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	err := t.client.Resource(r.GroupVersionResource).Namespace(object.GetNamespace()).Delete(ctx, object.GetName(), metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(object.GetUID())},
		PropagationPolicy: &propagation,
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// trim drops what need not stay in memory: the fields of managers that do not matter, and a Secret's data.
func trim(object *unstructured.Unstructured) *unstructured.Unstructured {
	if object == nil {
		return nil
	}
	var kept []any
	for _, entry := range managedFields(object) {
		if isOurs(entry) || isControllers(entry) {
			kept = append(kept, entry)
		}
	}
	object.SetManagedFields(nil)
	if metadata, ok := object.Object["metadata"].(map[string]any); ok && kept != nil {
		metadata["managedFields"] = kept
	}
	if object.GetAPIVersion() == "v1" && object.GetKind() == "Secret" {
		delete(object.Object, "data")
		// kubectl apply copies the data into an annotation.
		annotations := object.GetAnnotations()
		maps.DeleteFunc(annotations, func(key, _ string) bool { return key != v1alpha1.AnnotationWork })
		object.SetAnnotations(annotations)
	}
	return object
}
