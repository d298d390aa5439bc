package runner

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// hashAnnotation shows that a field is no longer wanted, which a comparison cannot tell from a default.
const hashAnnotation = "usher.dev/content-hash"

func keyOf(object client.Object, name string) string { return fmt.Sprintf("%T %s", object, name) }

func isOurs(object client.Object) bool {
	return labels.SelectorFromSet(ownLabels()).Matches(labels.Set(object.GetLabels()))
}

// read returns an empty object of the right kind with any error.
func (d *deployments) read(ctx context.Context, object client.Object) (*unstructured.Unstructured, error) {
	stored := &unstructured.Unstructured{}
	kind, err := d.Writer.GroupVersionKindFor(object)
	if err != nil {
		return stored, err
	}
	stored.SetGroupVersionKind(kind)
	return stored, d.Reader.Get(ctx, client.ObjectKeyFromObject(object), stored)
}

// apply creates an object, or updates it if it differs. It overwrites none that Usher did not make.
func (d *deployments) apply(ctx context.Context, wanted client.Object) error {
	encoded, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	key, hash := keyOf(wanted, wanted.GetName()), fmt.Sprintf("%x", sha256.Sum256(encoded))
	if checked, _ := d.checked.Get(key); checked == hash {
		return nil
	}
	// A write that fails may have landed all the same.
	d.checked.Delete(key)
	wanted.SetAnnotations(labels.Merge(wanted.GetAnnotations(), labels.Set{hashAnnotation: hash}))
	stored, err := d.read(ctx, wanted)
	switch {
	case apierrors.IsNotFound(err):
		err = d.Writer.Create(ctx, wanted)
	case err == nil && !isOurs(stored):
		err = fmt.Errorf("the name %s is taken by an object that Usher did not make; delete it", client.ObjectKeyFromObject(stored))
	case err == nil:
		err = d.update(ctx, stored, wanted)
	}
	if err != nil {
		return fmt.Errorf("writing the gateway's %s: %w", stored.GetKind(), err)
	}
	d.checked.Set(key, hash, recheckInterval)
	return nil
}

func (d *deployments) update(ctx context.Context, stored *unstructured.Unstructured, wanted client.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(wanted)
	if err != nil {
		return err
	}
	delete(content, "metadata")
	delete(content, "status")
	if stored.GetAnnotations()[hashAnnotation] == wanted.GetAnnotations()[hashAnnotation] && equality.Semantic.DeepDerivative(content, stored.Object) {
		return nil
	}
	maps.Copy(stored.Object, content)
	stored.SetAnnotations(labels.Merge(stored.GetAnnotations(), wanted.GetAnnotations()))
	return d.Writer.Update(ctx, stored)
}

func (d *deployments) remove(ctx context.Context, object client.Object) error {
	d.checked.Delete(keyOf(object, object.GetName()))
	stored, err := d.read(ctx, object)
	if err == nil && isOurs(stored) {
		err = d.Writer.Delete(ctx, stored, client.Preconditions{UID: new(stored.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the gateway's %s: %w", stored.GetKind(), err)
	}
	return nil
}
