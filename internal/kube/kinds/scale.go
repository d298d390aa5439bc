package kinds

import (
	"slices"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// ScaleSubresource sets a workload's count of replicas, through an object of the kind Scale.
const ScaleSubresource = "scale"

// ReplicasField has that count in a Scale and in every built-in kind. A CRD may name another field.
var ReplicasField = fieldpath.MustParse("spec.replicas")

var scalable = map[string][]string{"": {"replicationcontrollers"}, "apps": {"deployments", "replicasets", "statefulsets"}}

// MayScale reports whether a resource could have the ScaleSubresource. Either argument may be "*".
func MayScale(group, resource string) bool {
	if group == ProvisioningRequests.Group && resource == ProvisioningRequests.Resource {
		return false
	}
	return !slices.Contains(BuiltInGroups, group) || slices.Contains(scalable[group], resource) || resource == "*" && scalable[group] != nil
}
