package expr

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Field is a value that is reached from a certain one through fields and elements that may be absent.
type Field struct {
	root Expr
	// steps are as CEL writes them: a name, or an index in brackets.
	steps []string
}

// At starts a Field at a value that is certain to exist.
func At(root Expr) Field { return Field{root: root} }

// Child is a field of this one.
func (f Field) Child(names ...string) Field {
	for _, name := range names {
		if !IsIdentifier(name) {
			name = "[" + String(name).text + "]"
		}
		f.steps = append(slices.Clip(f.steps), name)
	}
	return f
}

// Element is an element of this list.
func (f Field) Element(index int) Field {
	return Field{f.root, append(slices.Clip(f.steps), "["+strconv.Itoa(index)+"]")}
}

// Certain is the same field, for where it is known to exist.
func (f Field) Certain() Field { return At(f.Value()) }

// IsCertain reports whether the field always exists.
func (f Field) IsCertain() bool { return len(f.steps) == 0 }

var identifier = regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9]*$`)

// IsIdentifier reports whether a name can follow a dot.
func IsIdentifier(name string) bool {
	return identifier.MatchString(name) && !slices.Contains([]string{"in", "true", "false", "null"}, name)
}

// chain writes steps, each with a mark such as the ? that makes it optional.
func (f Field) chain(mark string, steps []string) string {
	var text strings.Builder
	text.WriteString(f.root.operand())
	for _, step := range steps {
		if index, isIndex := strings.CutPrefix(step, "["); isIndex {
			text.WriteString("[" + mark + index)
		} else {
			text.WriteString("." + mark + step)
		}
	}
	return text.String()
}

// Value reads the field, and fails if it is absent.
func (f Field) Value() Expr {
	if f.IsCertain() {
		return f.root
	}
	return Name(f.chain("", f.steps))
}

// OrValue reads the field, or gives a default.
func (f Field) OrValue(fallback Expr) Expr {
	if f.IsCertain() {
		return f.root
	}
	return Name(f.chain("?", f.steps)).Method("orValue", fallback)
}

// Has is true if the field exists. It never fails.
func (f Field) Has() Expr {
	if f.IsCertain() {
		return True
	}
	last := len(f.steps) - 1
	e := Name(f.chain("?", f.steps) + ".hasValue()")
	if IsIdentifier(f.steps[last]) {
		e = Name("has(" + f.chain("?", f.steps[:last]) + "." + f.steps[last] + ")")
	}
	// The mark after each step keeps one name from passing for the start of another.
	e.presenceOf = f.root.Line() + "\n" + strings.Join(f.steps, "\n") + "\n"
	return e
}
