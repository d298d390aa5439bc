package member

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/footprint"
)

func TestAWatchKeepsOnlyWhatItHasRoomFor(t *testing.T) {
	keep := keepWithin((&footprint.Allowance{Bytes: 2 * maxCopyBytes}).Open())
	for i, step := range []struct {
		name     string
		size     int
		wantStub bool
	}{
		{"a", maxCopyBytes, true}, {"a", 200 << 10, false}, {"b", 200 << 10, false}, {"c", 200 << 10, true},
		{"a", maxCopyBytes, true}, {"c", 200 << 10, false},
	} {
		object := &unstructured.Unstructured{Object: map[string]any{"kind": "Thing", "data": strings.Repeat("x", step.size)}}
		object.SetName(step.name)
		object.SetUID(types.UID(step.name))
		object.SetLabels(map[string]string{v1alpha1.LabelWorkUID: "w"})
		item, _ := keep(object)
		if kept := item.(*unstructured.Unstructured); isStub(kept) != step.wantStub || Owner(kept) != "w" || kept.GetName() != step.name {
			t.Errorf("step %d: got %.100v, want a stub: %t", i, kept, step.wantStub)
		}
	}
}
