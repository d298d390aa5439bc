package check

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// item is an object from a file.
type item struct {
	source *manifest.Object
	gvk    schema.GroupVersionKind
	kind   apiserver.Kind
	// err says why no server would serve the kind.
	err error
	key client.ObjectKey
	// content is what a reference to the object gets, or nil if it cannot be decoded.
	content func() map[string]any
	// result is nil for context.
	result   *report.Result
	position int
	// entry is what the object asks of the budgets, if they judge it.
	entry *budget.Entry
}

func (it *item) String() string { return it.gvk.Kind + " " + it.key.Name }

// index finds items by kind and name.
type index map[schema.GroupKind]map[client.ObjectKey]*item

func (x index) has(kind schema.GroupKind, namespace, name string) bool {
	return x[kind][client.ObjectKey{Namespace: namespace, Name: name}] != nil
}

// add makes an item the one that its name refers to.
func (x index) add(it *item) {
	if kind := it.gvk.GroupKind(); it.err == nil && it.key.Name != "" {
		if x[kind] == nil {
			x[kind] = map[client.ObjectKey]*item{}
		}
		x[kind][it.key] = it
	}
}
