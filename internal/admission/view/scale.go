package view

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// +kubebuilder:rbac:roleName=usher-webhooks,groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get

// ReplicasPath returns the field that a resource's scale subresource sets. It is spec.replicas unless
// a CRD names another, and also along with an error.
func ReplicasPath(ctx context.Context, cluster View, resource schema.GroupVersionResource) (fieldpath.Path, error) {
	if slices.Contains(kinds.BuiltInGroups, resource.Group) {
		return kinds.ReplicasField, nil
	}
	paths, err := ScalableVersions(ctx, cluster, resource.GroupResource())
	if path := paths[resource.Version]; path != nil {
		return path, nil
	}
	return kinds.ReplicasField, err
}

// ScalableVersions maps each version of a custom resource that has the scale subresource to the field
// that it sets. It is empty for a resource without a CRD.
func ScalableVersions(ctx context.Context, cluster View, resource schema.GroupResource) (map[string]fieldpath.Path, error) {
	crd := &unstructured.Unstructured{}
	crd.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"})
	if err := cluster.Get(ctx, client.ObjectKey{Name: resource.String()}, crd, Uncached); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	paths := map[string]fieldpath.Path{}
	versions, _ := versionsField.Get(crd.Object).([]any)
	for _, version := range versions {
		if text, ok := specReplicasPathField.Get(version).(string); ok {
			name, _ := versionNameField.Get(version).(string)
			// The API server splits the path at its dots, whatever else it holds.
			for key := range strings.SplitSeq(strings.TrimPrefix(text, "."), ".") {
				paths[name] = paths[name].Child(key)
			}
		}
	}
	return paths, nil
}

var (
	versionsField         = fieldpath.MustParse("spec.versions")
	versionNameField      = fieldpath.MustParse("name")
	specReplicasPathField = fieldpath.MustParse("subresources.scale.specReplicasPath")
)
