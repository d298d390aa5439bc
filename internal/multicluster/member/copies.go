package member

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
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

const (
	maxLastCopies = 512
	lastCopyTime  = 10 * time.Minute
)

// keepLastCopy remembers how an object was when it was deleted, which for a Job can be the moment that it finishes.
// A deletion that the watch missed comes with an older copy, and tells nothing.
func (c *Connection) keepLastCopy(deleted any) {
	object, ok := deleted.(*unstructured.Unstructured)
	if !ok || isStub(object) || object.Object["spec"] == nil {
		return
	}
	last := &unstructured.Unstructured{Object: maps.Clone(object.Object)}
	spec, _ := object.Object["spec"].(map[string]any)
	spec = maps.Clone(spec)
	maps.DeleteFunc(spec, func(_ string, value any) bool {
		_, isMap := value.(map[string]any)
		_, isList := value.([]any)
		return isMap || isList
	})
	last.Object["spec"], last.Object["metadata"] = spec, map[string]any{"name": object.GetName()}
	c.lastCopies.Add(object.GetUID(), last, lastCopyTime)
}

// LastCopy has the status of an object that a watch has lately seen deleted, and the scalars of its spec. It may be nil.
func (c *Connection) LastCopy(uid types.UID) *unstructured.Unstructured {
	last, _ := c.lastCopies.Get(uid)
	object, _ := last.(*unstructured.Unstructured)
	return object
}
