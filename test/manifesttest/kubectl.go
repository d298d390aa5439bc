package manifesttest

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
)

// KubectlObjects takes the steps of kubectl's resource builder, and returns what it would send.
func KubectlObjects(data []byte) ([]any, error) {
	text := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	decoder := kubeyaml.NewYAMLOrJSONDecoder(text, 4096)
	var objects []any
	var flatten func(runtime.Object) error
	flatten = func(o runtime.Object) error {
		if list := o.(runtime.Unstructured); list.IsList() {
			return list.EachListItem(flatten)
		}
		if o.GetObjectKind().GroupVersionKind().Version == "" {
			return errors.New("apiVersion not set")
		}
		sent, err := asSent(o.(runtime.Unstructured).UnstructuredContent())
		objects = append(objects, sent)
		return err
	}
	for {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if raw.Raw = bytes.TrimSpace(raw.Raw); len(raw.Raw) == 0 || string(raw.Raw) == "null" {
			continue
		}
		o, _, err := unstructured.UnstructuredJSONScheme.Decode(raw.Raw, nil, nil)
		if err == nil {
			err = flatten(o)
		}
		if err != nil {
			return nil, err
		}
	}
}

func asSent(object any) (sent any, err error) {
	encoded, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(encoded, &sent)
	}
	return sent, err
}

// Decoded returns the objects in the form of KubectlObjects, and the problems.
func Decoded(t testing.TB, in *manifest.Input) (objects []any, problems []*yamldoc.Problem) {
	t.Helper()
	for _, entry := range in.Entries {
		if entry.Problem != nil {
			problems = append(problems, entry.Problem)
			continue
		}
		var object any
		if err := json.Unmarshal(entry.Object.JSON, &object); err != nil {
			t.Fatalf("invalid JSON %s: %v", entry.Object.JSON, err)
		}
		objects = append(objects, object)
	}
	return objects, problems
}
