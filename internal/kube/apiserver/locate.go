package apiserver

import (
	"cmp"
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
