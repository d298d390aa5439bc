package apiserver

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// minorRelease is the Kubernetes 1.x that this package imitates: that of k8s.io/api.
const minorRelease = 37

// The Go types do not tell a kind's scope.
var clusterScoped = strings.Fields(`
	APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding
	ClusterTrustBundle ComponentStatus CustomResourceDefinition DeviceClass DeviceTaintRule FlowSchema
	IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding
	MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass
	PriorityLevelConfiguration ResourcePoolStatusRequest ResourceSlice RuntimeClass
	SelfSubjectAccessReview SelfSubjectReview SelfSubjectRulesReview ServiceCIDR StorageClass
	StorageVersion StorageVersionMigration SubjectAccessReview TokenReview ValidatingAdmissionPolicy
	ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment
	VolumeAttributesClass`)

// builtIn has the kinds that an API server serves, or can be set to serve.
var builtIn = sync.OnceValue(func() map[schema.GroupKind]*definition {
	definitions := map[schema.GroupKind]*definition{}
	add := func(gvk schema.GroupVersionKind, goType reflect.Type) {
		d := definitions[gvk.GroupKind()]
		if d == nil {
			d = &definition{
				kind: gvk.GroupKind(), plural: plural(gvk.Kind), namespaced: !slices.Contains(clusterScoped, gvk.Kind),
				goTypes: map[string]reflect.Type{},
			}
			definitions[d.kind] = d
		}
		d.goTypes[gvk.Version] = goType
		d.versions = append(d.versions, gvk.Version)
		sortVersions(d.versions)
	}
	all := clientgoscheme.Scheme.AllKnownTypes()
	for gvk, goType := range all {
		if isResource(gvk, all) && !isRemoved(gvk, all) {
			add(gvk, goType)
		}
	}
	add(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]())
	add(schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}, reflect.TypeFor[apiService]())
	return definitions
})

// isResource tells kinds from options, lists and the bodies of subresources.
func isResource(gvk schema.GroupVersionKind, all map[schema.GroupVersionKind]reflect.Type) bool {
	listed := all[gvk.GroupVersion().WithKind(gvk.Kind+"List")] != nil
	return (listed || strings.HasSuffix(gvk.Kind, "Review") || gvk.Kind == "Binding") &&
		slices.Contains(kinds.BuiltInGroups, gvk.Group) && hasMetadata(all[gvk])
}

func hasMetadata(goType reflect.Type) bool {
	return goType.NumField() > 1 && goType.Field(1).Type == reflect.TypeFor[metav1.ObjectMeta]()
}

func isRemoved(gvk schema.GroupVersionKind, all map[schema.GroupVersionKind]reflect.Type) bool {
	if !isPrerelease(gvk.Version) {
		return false
	}
	if lifecycle, ok := reflect.New(all[gvk]).Interface().(interface{ APILifecycleRemoved() (int, int) }); ok {
		_, minor := lifecycle.APILifecycleRemoved()
		return minor <= minorRelease
	}
	// Some alpha versions state no end. They went when the kind became stable.
	return all[gvk.GroupKind().WithVersion("v1")] != nil
}

func isPrerelease(name string) bool {
	return strings.Contains(name, "alpha") || strings.Contains(name, "beta")
}

func sortVersions(versions []string) {
	slices.SortFunc(versions, func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
}

// apiService stands in for the type in k8s.io/kube-aggregator, a module too large to need for it.
type apiService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Service               *apiServiceReference `json:"service,omitempty"`
		Group                 string               `json:"group,omitempty"`
		Version               string               `json:"version,omitempty"`
		InsecureSkipTLSVerify bool                 `json:"insecureSkipTLSVerify,omitempty"`
		CABundle              []byte               `json:"caBundle,omitempty"`
		GroupPriorityMinimum  int32                `json:"groupPriorityMinimum"`
		VersionPriority       int32                `json:"versionPriority"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
	} `json:"status"`
}

type apiServiceReference struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Port      *int32 `json:"port,omitempty"`
}
