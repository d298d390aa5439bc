package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// union is the shapes that a value has across the kinds that a policy matches.
type union []kinds.Shape

// form is the form that all the shapes agree on, or Any.
func (u union) form() kinds.Form {
	if len(u) == 0 || slices.ContainsFunc(u, func(s kinds.Shape) bool { return s.Form() != u[0].Form() }) {
		return kinds.Any
	}
	return u[0].Form()
}

func (u union) element() union {
	elements := make(union, len(u))
	for i, shape := range u {
		elements[i] = shape.Element()
	}
	return elements
}

// field is empty if no shape has the field.
func (u union) field(name string) union {
	var children union
	for _, shape := range u {
		if child, ok := shape.Field(name); ok {
			children = append(children, child)
		}
	}
	return children
}

func (u union) fields() []string {
	var names []string
	for _, shape := range u {
		names = append(names, shape.Fields()...)
	}
	return names
}

func (u union) id() string {
	ids := make([]string, len(u))
	for i, shape := range u {
		ids[i] = shape.ID()
	}
	slices.Sort(ids)
	return "<" + strings.Join(slices.Compact(ids), "|") + ">"
}

// follow returns the shapes at the end of path, or says where path leaves the schemas.
func (u union) follow(path fieldpath.Path) (union, error) {
	for i, step := range path {
		key, isKey := step.Key()
		switch form := u.form(); {
		case form == kinds.Any:
			return nil, nil
		case form == kinds.List && isKey:
			return nil, fmt.Errorf("%s is a list; write %s", path[:i], path[:i].Each().Child(key))
		case form != kinds.List && !isKey:
			return nil, fmt.Errorf("%s is not a list", path[:i])
		case form == kinds.Scalar:
			return nil, fmt.Errorf("%s has no fields; quote a key that has dots, as in labels['a.b']", path[:i])
		case form != kinds.Struct:
			u = u.element()
		case len(u.field(key)) == 0:
			return nil, fmt.Errorf("undefined field %q%s", path[:i+1], suggest.Hint(key, u.fields()))
		default:
			u = u.field(key)
		}
	}
	return u, nil
}

// checkStrings says why path leads to no strings.
func (u union) checkStrings(path fieldpath.Path) error {
	switch end, err := u.follow(path); {
	case end.form() == kinds.List:
		return fmt.Errorf("%s is a list; write %s", path, path.Each())
	case end.form() != kinds.Any && (end.form() != kinds.Scalar || end[0].ScalarType() != "" && end[0].ScalarType() != "string"):
		return fmt.Errorf("%s is not a string", path)
	default:
		return err
	}
}

// checkValue says why the API server would refuse or drop value at path.
func (s *spelling) checkValue(path fieldpath.Path, value any) error {
	u, err := s.object.follow(path)
	if err != nil || u.form() == kinds.Any {
		return err
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := s.checkValue(path.Child(key), value[key]); err != nil {
				return err
			}
		}
	case []any:
		for i, element := range value {
			if err := s.checkValue(path.At(i), element); err != nil {
				return err
			}
		}
	case nil:
	default:
		return u.checkScalar(path, value)
	}
	return nil
}

func (u union) checkScalar(path fieldpath.Path, value any) error {
	if u.form() != kinds.Scalar {
		return fmt.Errorf("%s takes an object or a list, not %#v", path, value)
	}
	given := "numeric"
	switch value.(type) {
	case string:
		given = "string"
	case bool:
		given = "boolean"
	}
	if slices.ContainsFunc(u, func(s kinds.Shape) bool { return s.ScalarType() == "" || s.ScalarType() == given }) {
		return nil
	}
	if u[0].ScalarType() == "string" {
		return fmt.Errorf(`%s takes a string; write "%v" in quotes`, path, value)
	}
	return fmt.Errorf("%s takes a %s value, not %#v", path, u[0].ScalarType(), value)
}
