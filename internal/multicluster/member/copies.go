package member

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/footprint"
)

// maxCopyBytes keeps a few large objects from using up the allowance.
const maxCopyBytes = 256 << 10

// copyAllowance is for the watches of all members together.
var copyAllowance = &footprint.Allowance{Bytes: 128 << 20}

// keepWithin returns the transform of a watch. An object for which there is no room becomes a stub,
// which still tells its Work of each change. The Work's pass then reads it from the member.
func keepWithin(account *footprint.Account) cache.TransformFunc {
	return func(item any) (any, error) {
		object, ok := item.(*unstructured.Unstructured)
		if !ok || isStub(object) {
			return item, nil
		}
		if size := footprint.Of(trim(object).Object); size.InMemory() <= maxCopyBytes && account.Hold(object.GetUID(), size) {
			return object, nil
		}
		account.Release(object.GetUID())
		stub := &unstructured.Unstructured{}
		stub.SetNamespace(object.GetNamespace())
		stub.SetName(object.GetName())
		stub.SetResourceVersion(object.GetResourceVersion())
		stub.SetLabels(map[string]string{v1alpha1.LabelWorkUID: string(Owner(object))})
		return stub, nil
	}
}

// isStub relies on every stored object's having a kind.
func isStub(object *unstructured.Unstructured) bool { return object.GetKind() == "" }
