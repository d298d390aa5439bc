package kinds

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// Immutability says where an update may not change an object.
type Immutability struct {
	// Frozen fields cannot change.
	Frozen []fieldpath.Path
	// Except are fields inside frozen ones that can.
	Except []fieldpath.Path
}

// immutableFields lists what validation code, and so no schema, keeps from changing. A field
// that can change only in some states counts as immutable. A leading "!" marks an exception.
var immutableFields = map[string]string{
	"Pod": "spec !spec.containers[*].image !spec.initContainers[*].image !spec.activeDeadlineSeconds",
	"PersistentVolume": "spec !spec.capacity !spec.accessModes !spec.claimRef !spec.mountOptions " +
		"!spec.persistentVolumeReclaimPolicy !spec.storageClassName",
	"PersistentVolumeClaim": "spec",
	"ResourceQuota":         "spec.scopes",
	"Secret":                "type",
	"Service":               "spec.clusterIP spec.clusterIPs spec.ipFamilies spec.loadBalancerClass spec.healthCheckNodePort",

	"ControllerRevision.apps": "data",
	"DaemonSet.apps":          "spec.selector",
	"Deployment.apps":         "spec.selector",
	"ReplicaSet.apps":         "spec.selector",
	"StatefulSet.apps":        "spec.selector spec.serviceName spec.podManagementPolicy spec.volumeClaimTemplates",
	"Job.batch": "spec !spec.parallelism !spec.suspend !spec.activeDeadlineSeconds !spec.backoffLimit " +
		"!spec.ttlSecondsAfterFinished !spec.podReplacementPolicy !spec.maxFailedIndexes",

	"CertificateSigningRequest.certificates.k8s.io": "spec",
	"CustomResourceDefinition.apiextensions.k8s.io": "spec.group spec.scope spec.names.kind spec.names.plural",
	"EndpointSlice.discovery.k8s.io":                "addressType",
	"IngressClass.networking.k8s.io":                "spec.controller",
	"IPAddress.networking.k8s.io":                   "spec",
	"ServiceCIDR.networking.k8s.io":                 "spec",
	"RuntimeClass.node.k8s.io":                      "handler",
	"ClusterRoleBinding.rbac.authorization.k8s.io":  "roleRef",
	"RoleBinding.rbac.authorization.k8s.io":         "roleRef",
	"ResourceClaim.resource.k8s.io":                 "spec",
	"ResourceClaimTemplate.resource.k8s.io":         "spec",
	"ResourceSlice.resource.k8s.io":                 "spec.driver spec.nodeName spec.pool.name",
	"PriorityClass.scheduling.k8s.io":               "value preemptionPolicy",
	"CSIDriver.storage.k8s.io":                      "spec.attachRequired spec.volumeLifecycleModes",
	"CSINode.storage.k8s.io":                        "spec",
	"CSIStorageCapacity.storage.k8s.io":             "nodeTopology storageClassName",
	"StorageClass.storage.k8s.io":                   "parameters provisioner reclaimPolicy volumeBindingMode",
	"VolumeAttachment.storage.k8s.io":               "spec",
	"VolumeAttributesClass.storage.k8s.io":          "driverName parameters",

	// The webhooks of these kinds' operators refuse most changes.
	"JobSet.jobset.x-k8s.io":  "spec",
	"RayJob.ray.io":           "spec",
	"PyTorchJob.kubeflow.org": "spec",
	"MPIJob.kubeflow.org":     "spec",
}

// Immutable says which fields of a stored object an update may not change. s may be nil.
func Immutable(kind schema.GroupKind, s *Schema, stored map[string]any) Immutability {
	fields := immutableFields[kind.String()]
	if kind.Group == "" && stored["immutable"] == true {
		fields += " immutable data binaryData stringData"
	}
	var result Immutability
	for field := range strings.FieldsSeq(fields) {
		if except, ok := strings.CutPrefix(field, "!"); ok {
			result.Except = append(result.Except, fieldpath.MustParse(except))
		} else {
			result.Frozen = append(result.Frozen, fieldpath.MustParse(field))
		}
	}
	if s != nil {
		result.Frozen = append(result.Frozen, s.immutable...)
	}
	return result
}

var oldSelf = regexp.MustCompile(`\boldSelf(?:\.\??(\w+)(\(?))?`)

// comparedWithOld finds the fields at or below path that a CRD's transition rules read.
func comparedWithOld(path fieldpath.Path, s *spec.Schema) []fieldpath.Path {
	var rules []struct {
		Rule string `json:"rule"`
	}
	// Rules that do not decode are ones that the API server would not have accepted.
	_ = s.Extensions.GetObject("x-kubernetes-validations", &rules)

	var paths []fieldpath.Path
	for _, rule := range rules {
		for _, use := range oldSelf.FindAllStringSubmatch(rule.Rule, -1) {
			if _, isField := s.Properties[use[1]]; isField && use[2] == "" {
				paths = append(paths, path.Child(use[1]))
			} else if len(path) > 0 {
				return []fieldpath.Path{path}
			} else {
				paths = append(paths, path.Child("spec"))
			}
		}
	}
	for name, property := range s.Properties {
		paths = append(paths, comparedWithOld(path.Child(name), &property)...)
	}
	// Old and new elements pair up by key, not by position, so the collection is frozen whole.
	for _, element := range elements(s) {
		if len(comparedWithOld(path.Each(), element)) > 0 {
			return []fieldpath.Path{path}
		}
	}
	return paths
}

func elements(s *spec.Schema) []*spec.Schema {
	if s.Items != nil && s.Items.Schema != nil {
		return []*spec.Schema{s.Items.Schema}
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		return []*spec.Schema{s.AdditionalProperties.Schema}
	}
	return nil
}
