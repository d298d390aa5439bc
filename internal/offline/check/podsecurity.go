package check

import (
	"bytes"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
)

// applyPodSecurity holds a prepared object to the Pod Security labels of its namespace.
func (c *checker) applyPodSecurity(ctx context.Context, it *item, object, old map[string]any) {
	if !it.kind.HasPodSecurity() {
		return
	}
	namespace := &unstructured.Unstructured{Object: object}
	if it.kind.Namespaced {
		namespace = &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(namespaceKind.Kind))
		err := c.files.Get(ctx, client.ObjectKey{Name: it.key.Namespace}, namespace)
		if unusable, ok := errors.AsType[unusableError](err); ok && slices.ContainsFunc(unusable.versions, func(version *item) bool {
			if version.content() == nil {
				return bytes.Contains(version.data, []byte("pod-security.kubernetes.io/enforce"))
			}
			return len(apiserver.PodSecurity(ctx, it.kind, object, old, labelsOf(version.content())).Errors) > 0
		}) {
			it.leaveUndecided("Pod Security may refuse it: %v", err)
		}
		// Most inputs leave their namespaces to someone else, and nothing says that those have labels.
		if err != nil {
			return
		}
	}
	it.noteServer(it.result, apiserver.PodSecurity(ctx, it.kind, object, old, namespace.GetLabels()))
}
