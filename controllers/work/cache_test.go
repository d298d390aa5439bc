package work

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/kinds"
)

func TestALargeWorkIsCachedInPartAndReadWhole(t *testing.T) {
	large := strings.Repeat("x", 100<<10)
	w := &v1alpha1.Work{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b", Annotations: map[string]string{"last-applied": large}},
		Spec:       v1alpha1.WorkSpec{Cluster: "east", Manifests: []runtime.RawExtension{{Raw: []byte(`{"a":"` + large + `"}`)}}},
	}
	live := fake.NewClientBuilder().WithScheme(kinds.Scheme()).Build()
	if err := live.Create(t.Context(), w); err != nil {
		t.Fatal(err)
	}
	trimmed, _ := CacheOptions().DefaultTransform(w.DeepCopy())
	cached := trimmed.(*v1alpha1.Work)
	if encoded, _ := json.Marshal(cached); len(encoded) > 1000 || cached.Spec.Cluster != "east" {
		t.Errorf("the cache has %.1000s", encoded)
	}
	if got, err := (hub{live: live}).whole(t.Context(), cached); err != nil || !cmp.Equal(got.Spec, w.Spec) {
		t.Errorf("the Work that was read differs, or failed with %v", err)
	}
	if err := live.Delete(t.Context(), w); err != nil {
		t.Fatal(err)
	}
	if _, err := (hub{live: live}).whole(t.Context(), cached); !errors.Is(err, commit.ErrStale) {
		t.Errorf("once it is gone: got %v", err)
	}
}
