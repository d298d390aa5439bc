package apiserver

import (
	"sync"

	crdinstall "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/install"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	aggregatorinstall "k8s.io/kube-aggregator/pkg/apis/apiregistration/install"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	// Each of these adds a group's types, defaults, conversions and declarative validation to legacyscheme.
	_ "k8s.io/kubernetes/pkg/apis/admissionregistration/install"
	_ "k8s.io/kubernetes/pkg/apis/apiserverinternal/install"
	_ "k8s.io/kubernetes/pkg/apis/apps/install"
	_ "k8s.io/kubernetes/pkg/apis/authentication/install"
	_ "k8s.io/kubernetes/pkg/apis/authorization/install"
	_ "k8s.io/kubernetes/pkg/apis/autoscaling/install"
	_ "k8s.io/kubernetes/pkg/apis/batch/install"
	_ "k8s.io/kubernetes/pkg/apis/certificates/install"
	_ "k8s.io/kubernetes/pkg/apis/coordination/install"
	_ "k8s.io/kubernetes/pkg/apis/core/install"
	_ "k8s.io/kubernetes/pkg/apis/discovery/install"
	_ "k8s.io/kubernetes/pkg/apis/events/install"
	_ "k8s.io/kubernetes/pkg/apis/flowcontrol/install"
	_ "k8s.io/kubernetes/pkg/apis/lifecycle/install"
	_ "k8s.io/kubernetes/pkg/apis/networking/install"
	_ "k8s.io/kubernetes/pkg/apis/node/install"
	_ "k8s.io/kubernetes/pkg/apis/policy/install"
	_ "k8s.io/kubernetes/pkg/apis/rbac/install"
	_ "k8s.io/kubernetes/pkg/apis/resource/install"
	_ "k8s.io/kubernetes/pkg/apis/scheduling/install"
	_ "k8s.io/kubernetes/pkg/apis/storage/install"
	_ "k8s.io/kubernetes/pkg/apis/storagemigration/install"

	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// extensionScheme has the two built-in kinds that come from modules of their own.
var extensionScheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	crdinstall.Install(scheme)
	aggregatorinstall.Install(scheme)
	return scheme
})

// typedObject is an object of a built-in kind, in a served version or in the internal one.
type typedObject interface {
	metav1.Object
	runtime.Object
}

func (k Kind) scheme() *runtime.Scheme {
	if legacyscheme.Scheme.Recognizes(k.GVK) {
		return legacyscheme.Scheme
	}
	return extensionScheme()
}

// toInternal converts to the version that strategies work on. The result shares memory with versioned.
func (k Kind) toInternal(versioned runtime.Object) (typedObject, error) {
	converted, err := k.scheme().UnsafeConvertToVersion(versioned, runtime.InternalGroupVersioner)
	internal, _ := converted.(typedObject)
	return internal, err
}

// read returns an object in the internal version, with its defaults.
func (k Kind) read(object map[string]any) (typedObject, error) {
	versioned := k.newObject()
	if err := quantity.FromUnstructured(object, versioned); err != nil {
		return nil, err
	}
	restoreSharedLabels(versioned, object)
	k.scheme().Default(versioned)
	return k.toInternal(versioned)
}

// write returns an object of the internal version as the API server sends it to a webhook.
func (k Kind) write(internal runtime.Object) (map[string]any, error) {
	versioned, err := k.scheme().UnsafeConvertToVersion(internal, k.GVK.GroupVersion())
	if err != nil {
		return nil, err
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(versioned)
	if err != nil {
		return nil, err
	}
	recordSharedLabels(versioned, object)
	return object, nil
}
