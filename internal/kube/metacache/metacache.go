// Package metacache watches Secrets without holding anything secret, and reads those that are in use.
package metacache

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// New adds a cache to mgr for watching Secret and Namespace. It is separate because the manager's
// may be narrowed by label, and keeps annotations, in which kubectl apply repeats a Secret's data.
// Scope says which objects it holds.
func New(mgr manager.Manager, scope cache.Options) (cache.Cache, error) {
	scope.HTTPClient, scope.Scheme, scope.Mapper, scope.DefaultTransform = mgr.GetHTTPClient(), mgr.GetScheme(), mgr.GetRESTMapper(), trim
	watched, err := cache.New(mgr.GetConfig(), scope)
	if err != nil {
		return nil, fmt.Errorf("watching Secrets: %w", err)
	}
	return watched, mgr.Add(watched)
}

// In is the scope of one namespace.
func In(namespace string) cache.Options {
	return cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}
}

// Secret is an empty Secret to watch or read into. The cache has its name and version.
func Secret() *metav1.PartialObjectMetadata { return metadataOf("Secret") }

// Namespace is an empty Namespace to watch or read into. The cache also has its labels and deletion time.
func Namespace() *metav1.PartialObjectMetadata { return metadataOf("Namespace") }

func metadataOf(kind string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}}
}

func trim(object any) (any, error) {
	if m, ok := object.(*metav1.PartialObjectMetadata); ok {
		kept := metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
		if isNamespace := m.Namespace == ""; isNamespace {
			kept.Labels, kept.DeletionTimestamp = m.Labels, m.DeletionTimestamp
		}
		m.ObjectMeta = kept
	}
	return object, nil
}
