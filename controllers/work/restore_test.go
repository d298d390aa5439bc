package work

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

func restoredWork(record string) *v1alpha1.Work {
	return &v1alpha1.Work{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "w", UID: "new", Annotations: map[string]string{v1alpha1.AnnotationOrigin: record}}}
}

const fromOriginal = `{"namespace": "team", "name": "w", "uids": ["first", "old"], "installation": "original@1"}`

func TestWhatARestoredWorkOwns(t *testing.T) {
	for name, c := range map[string]struct {
		record, label, work string
		want                bool
	}{
		"its own label":                  {fromOriginal, "new", "", true},
		"that of its last life":          {fromOriginal, "old", "team/w", true},
		"or of one before":               {fromOriginal, "first", "team/w", true},
		"not another tenant's, by a UID": {fromOriginal, "old", "other/w", false},
		"nor another hub's, by its name": {fromOriginal, "unknown", "team/w", false},
		"nor what has no label":          {fromOriginal, "", "team/w", false},
		"nothing without a record":       {"", "old", "team/w", false},
	} {
		w, object := restoredWork(c.record), &unstructured.Unstructured{}
		object.SetLabels(map[string]string{v1alpha1.LabelWorkUID: c.label})
		object.SetAnnotations(map[string]string{v1alpha1.AnnotationWork: c.work})
		if o := ownershipOf(w, nil, "here@2"); o.owns(w, v1alpha1.InventoryEntry{}, object) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}

func TestWhenARestoredWorkMayWrite(t *testing.T) {
	for name, c := range map[string]struct {
		work, cluster string
		want          bool
	}{
		"a new Work":                     {"", "", true},
		"from this installation":         {`{"name": "w", "uids": ["old"], "installation": "here@2"}`, "", true},
		"from one with the same ID":      {`{"name": "w", "uids": ["old"], "installation": "here@1"}`, "", false},
		"from another":                   {fromOriginal, "", false},
		"that was taken over":            {fromOriginal, `{"name": "east", "installation": "here@2", "takenOver": ["original@1"]}`, true},
		"but by a third, which may live": {fromOriginal, `{"name": "east", "installation": "third@3", "takenOver": ["original@1"]}`, false},
	} {
		cluster := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "east", Annotations: map[string]string{v1alpha1.AnnotationOrigin: c.cluster}}}
		if o := ownershipOf(restoredWork(c.work), cluster, "here@2"); (o.awaiting == finding{}) != c.want || (o.owner.UID == "new") != c.want {
			t.Errorf("%s: got %+v, as %s", name, o.awaiting, o.owner.UID)
		}
	}
}

func TestARestoredWorkIsNotPlacedAgain(t *testing.T) {
	for record, want := range map[string]bool{
		`{"name": "w", "uids": ["old"], "installation": "here@2"}`:                    false,
		`{"name": "w", "uids": ["old"], "installation": "here@2", "cluster": "east"}`: true,
		`{"name": "w", "uids": ["new"], "installation": "renamed@2"}`:                 true,
	} {
		w := restoredWork(record)
		w.Spec.Placement = &v1alpha1.WorkPlacement{}
		if o := ownershipOf(w, nil, "here@2"); (o.awaiting == finding{}) != want {
			t.Errorf("%s: got %+v", record, o.awaiting)
		}
	}
}
