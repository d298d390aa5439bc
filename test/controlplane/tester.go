package controlplane

import (
	"bytes"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Tester writes to a control plane as its administrator, and ends the test at the first error. A
// controller's harness embeds one.
type Tester struct {
	*testing.T
	client client.Client
}

// Tester returns a Tester for t.
func (c *ControlPlane) Tester(t *testing.T) Tester { return Tester{t, c.Client} }

// Must ends the test if err is not nil.
func (t Tester) Must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Create creates an object.
func (t Tester) Create(object client.Object) {
	t.Helper()
	t.Must(t.client.Create(t.Context(), object))
}

// Delete deletes an object with no grace period, since no kubelet would end a pod's.
func (t Tester) Delete(object client.Object) {
	t.Helper()
	t.Must(t.client.Delete(t.Context(), object, client.GracePeriodSeconds(0)))
}

// Patch applies a JSON merge patch, to the status subresource if the patch begins with the status.
func (t Tester) Patch(object client.Object, format string, args ...any) {
	t.Helper()
	body := fmt.Appendf(nil, format, args...)
	patch := client.RawPatch(types.MergePatchType, body)
	if bytes.HasPrefix(body, []byte(`{"status"`)) {
		t.Must(t.client.Status().Patch(t.Context(), object, patch))
	} else {
		t.Must(t.client.Patch(t.Context(), object, patch))
	}
}

// AddNamespace creates a namespace with a generated name.
func (t Tester) AddNamespace(labels map[string]string) *corev1.Namespace {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: labels}}
	t.Create(namespace)
	return namespace
}
