package screen

import "slices"

// kind is a type of CEL value. That of a JSON value is the name that type() gives it.
type kind string

const (
	anyKind      kind = "any"
	nullKind     kind = "null_type"
	boolKind     kind = "bool"
	intKind      kind = "int"
	doubleKind   kind = "double"
	stringKind   kind = "string"
	listKind     kind = "list"
	mapKind      kind = "map"
	optionalKind kind = "optional"
	quantityKind kind = "quantity"
	// requestKind is the request or a part of it. Only some of its fields are the same for Usher and the API server.
	requestKind kind = "request"
)

var (
	scalarKinds = []kind{nullKind, boolKind, intKind, doubleKind, stringKind}
	sizedKinds  = []kind{stringKind, listKind, mapKind}
)

// shape lists the forms that a value may have. An empty one is that of no value, such as an element of [].
type shape []form

type form struct {
	kind kind
	// inner is the shape of a list's elements, a map's values, or what an optional holds.
	inner shape
	// object is set for a map whose fields are known. inner is then for all other fields.
	object *object
	// unordered marks a list that was made from a map, whose keys Usher and the API server take in different orders.
	unordered bool
	// short marks a string that is a quantity.
	short bool
}

var (
	anything = only(anyKind)
	boolean  = only(boolKind)
	integer  = only(intKind)
	text     = only(stringKind)
)

func only(k kind) shape { return shape{{kind: k}} }

func holding(k kind, inner shape) shape { return shape{{kind: k, inner: inner}} }

// is reports whether the value is certain to have one of the kinds.
func (s shape) is(kinds ...kind) bool {
	return !slices.ContainsFunc(s, func(f form) bool { return !slices.Contains(kinds, f.kind) })
}

// has reports whether a form of one of the kinds is listed, and mayBe also counts a form that is not known.
func (s shape) has(kinds ...kind) bool {
	return slices.ContainsFunc(s, func(f form) bool { return slices.Contains(kinds, f.kind) })
}

func (s shape) mayBe(kinds ...kind) bool { return s.has(kinds...) || s.has(anyKind) }

func (s shape) or(other shape) shape {
	both := slices.Clone(s)
	for _, f := range other {
		i := slices.IndexFunc(both, func(like form) bool { return like.kind == f.kind && like.object == f.object })
		if i < 0 {
			both = append(both, f)
			continue
		}
		like := &both[i]
		like.inner, like.unordered, like.short = like.inner.or(f.inner), like.unordered || f.unordered, like.short && f.short
	}
	return both
}

// narrowed is the shape once a test has shown that the value has one of the kinds.
func (s shape) narrowed(kinds ...kind) (narrow shape) {
	for _, f := range s {
		for _, k := range kinds {
			switch {
			case f.kind == k:
				narrow = narrow.or(shape{f})
			case f.kind == anyKind && (k == listKind || k == mapKind):
				narrow = narrow.or(holding(k, anything))
			case f.kind == anyKind:
				narrow = narrow.or(only(k))
			}
		}
	}
	return narrow
}

// contents is the shape of what the forms of one kind hold.
func (s shape) contents(k kind) (inner shape) {
	for _, f := range s.narrowed(k) {
		inner = inner.or(f.inner)
	}
	return inner
}

// iterated is the shape of a loop's variable.
func (s shape) iterated() shape {
	if s.mayBe(mapKind) {
		return s.contents(listKind).or(text)
	}
	return s.contents(listKind)
}

func (s shape) isUnordered() bool {
	return slices.ContainsFunc(s, func(f form) bool { return f.unordered })
}

// field gives the shape of a field where it exists, and whether it is certain to.
func (s shape) field(name string) (found shape, present bool) {
	present = true
	for _, f := range s {
		known, isKnown := f.object.field(name)
		switch {
		case isKnown:
			found = found.or(known.shape)
		case f.kind == mapKind:
			found = found.or(f.inner)
		case f.kind == anyKind:
			found = found.or(anything)
		}
		present = present && known.present
	}
	return found, present
}

// isPlain reports whether the value is a scalar, or of one kind and made only of scalars.
func (s shape) isPlain() bool {
	return s.is(scalarKinds...) || !s.isUnordered() && slices.ContainsFunc([]kind{listKind, mapKind}, func(k kind) bool {
		return s.is(k, nullKind) && s.contents(k).is(scalarKinds...)
	})
}
