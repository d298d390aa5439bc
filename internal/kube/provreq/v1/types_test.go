package v1

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// example sets every field of a schema. Each is of the schema's type, and none is a zero value.
func example(s *apiextensionsv1.JSONSchemaProps) any {
	switch {
	case s.Type == "array":
		return []any{example(s.Items.Schema)}
	case s.Type == "integer":
		return 1.0
	case s.Type == "string":
		return "2030-01-01T00:00:00Z"
	case s.AdditionalProperties != nil:
		return map[string]any{"key": example(s.AdditionalProperties.Schema)}
	}
	fields := map[string]any{}
	for name, field := range s.Properties {
		fields[name] = example(&field)
	}
	return fields
}

// A field that the types lacked would be lost when Usher updates a request.
func TestTheTypesKeepEveryFieldOfTheSchema(t *testing.T) {
	text, err := os.ReadFile("../../../../config/crd/upstream/autoscaling.x-k8s.io_provisioningrequests.yaml")
	var crd apiextensionsv1.CustomResourceDefinition
	if err != nil || yaml.Unmarshal(text, &crd) != nil {
		t.Fatalf("the CRD cannot be read: %v", err)
	}
	version := crd.Spec.Versions[0]
	if got := crd.Spec.Group + "/" + version.Name; got != SchemeGroupVersion.String() {
		t.Fatalf("the CRD's first version is %s, want %s", got, SchemeGroupVersion)
	}

	want := example(version.Schema.OpenAPIV3Schema)
	var request ProvisioningRequest
	var got any
	convert(t, want, &request)
	convert(t, request.DeepCopyObject(), &got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-schema +types):\n%s", diff)
	}
}

func convert(t *testing.T, from, to any) {
	t.Helper()
	encoded, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(encoded, to)
	}
	if err != nil {
		t.Fatal(err)
	}
}
