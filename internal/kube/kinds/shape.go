package kinds

import (
	"fmt"

	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
)

// Shape is the type of one value in an object.
type Shape struct {
	models *smd.Schema
	ref    smd.TypeRef
}

// Form is the sort of value that a Shape describes.
type Form int

// The forms of a value. Any is a value about which the schema says nothing certain.
const (
	Any Form = iota
	Scalar
	List
	Map
	Struct
)

// Form says what sort of value this is. A struct that keeps unknown fields is Any.
func (s Shape) Form() Form {
	atom := s.atom()
	switch {
	case atom.Scalar != nil && atom.List == nil && atom.Map == nil:
		return Scalar
	case atom.Scalar != nil:
		return Any
	case atom.List != nil:
		return List
	case atom.Map == nil:
		return Any
	case atom.Map.ElementType == smd.TypeRef{}:
		return Struct
	case len(atom.Map.Fields) > 0:
		return Any
	}
	return Map
}

// Element is the shape of the elements of a List or the values of a Map.
func (s Shape) Element() Shape {
	if atom := s.atom(); atom.List != nil {
		return Shape{s.models, atom.List.ElementType}
	} else if atom.Map != nil {
		return Shape{s.models, atom.Map.ElementType}
	}
	return Shape{models: s.models}
}

// Field is the shape of a field of a Struct, if it has that field.
func (s Shape) Field(name string) (Shape, bool) {
	if atom := s.atom(); atom.Map != nil {
		field, ok := atom.Map.FindField(name)
		return Shape{s.models, field.Type}, ok
	}
	return Shape{}, false
}

// Child is the shape of a field of a Struct, or of any element of a List or a Map.
func (s Shape) Child(name string) Shape {
	if field, ok := s.Field(name); ok {
		return field
	}
	return s.Element()
}

// Keys names the fields that tell the elements of a List apart. A set is keyed, and has no such fields.
func (s Shape) Keys() (keys []string, keyed bool) {
	if list := s.atom().List; list != nil && list.ElementRelationship == smd.Associative {
		return list.Keys, true
	}
	return nil, false
}

// WithDefaults returns a JSON value with the schema's defaults, and without the nulls and the unknown
// fields that the API server prunes.
func (s Shape) WithDefaults(value any) any {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = s.Element().WithDefaults(element)
		}
		return list
	case map[string]any:
		object := map[string]any{}
		for name, field := range value {
			if _, known := s.Field(name); field != nil && (known || s.Form() != Struct) {
				object[name] = s.Child(name).WithDefaults(field)
			}
		}
		if atom := s.atom(); atom.Map != nil {
			for _, field := range atom.Map.Fields {
				if object[field.Name] == nil && field.Default != nil {
					object[field.Name] = s.Child(field.Name).WithDefaults(field.Default)
				}
			}
		}
		return object
	case float64:
		// A schema's numbers are decoded as floats, and an object's as integers where they can be.
		if whole := int64(value); float64(whole) == value {
			return whole
		}
	}
	return value
}

// Fields names the fields of a Struct.
func (s Shape) Fields() []string {
	var names []string
	if atom := s.atom(); atom.Map != nil {
		for _, field := range atom.Map.Fields {
			names = append(names, field.Name)
		}
	}
	return names
}

// ScalarType is "string", "numeric" or "boolean" for a Scalar of that one type, and otherwise "".
func (s Shape) ScalarType() string {
	if scalar := s.atom().Scalar; scalar != nil && *scalar != smd.Untyped {
		return string(*scalar)
	}
	return ""
}

// Atomic reports whether server-side apply replaces the value whole, where it would merge others.
func (s Shape) Atomic() bool {
	atom := s.atom()
	return atom.Scalar == nil && (atom.List != nil && atom.List.ElementRelationship == smd.Atomic ||
		atom.Map != nil && atom.Map.ElementRelationship == smd.Atomic)
}

func (s Shape) atom() smd.Atom {
	if s.models == nil {
		return smd.Atom{}
	}
	atom, _ := s.models.Resolve(s.ref)
	return atom
}

// ID is equal for two Structs of the same type.
func (s Shape) ID() string {
	if s.ref.NamedType != nil {
		return *s.ref.NamedType
	}
	return fmt.Sprintf("%p", s.atom().Map)
}
