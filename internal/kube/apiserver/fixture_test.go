package apiserver_test

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/usher-k8s/usher/internal/kube/apiserver"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse[T any](text string) (value T) {
	err := json.Unmarshal(must(yaml.YAMLToJSON([]byte(text))), &value)
	return must(value, err)
}

func read[T any](path string) T { return parse[T](string(must(os.ReadFile(path)))) }

func newServer() *apiserver.Server {
	return apiserver.New(apiserver.Options{CRDs: [][]byte{must(json.Marshal(read[object]("testdata/crds.yaml")))}})
}

func kindOf(s *apiserver.Server, o object) apiserver.Kind {
	return must(s.Kind((&unstructured.Unstructured{Object: o}).GroupVersionKind()))
}

func get(o object, path string) any { return fieldpath.MustParse(path).Get(o) }

// outcome is what Decode and Prepare say together.
type outcome struct {
	Errors, Undecided, Warnings []string
}

func (o *outcome) add(t testing.TB, f apiserver.Findings) {
	t.Helper()
	for _, err := range f.Errors {
		if _, parseErr := fieldpath.Parse(err.Field); parseErr != nil {
			t.Error(parseErr)
		}
		o.Errors = append(o.Errors, err.Field+": "+err.Detail)
	}
	o.Undecided = append(o.Undecided, f.Undecided...)
	o.Warnings = append(o.Warnings, f.Warnings...)
}

// admit runs Decode and Prepare, and checks that they leave their arguments alone.
func admit(t testing.TB, s *apiserver.Server, written, old object) (object, outcome) {
	t.Helper()
	var result outcome
	kind := kindOf(s, written)
	decoded, findings := s.Decode(kind, must(json.Marshal(written)), written["sops"] != nil)
	result.add(t, findings)
	if decoded == nil {
		return nil, result
	}
	given := []object{runtime.DeepCopyJSON(decoded), runtime.DeepCopyJSON(old)}
	prepared, findings := s.Prepare(kind, decoded, old)
	result.add(t, findings)
	if diff := cmp.Diff(given, []object{decoded, old}); diff != "" {
		t.Errorf("Prepare changed its arguments:\n%s", diff)
	}
	return prepared, result
}

func expect(t *testing.T, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }
