package apiserver

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

// conform compares value with a Go type and reports every difference, where a JSON decoder stops
// at the first. It returns the value without unknown fields, and changes it in place. isName says
// that strings here are names or labels, not free text.
func (d *decoder) conform(path fieldpath.Path, value any, goType reflect.Type, isName bool) any {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	isText := goType.Kind() == reflect.String
	// The API types give a string a type of its own when it is an enum.
	isFreeText := goType == reflect.TypeFor[string]() && !isName || takesAnything(goType)
	_, isString := value.(string)
	switch {
	case value == nil:
		return nil
	case d.encrypted && isEncrypted(value) && !isText:
		return d.encryptedValue(path, value, goType)
	case isString && !isFreeText && hasVariable(value):
		d.unresolved(path)
	case reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()):
		d.conformSpecial(path, value, goType)
	case goType == reflect.TypeFor[[]byte]():
		d.conformBytes(path, value)
	case goType.Kind() == reflect.Struct:
		d.conformStruct(path, value, goType)
	case goType.Kind() == reflect.Map, goType.Kind() == reflect.Slice:
		d.conformElements(path, value, goType, isName)
	default:
		d.conformScalar(path, value, goType)
	}
	return value
}

func takesAnything(goType reflect.Type) bool {
	return goType.Name() == "RawExtension" || goType.Name() == "JSON"
}

func (d *decoder) encryptedValue(path fieldpath.Path, value any, goType reflect.Type) any {
	if goType == reflect.TypeFor[[]byte]() {
		return base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
	}
	d.Undecided = append(d.Undecided, path.String()+": is encrypted, and is not a string; decrypt it into usher check -")
	return nil
}

func (d *decoder) conformStruct(path fieldpath.Path, value any, goType reflect.Type) {
	object, ok := value.(map[string]any)
	if !ok {
		d.mismatch(path, value, "an object")
		return
	}
	fields := fieldsOf(goType)
	for name, child := range object {
		if known, ok := fields[name]; ok {
			object[name] = d.conform(path.Child(name), child, known.goType, known.isName)
		} else {
			d.unknown(path, name, slices.Collect(maps.Keys(fields)))
			delete(object, name)
		}
	}
}

func (d *decoder) conformElements(path fieldpath.Path, value any, goType reflect.Type, isName bool) {
	if goType.Kind() == reflect.Slice {
		list, ok := value.([]any)
		if !ok {
			d.mismatch(path, value, "a list")
		}
		for i, element := range list {
			list[i] = d.conform(path.At(i), element, goType.Elem(), isName)
		}
		return
	}
	object, ok := value.(map[string]any)
	if !ok {
		d.mismatch(path, value, "a map")
	}
	for key, element := range object {
		if (isName || goType.Key() != reflect.TypeFor[string]()) && hasVariable(key) {
			d.unresolved(path.Child(key))
		}
		if goType.Elem() == reflect.TypeFor[resource.Quantity]() {
			d.checkPageSize(path, key)
		}
		if object[key] = d.conform(path.Child(key), element, goType.Elem(), isName); element != nil && object[key] == nil {
			delete(object, key)
		}
	}
}

func (d *decoder) conformScalar(path fieldpath.Path, value any, goType reflect.Type) {
	zero, got := reflect.Zero(goType), reflect.ValueOf(value)
	switch {
	case goType.Kind() == reflect.String && got.Kind() != reflect.String:
		d.mismatch(path, value, "a string")
	case goType.Kind() == reflect.Bool && got.Kind() != reflect.Bool:
		d.mismatch(path, value, "true or false")
	case zero.CanInt() && !got.CanInt():
		d.mismatch(path, value, "a whole number")
	case zero.CanInt() && zero.OverflowInt(got.Int()):
		d.mismatch(path, value, fmt.Sprintf("a whole number that fits in %d bits", goType.Bits()))
	case zero.CanFloat() && !got.CanInt() && !got.CanFloat():
		d.mismatch(path, value, "a number")
	}
}

func (d *decoder) conformBytes(path fieldpath.Path, value any) {
	text, ok := value.(string)
	if _, err := base64.StdEncoding.DecodeString(text); ok && err == nil {
		return
	}
	d.unreadable = true
	if d.isSecret() {
		d.refuse(field.ErrorTypeTypeInvalid, path, "must be a base64 string; encode the value, or move it to stringData")
	} else {
		d.refuse(field.ErrorTypeTypeInvalid, path, "must be a base64 string; encode the value")
	}
}

// conformSpecial handles the types that read their own JSON.
func (d *decoder) conformSpecial(path fieldpath.Path, value any, goType reflect.Type) {
	// A CRD's items and additionalProperties are a schema or something simpler.
	if inner, ok := goType.FieldByName("Schema"); ok && reflect.TypeOf(value).Kind() == reflect.Map {
		d.conform(path, value, inner.Type, false)
		return
	}
	if goType == reflect.TypeFor[resource.Quantity]() && quantity.ValueOutOfRange(value) {
		d.mismatch(path, value, quantity.Limits)
		return
	}
	data, err := json.Marshal(value)
	if err == nil && json.Unmarshal(data, reflect.New(goType).Interface()) == nil {
		return
	}
	switch goType {
	case reflect.TypeFor[resource.Quantity]():
		d.mismatch(path, value, "a quantity, such as 2, 500m or 4Gi")
	case reflect.TypeFor[intstr.IntOrString]():
		d.mismatch(path, value, "a whole number or a string")
	case reflect.TypeFor[metav1.Time]():
		d.mismatch(path, value, "a time, such as 2026-01-31T12:00:00Z")
	case reflect.TypeFor[metav1.MicroTime]():
		d.mismatch(path, value, "a time with microseconds, such as 2026-01-31T12:00:00.000000Z")
	case reflect.TypeFor[metav1.Duration]():
		d.mismatch(path, value, "a duration, such as 90s")
	default:
		d.mismatch(path, value, "an object")
	}
}

func (d *decoder) mismatch(path fieldpath.Path, value any, want string) {
	d.unreadable = true
	detail := "must be " + want
	if !d.isSecret() {
		detail += ", not " + show(value)
	}
	switch value := value.(type) {
	case bool, int64, float64:
		if want == "a string" {
			detail += "; put the value in quotes"
		}
	case string:
		var literal any
		_ = json.Unmarshal([]byte(value), &literal)
		_, isBool := literal.(bool)
		if _, isNumber := literal.(float64); isBool && want == "true or false" || isNumber && want == "a whole number" {
			detail += "; remove the quotes"
		}
	}
	d.refuse(field.ErrorTypeTypeInvalid, path, detail)
}

func (d *decoder) unknown(parent fieldpath.Path, name string, known []string) {
	if d.lenient {
		d.Warnings = append(d.Warnings, parent.Child(name).String()+": a mutation set this unknown field, which the API server drops")
		return
	}
	if !d.mayBeNewerField(parent, name, known) {
		d.refuse(field.ErrorTypeForbidden, parent.Child(name), unknownField(name, known))
	}
}

type structField struct {
	goType reflect.Type
	isName bool
}

// nameFields are the plain strings, and maps of them, that must be names or labels.
var nameFields = strings.Fields(`
	ObjectMeta.name ObjectMeta.generateName ObjectMeta.namespace ObjectMeta.labels
	LabelSelector.matchLabels LabelSelectorRequirement.key LabelSelectorRequirement.values
	PodSpec.nodeSelector PodSpec.serviceAccountName ServiceSpec.selector ReplicationControllerSpec.selector
	Container.name ContainerPort.name ServicePort.name Volume.name VolumeMount.name`)

// structFields maps a reflect.Type to the result of fieldsOf.
var structFields sync.Map

// fieldsOf returns a struct's fields by their names in JSON.
func fieldsOf(goType reflect.Type) map[string]structField {
	known, _ := structFields.Load(goType)
	fields, ok := known.(map[string]structField)
	if ok {
		return fields
	}
	fields = map[string]structField{}
	for f := range goType.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			maps.Copy(fields, fieldsOf(f.Type))
		case name != "-" && f.IsExported():
			if name == "" {
				name = f.Name
			}
			fields[name] = structField{f.Type, slices.Contains(nameFields, goType.Name()+"."+name)}
		}
	}
	structFields.Store(goType, fields)
	return fields
}
