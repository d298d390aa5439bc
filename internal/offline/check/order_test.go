package check

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// inheriting is a made-up kind that takes its size from the object of its name in another kind.
func inheriting(kind, from string) review.Kind {
	resource := func(kind string) schema.GroupResource {
		return schema.GroupResource{Group: "example.com", Resource: strings.ToLower(kind) + "s"}
	}
	return review.Kind{
		Resource: resource(kind), Reads: []schema.GroupResource{resource(from)},
		Mutate: func(ctx context.Context, r *review.Review, object map[string]any) (map[string]any, error) {
			source := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": from}}
			err := r.View.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Name}, source)
			return sizeField.With(object, sizeField.Get(source.Object)), err
		},
		Validate: func(_ context.Context, r *review.Review) error {
			r.Deny(sizeField, "is %v", sizeField.Get(r.Object))
			return nil
		},
	}
}

var sizeField = fieldpath.MustParse("spec.size")

func TestAKindIsJudgedAfterWhatItReads(t *testing.T) {
	var text strings.Builder
	for size, kind := range []string{"Widget", "Gadget", "Sprocket", "Cog"} {
		fmt.Fprintf(&text, "---\n{apiVersion: example.com/v1, kind: %s, metadata: {name: a}, spec: {size: %d}}\n", kind, size)
	}
	governed := []review.Kind{inheriting("Widget", "Gadget"), inheriting("Gadget", "Sprocket"), inheriting("Sprocket", "Cog")}
	found, err := Run(t.Context(), manifest.Parse("a.yaml", []byte(text.String())), Options{Settings: review.Settings{Kinds: governed}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, result := range found.Results {
		for _, violation := range result.Violations {
			got = append(got, result.Kind+" "+violation.Message)
		}
	}
	if diff := cmp.Diff([]string{"Widget is 3", "Gadget is 3", "Sprocket is 3"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
