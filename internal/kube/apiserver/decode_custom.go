package apiserver

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/strfmt"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// decodeCustom leaves wrong types to Prepare: the API server looks at them only after mutation.
func (d *decoder) decodeCustom(data []byte) map[string]any {
	object := d.parse(data)
	object["apiVersion"], object["kind"] = d.kind.GVK.ToAPIVersionAndKind()
	d.conformMetadata(nil, object)
	if d.kind.custom != nil {
		d.reportUnknownFields(nil, object, d.kind.custom.structural, true, false)
	}
	if d.stopped() {
		return nil
	}
	metadata, err := metadataOf(object)
	if err == nil {
		if !d.kind.Namespaced {
			metadata.Namespace = ""
		}
		err = objectmeta.SetObjectMeta(object, metadata)
	}
	if err != nil {
		d.fail(err)
		return nil
	}
	if d.kind.custom == nil {
		return object
	}
	s := d.kind.custom.structural
	pruning.Prune(object, s, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, s)
	if err := objectmeta.Coerce(nil, object, s, false, false); err != nil {
		d.addErrors(field.ErrorList{err}, object)
		return nil
	}
	defaulting.Default(object, s)
	return object
}

func (d *decoder) conformMetadata(path fieldpath.Path, object map[string]any) {
	d.conform(path.Child("metadata"), object["metadata"], reflect.TypeFor[metav1.ObjectMeta](), false)
}

// reportUnknown reports the fields that pruning will drop, with the names that may have been meant, and the
// variables in typed fields. open says that unknown fields are kept here.
func (d *decoder) reportUnknown(path fieldpath.Path, value any, s *structuralschema.Structural, open bool) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case string:
		if hasVariable(value) && !acceptsAsText(s, value) {
			d.unresolved(path)
		}
	case []any:
		for i, element := range value {
			d.reportUnknown(path.At(i), element, s.Items, open || s.XPreserveUnknownFields)
		}
	case map[string]any:
		if s.XEmbeddedResource {
			d.conformMetadata(path, value)
		}
		// Where an object does not belong, the wrong type is the one thing to report.
		if s.Type == "object" {
			d.reportUnknownFields(path, value, s, s.XEmbeddedResource, open)
		}
	}
}

func (d *decoder) reportUnknownFields(path fieldpath.Path, object map[string]any, s *structuralschema.Structural, isResource, open bool) {
	for name, value := range object {
		property, ok := s.Properties[name]
		switch {
		case isResource && (name == "apiVersion" || name == "kind" || name == "metadata"):
		case ok:
			d.reportUnknown(path.Child(name), value, &property, false)
		case s.AdditionalProperties != nil:
			d.reportUnknown(path.Child(name), value, s.AdditionalProperties.Structural, false)
		case !open && !s.XPreserveUnknownFields:
			d.unknown(path, name, slices.Collect(maps.Keys(s.Properties)))
		}
	}
}

func acceptsAsText(s *structuralschema.Structural, text string) bool {
	if s.XIntOrString || s.Type != "string" && s.Type != "" {
		return false
	}
	rules := s.ValueValidation
	if rules == nil {
		return true
	}
	if len(rules.Enum) > 0 {
		return slices.ContainsFunc(rules.Enum, func(allowed structuralschema.JSON) bool { return allowed.Object == text })
	}
	if strfmt.Default.ContainsName(rules.Format) && !strfmt.Default.Validates(rules.Format, text) {
		return false
	}
	matches, err := regexp.MatchString(rules.Pattern, text)
	return matches || err != nil
}

func metadataOf(object map[string]any) (*metav1.ObjectMeta, error) {
	metadata, _, err := objectmeta.GetObjectMeta(object, false)
	if metadata == nil {
		metadata = &metav1.ObjectMeta{}
	}
	return metadata, err
}
