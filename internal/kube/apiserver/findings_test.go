package apiserver

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// An upgrade of the OpenAPI validator that rewords one of its errors fails here.
func TestValidatorStillWordsItsErrorsSo(t *testing.T) {
	type props = apiextensions.JSONSchemaProps
	for want, tt := range map[string]struct {
		schema props
		value  any
	}{
		"a: must be less than or equal to 3":                                           {props{Type: "integer", Maximum: new(3.0)}, int64(4)},
		"a: must match '^x$'":                                                          {props{Type: "string", Pattern: "^x$"}, "y"},
		"a: must be a whole number, not a string":                                      {props{Type: "integer"}, "1"},
		"a: must be a string; put the value in quotes":                                 {props{Type: "string"}, true},
		"a: must have the format uuid":                                                 {props{Type: "string", Format: "uuid"}, "y"},
		"a: must not validate the schema (not)":                                        {props{Type: "string", Not: &props{}}, "y"},
		"a: must validate one and only one schema (oneOf). Found 2 valid alternatives": {props{Type: "string", OneOf: []props{{}, {}}}, "y"},
	} {
		t.Run(want, func(t *testing.T) {
			validator, _, err := validation.NewSchemaValidator(&props{Type: "object", Properties: map[string]props{"a": tt.schema}})
			if err != nil {
				t.Fatal(err)
			}
			object := map[string]any{"a": tt.value}
			var f Findings
			f.addErrors(validation.ValidateCustomResource(nil, object, validator), object)
			if diff := cmp.Diff([]string{want}, fieldpath.Describe(f.Errors)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
