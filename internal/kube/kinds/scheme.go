package kinds

import (
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/usher-k8s/usher/api/v1alpha1"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// Scheme has the Go types of the built-in kinds, Usher's, and ProvisioningRequest.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, provreqv1.AddToScheme, v1alpha1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
})

// CheckTypes says why an object would not decode: wholly for a kind in Scheme, and else its metadata.
func CheckTypes(kind schema.GroupVersionKind, object map[string]any) error {
	typed, err := Scheme().New(kind)
	if err != nil {
		typed = &metav1.PartialObjectMetadata{}
	}
	if err := quantity.FromUnstructured(object, typed); err == nil || errors.Is(err, quantity.ErrOutOfRange) {
		return err
	}
	// The slower way names the field.
	encoded, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, typed)
}
