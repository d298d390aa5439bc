package work

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

// inventory is a Work's status.inventory, by keyOf each object.
type inventory map[v1alpha1.MemberObject]v1alpha1.InventoryEntry

// keyOf leaves out the version, since an object is the same in all of them.
func keyOf(o v1alpha1.MemberObject) v1alpha1.MemberObject {
	o.Version = ""
	return o
}

func kindOf(o v1alpha1.MemberObject) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: o.Group, Version: o.Version, Kind: o.Kind}
}

func stageOf(o v1alpha1.MemberObject) int { return rules.Stage(kindOf(o).GroupKind()) }

func inventoryOf(w *v1alpha1.Work) inventory {
	inv := inventory{}
	for _, entry := range rules.InventoryOf(w) {
		inv.put(entry)
	}
	return inv
}

func (inv inventory) put(entry v1alpha1.InventoryEntry) { inv[keyOf(entry.MemberObject)] = entry }

// deactivate is for an object that the member does not have, and that so spends no hours.
func (inv inventory) deactivate(object v1alpha1.MemberObject) {
	if entry, known := inv[keyOf(object)]; known {
		entry.ActiveSince = nil
		inv.put(entry)
	}
}

// entries are in the order in which they are applied.
func (inv inventory) entries() []v1alpha1.InventoryEntry {
	return slices.SortedFunc(maps.Values(inv), func(a, b v1alpha1.InventoryEntry) int {
		return cmp.Or(cmp.Compare(stageOf(a.MemberObject), stageOf(b.MemberObject)),
			cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// appliedEntry is the entry of an item once its object is as its manifest says.
func appliedEntry(entry v1alpha1.InventoryEntry, it *item) v1alpha1.InventoryEntry {
	entry.MemberObject, entry.UnansweredSince = it.id, nil
	entry.UID, entry.ResourceVersion, entry.Hash = it.object.GetUID(), it.object.GetResourceVersion(), hash(it.desired, it.object)
	return entry
}

// isUpToDate reports whether a watch's copy is of the object that was applied, and no older.
func isUpToDate(entry v1alpha1.InventoryEntry, object *unstructured.Unstructured) bool {
	if object == nil || object.GetUID() != entry.UID {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), entry.ResourceVersion)
	// An aggregated API's versions need not have an order.
	return err != nil || order >= 0
}

// hash changes when the manifest does, and when somebody else changes a field that it set. It
// does not change for defaults, status, or fields that others add.
func hash(desired, object *unstructured.Unstructured) string {
	// All of this was decoded from JSON, so it encodes.
	encoded, _ := json.Marshal([]any{desired.Object, object.GetUID(), member.AppliedFields(object)})
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}
