package apiserver

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/usher-k8s/usher/internal/kube/kinds"
)

// minorRelease is the Kubernetes 1.x whose code this package runs.
const minorRelease = 37

// builtIn has the kinds that an API server serves, or can be set to serve.
var builtIn = sync.OnceValue(func() map[schema.GroupKind]*definition {
	definitions := map[schema.GroupKind]*definition{}
	add := func(gvk schema.GroupVersionKind, goType reflect.Type) {
		d := definitions[gvk.GroupKind()]
		if d == nil {
			d = &definition{kind: gvk.GroupKind(), plural: Plural(gvk.Kind), goTypes: map[string]reflect.Type{}}
			if strategy := strategies()[d.kind.String()]; strategy != nil {
				d.namespaced = strategy.NamespaceScoped()
			} else {
				d.namespaced = unstoredKinds[d.kind.String()].namespaced
			}
			definitions[d.kind] = d
		}
		d.goTypes[gvk.Version] = goType
		d.versions = append(d.versions, gvk.Version)
		sortVersions(d.versions)
	}
	all := legacyscheme.Scheme.AllKnownTypes()
	for gvk, goType := range all {
		if gvk.Version != runtime.APIVersionInternal && isResource(gvk, all) && !isRemoved(gvk, all) {
			add(gvk, goType)
		}
	}
	add(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]())
	add(apiregistrationv1.SchemeGroupVersion.WithKind("APIService"), reflect.TypeFor[apiregistrationv1.APIService]())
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
