package quantity

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// FromUnstructured is Kubernetes' converter behind Check. Use it for whatever a user wrote.
func FromUnstructured(content map[string]any, into any) error {
	if err := Check(content, into); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(content, into) //nolint:forbidigo // It was checked.
}

// Unmarshal is FromUnstructured for a JSON object.
func Unmarshal(data []byte, into any) error {
	var content map[string]any
	if err := json.Unmarshal(data, &content); err != nil {
		return err
	}
	return FromUnstructured(content, into)
}

// Check names the first quantity out of range that decoding content into a value would parse. The same
// text in a field of another type is no error.
func Check(content map[string]any, into any) error {
	reversed, found := find(content, reflect.TypeOf(into))
	if !found {
		return nil
	}
	slices.Reverse(reversed)
	return fmt.Errorf("%.300s: %w", reversed.String(), ErrOutOfRange)
}

var quantityType = reflect.TypeFor[resource.Quantity]()

// find returns the path from its end, so that a walk which finds nothing allocates nothing.
func find(value any, goType reflect.Type) (reversed fieldpath.Path, found bool) {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if goType == quantityType {
		return nil, ValueOutOfRange(value)
	}
	switch value := value.(type) {
	case []any:
		for i := 0; goType.Kind() == reflect.Slice && i < len(value); i++ {
			if below, found := find(value[i], goType.Elem()); found {
				return below.At(i), true
			}
		}
	case map[string]any:
		return findInMap(value, goType)
	}
	return nil, false
}

func findInMap(object map[string]any, goType reflect.Type) (reversed fieldpath.Path, found bool) {
	var fields map[string]reflect.Type
	var element reflect.Type
	if goType.Kind() == reflect.Struct {
		fields = fieldsOf(goType)
	} else if goType.Kind() == reflect.Map {
		element = goType.Elem()
	}
	first := ""
	for key, child := range object {
		childType := cmp.Or(element, fields[key])
		if childType == nil || found && key > first {
			continue
		}
		if below, ok := find(child, childType); ok || element == quantityType && PageSizeOutOfRange(key) {
			reversed, first, found = below.Child(key), key, true
		}
	}
	return reversed, found
}

// structFields maps a reflect.Type to the result of fieldsOf.
var structFields sync.Map

// fieldsOf returns a struct's fields by the names that the converter gives them.
func fieldsOf(goType reflect.Type) map[string]reflect.Type {
	if known, ok := structFields.Load(goType); ok {
		return known.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for f := range goType.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if name == "" && f.Anonymous && inner.Kind() == reflect.Struct {
			maps.Copy(fields, fieldsOf(inner))
		}
		fields[cmp.Or(name, f.Name)] = f.Type
	}
	structFields.Store(goType, fields)
	return fields
}
