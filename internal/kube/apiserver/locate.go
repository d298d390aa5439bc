package apiserver

import (
	"cmp"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// locate finds the field that an error is about. One about the whole object goes to its spec.
func locate(err *field.Error, object map[string]any) fieldpath.Path {
	quoted, _ := parseDetail(err)
	if path := resolve(cmp.Or(strings.TrimPrefix(err.Field, "<nil>"), quoted), object); len(path) > 0 {
		return path
	}
	if _, ok := object["spec"]; ok {
		return fieldpath.Path{}.Child("spec")
	}
	return fieldpath.Path{}.Child("kind")
}

// crdVersionField matches the fields that a CRD's internal form has once if all its versions agree on them.
var crdVersionField = regexp.MustCompile(`^spec\.(validation|subresources|additionalPrinterColumns|selectableFields)\b`)

// locateBuiltIn finds the field that a strategy's error is about. Strategies name fields of the internal
// version.
func locateBuiltIn(err *field.Error, object map[string]any) fieldpath.Path {
	text := err.Field
	if object["kind"] == "CustomResourceDefinition" {
		text = crdVersionField.ReplaceAllStringFunc(text, strings.NewReplacer("spec.validation", "spec.versions[0].schema", "spec.", "spec.versions[0].").Replace)
	}
	for _, name := range []string{"labels", "annotations"} {
		text = strings.Replace(text, "template."+name, "template.metadata."+name, 1)
	}
	return locate(&field.Error{Field: text}, object)
}

// narrow returns the one place under path that has badValue as its key or its value, or else path.
// Strategies often name only the map or the list.
func narrow(path fieldpath.Path, badValue any, object map[string]any) fieldpath.Path {
	bad := reflect.ValueOf(badValue)
	if bad.Kind() != reflect.String || bad.String() == "" {
		return path
	}
	existing := path
	for len(existing) > 0 && existing.Get(object) == nil {
		existing = existing[:len(existing)-1]
	}
	var found []fieldpath.Path
	visit(existing, existing.Get(object), func(at fieldpath.Path, value any) {
		if len(at) == len(existing) {
			return
		}
		if key, _ := at[len(at)-1].Key(); key == bad.String() || value == bad.String() {
			found = append(found, at)
		}
	})
	if len(found) == 1 {
		return found[0]
	}
	return path
}

// Synonym returns another field from which the server fills the one at path, or nil.
func (k Kind) Synonym(path fieldpath.Path) fieldpath.Path {
	switch text := path.String(); {
	case k.GVK.Group != "":
	case k.GVK.Kind == "Service" && text == "spec.clusterIPs[0]":
		return path[:1].Child("clusterIP")
	case k.GVK.Kind == "Secret" && len(path) > 0 && path[:1].String() == "data":
		return append(fieldpath.Path{}.Child("stringData"), path[1:]...)
	}
	return nil
}

// visit calls do with value and with all that is in it, in no fixed order.
func visit(path fieldpath.Path, value any, do func(fieldpath.Path, any)) {
	do(path, value)
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			visit(path.Child(key), child, do)
		}
	case []any:
		for i, child := range value {
			visit(path.At(i), child, do)
		}
	}
}

// resolve reads a path as Kubernetes prints them. It does not quote keys, so only the object can
// tell whether a.b.c has two steps or three.
func resolve(text string, value any) fieldpath.Path {
	var path fieldpath.Path
	for text != "" {
		list, isList := value.([]any)
		digits, rest, _ := strings.Cut(strings.TrimPrefix(text, "["), "]")
		if index, err := strconv.Atoi(digits); isList && err == nil && index >= 0 && index < len(list) {
			path, value, text = path.At(index), list[index], rest
			continue
		}
		fields, _ := value.(map[string]any)
		var key string
		key, text = nextKey(text, fields)
		path, value = path.Child(key), fields[key]
	}
	return path
}

// nextKey takes from text the longest key that fields has, or else the shortest there can be.
func nextKey(text string, fields map[string]any) (key, rest string) {
	text, bracketed := strings.CutPrefix(strings.TrimPrefix(text, "."), "[")
	key = text
	for end := len(text); end >= 0; end-- {
		switch {
		case bracketed && strings.HasPrefix(text[end:], "]"):
			key, rest = text[:end], text[end+1:]
		case !bracketed && end > 0 && (end == len(text) || text[end] == '.' || text[end] == '['):
			key, rest = text[:end], text[end:]
		default:
			continue
		}
		if _, ok := fields[key]; ok {
			break
		}
	}
	return key, rest
}
