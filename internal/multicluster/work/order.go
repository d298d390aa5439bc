package work

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	namespaceKind  = schema.GroupKind{Kind: "Namespace"}
	definitionKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// stages lists kinds so that each comes after what it may need. The empty stage is for all others.
var stages = [][]string{
	{namespaceKind.String()},
	{definitionKind.String()},
	{
		"LimitRange", "ResourceQuota", "ServiceAccount", "NetworkPolicy.networking.k8s.io", "PriorityClass.scheduling.k8s.io",
		"RuntimeClass.node.k8s.io", "StorageClass.storage.k8s.io", "ClusterRole.rbac.authorization.k8s.io", "Role.rbac.authorization.k8s.io",
	},
	{"ClusterRoleBinding.rbac.authorization.k8s.io", "RoleBinding.rbac.authorization.k8s.io"},
	{"ConfigMap", "Secret", "PersistentVolume", "Service", "ResourceClaimTemplate.resource.k8s.io", TemplateKind.String()},
	{"PersistentVolumeClaim", "ResourceClaim.resource.k8s.io", "Proxy.usher.dev", RequestKind.String()},
	{"Pod", "DaemonSet.apps", "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "CronJob.batch", "Job.batch"},
	{},
	{
		"APIService.apiregistration.k8s.io",
		"MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
	},
}

// Stage orders kinds. Lower stages are applied first and deleted last.
func Stage(kind schema.GroupKind) int {
	name := kind.String()
	if i := slices.IndexFunc(stages, func(kinds []string) bool { return slices.Contains(kinds, name) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(stages, func(kinds []string) bool { return len(kinds) == 0 })
}

// Defines reports whether m is the CustomResourceDefinition of a kind.
func (m Manifest) Defines(kind schema.GroupKind) bool {
	if m.GroupKind() != definitionKind {
		return false
	}
	group, _, _ := unstructured.NestedString(m.Object, "spec", "group")
	name, _, _ := unstructured.NestedString(m.Object, "spec", "names", "kind")
	return kind == schema.GroupKind{Group: group, Kind: name}
}

// Needs reports whether m must not be applied without other. Most objects are refused, or wait,
// until what they need is there. But an autoscaler fails for good a request that lacks a template.
func (m Manifest) Needs(other Manifest) bool {
	return m.GroupKind() == RequestKind && other.GroupKind() == TemplateKind && other.Namespace == m.Namespace &&
		NamesTemplate(m.Unstructured, other.GetName())
}

// Holds reports whether deleting the object of a kind and name would take with it an object of
// resource in namespace.
func Holds(kind schema.GroupKind, name string, resource schema.GroupResource, namespace string) bool {
	return kind == namespaceKind && name == namespace || kind == definitionKind && name == resource.String()
}

// A request is judged and charged together with its templates.
var (
	RequestKind  = schema.GroupKind{Group: "autoscaling.x-k8s.io", Kind: "ProvisioningRequest"}
	TemplateKind = schema.GroupKind{Kind: "PodTemplate"}
)

// templateAnnotation, on a member's PodTemplate, is a digest of the template as it was written.
// The member adds defaults, so the object itself cannot tell an edit of the Work from drift.
const templateAnnotation = "usher.dev/template-digest"

func (m Manifest) templateDigest() string {
	encoded, _ := json.Marshal(m.Object["template"]) // It was decoded from JSON.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// ReplacesTemplate reports whether m is a PodTemplate, and object was applied from another template.
func (m Manifest) ReplacesTemplate(object *unstructured.Unstructured) bool {
	if m.GroupKind() != TemplateKind || object == nil {
		return false
	}
	digest, marked := object.GetAnnotations()[templateAnnotation]
	return marked && digest != m.templateDigest()
}

// NamesTemplate reports whether one of a request's pod sets refers to a template.
func NamesTemplate(request *unstructured.Unstructured, template string) bool {
	podSets, _, _ := unstructured.NestedSlice(request.Object, "spec", "podSets")
	return slices.ContainsFunc(podSets, func(podSet any) bool {
		fields, _ := podSet.(map[string]any)
		name, _, _ := unstructured.NestedString(fields, "podTemplateRef", "name")
		return name == template
	})
}
