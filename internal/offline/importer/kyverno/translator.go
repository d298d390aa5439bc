package kyverno

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/offline/importer/expr"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
)

const (
	// maxExpression is the most that a Policy takes, and maxDepth far more than any real rule nests.
	maxExpression = 100_000
	maxDepth      = 40

	// subjectVariable is the object, or on a deletion the one that is being deleted, as Kyverno's request.object is.
	subjectVariable = "variables.subject"
)

// translator turns one rule's patterns, conditions and variables into CEL. After a failure it returns
// anything, and err says why.
type translator struct {
	conversion *source.Conversion
	// names are Kyverno's variables.
	names map[string]value
	// newObject is request.object for where it does not stand for the old object on a deletion.
	newObject value
	// bound are the CEL variables of the loops around what is being translated.
	bound []string
	depth int
	// loops counts the foreach entries around it.
	loops int
	// exempts is set where a true condition lets a request pass, and not where it holds one to a rule.
	exempts bool
	// ignoresErrors is set if the policy skips a rule that fails with an error.
	ignoresErrors bool
	err           error
}

func newTranslator(c *source.Conversion, catalog *source.Catalog, resources []source.Resource, operations []source.Operation) *translator {
	root := "object"
	if slices.Equal(operations, []source.Operation{source.Delete}) {
		root = "oldObject"
	} else if slices.Contains(operations, source.Delete) {
		root = subjectVariable
	}
	object := objectValue(root, false, catalog, resources)
	oldObject := objectValue("oldObject", slices.Contains(operations, source.Create) || slices.Contains(operations, source.Connect), catalog, resources)
	text := func(field string) value { return plainText(expr.Name("request.?" + field + ".orValue('')")) }
	account := func(part int) value {
		return plainText(expr.If(expr.Matches(username, "system:serviceaccount:*"), expr.Name(fmt.Sprintf("%s.split(':')[%d]", username.Line(), part)), expr.String("")))
	}
	t := &translator{conversion: c, newObject: objectValue("object", root != "object", catalog, resources), names: map[string]value{
		"request": {members: map[string]value{
			"object": object, "oldObject": oldObject,
			"operation": plainText(expr.Name("request.operation")), "namespace": text("namespace"), "name": text("name"), "subResource": text("subResource"),
			"kind":     {members: map[string]value{"kind": plainText(expr.Name("request.kind.kind")), "group": text("kind.?group"), "version": text("kind.?version")}},
			"userInfo": {members: map[string]value{"username": computed(username, textSort), "groups": {Field: expr.At(groups), valueType: listOf(valueType{sort: textSort})}}},
		}},
		"serviceAccountNamespace": account(2), "serviceAccountName": account(3),
	}}
	if !slices.ContainsFunc(resources, func(r source.Resource) bool { return r.Name != "pods" }) {
		t.names["images"] = value{members: map[string]value{}}
		for _, name := range containerLists {
			t.names["images"].members[name] = value{Field: object.field("spec").Child(name), valueType: valueType{sort: mapSort, element: &valueType{sort: imageSort}}}
		}
	}
	return t
}

// objectValue is the request's object, whose metadata is known even if its kind is not.
func objectValue(root string, mayBeNull bool, catalog *source.Catalog, resources []source.Resource) value {
	var shapes []kinds.Shape
	hasMetadata, hasSpec := !mayBeNull, !mayBeNull
	for _, r := range resources {
		shapes = append(shapes, r.Shape)
		_, known := r.Shape.Field("spec")
		hasMetadata, hasSpec = hasMetadata && !r.IsConnect(), hasSpec && known && r.Kind != "Namespace"
	}
	object := value{Field: expr.At(expr.Name(root)), valueType: typeOfShapes(shapes)}
	object.sort = mapSort
	if mayBeNull {
		object.nullUnless = []expr.Expr{expr.Binary(object.Value(), "!=", expr.Name("null"))}
	}
	metadata, spec := object.field("metadata"), object.field("spec")
	metadata.valueType = typeOfShapes([]kinds.Shape{catalog.MetadataShape()})
	if hasMetadata {
		metadata.Field = metadata.Certain()
	}
	if hasSpec {
		spec.Field = spec.Certain()
	}
	object.members = map[string]value{"metadata": metadata, "spec": spec}
	return object
}

func (t *translator) object() value { return t.names["request"].members["object"] }

func (t *translator) fail(format string, args ...any) expr.Expr {
	if t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
	return expr.False
}

// enter bounds recursion. If it returns true, the caller must call leave.
func (t *translator) enter() bool {
	if t.depth >= maxDepth {
		t.fail("it nests deeper than %d levels; split it", maxDepth)
	}
	if t.err == nil {
		t.depth++
	}
	return t.err == nil
}

func (t *translator) leave() { t.depth-- }

// bounded stops an expression from growing further once no Policy could hold it.
func (t *translator) bounded(e expr.Expr) expr.Expr {
	if e.Size() > maxExpression {
		return t.fail("its CEL would be longer than %d characters; split it", maxExpression)
	}
	return e
}

// eachOf calls body with an element of a list, and returns the name that it gave to that element.
func (t *translator) eachOf(list value, body func(element value)) (variable string) {
	variable = singular(list.name)
	for i := 2; slices.Contains(t.bound, variable); i++ {
		variable = fmt.Sprintf("%s%d", singular(list.name), i)
	}
	t.bound = append(t.bound, variable)
	body(value{Field: expr.At(expr.Name(variable)), valueType: list.child("")})
	t.bound = t.bound[:len(t.bound)-1]
	return variable
}

// all is true if test is for every element of a list.
func (t *translator) all(list value, test func(element value) expr.Expr) expr.Expr {
	var body expr.Expr
	variable := t.eachOf(list, func(element value) { body = test(element) })
	return list.Value().All(variable, body)
}

func (t *translator) exists(list value, test func(element value) expr.Expr) expr.Expr {
	return expr.Not(t.all(list, func(element value) expr.Expr { return expr.Not(test(element)) }))
}

// asList is a list itself, or a list of just the value.
func asList(v value) value {
	if v.sort == listSort {
		return v
	}
	return value{Field: expr.At(flattened(expr.List(expr.Call("dyn", v.Value())))), valueType: listOf(valueType{isPlain: v.isPlain}), name: v.name, projected: v.projected}
}

// flattened joins the lists in a list. Without dyn, the type checker would take the elements for whatever their first use accepts.
func flattened(list expr.Expr) expr.Expr { return expr.Call("dyn", list.Method("flatten")) }

// withContext makes a rule's variables known until restore is called.
func (t *translator) withContext(entries []contextEntry) (restore func()) {
	outer := t.names
	t.names = maps.Clone(outer)
	for _, entry := range entries {
		v := entry.Variable
		switch {
		case v == nil:
			t.fail("its context %s reads data from outside the request; write it as a Policy with lookups or a paramRef", entry.Name)
		case v.JMESPath == "":
			t.names[entry.Name] = t.substitute(v.Value)
		case v.Value != nil:
			t.fail("its context %s has both a value and a jmesPath; give it one", entry.Name)
		case v.Default != nil:
			t.names[entry.Name] = orDefault(t.bareQuery(v.JMESPath), t.substitute(v.Default))
		default:
			t.names[entry.Name] = t.bareQuery(v.JMESPath)
		}
	}
	return func() { t.names = outer }
}

func orDefault(v, fallback value) value {
	result := value{Field: expr.At(expr.If(expr.And(expr.And(v.needs...), v.Has(), v.isSet()), expr.Call("dyn", v.Value()), fallback.Value())), name: v.name}
	if v.sort == fallback.sort {
		result.valueType = v.valueType
	}
	return result
}

// variable matches {{ … }}, or the escape that keeps braces as they are.
var variable = regexp.MustCompile(`(?s)\\\{\{|\{\{((?:\{[^{}]*\}|[^{}])*)\}\}`)

// pieces cuts text into its literal parts and its variables.
func (t *translator) pieces(text string) (pieces []value) {
	add := func(literal string) {
		if literal != "" {
			pieces = append(pieces, literalValue(literal))
		}
	}
	rest := 0
	for _, at := range variable.FindAllStringSubmatchIndex(text, -1) {
		if strings.Contains(text[rest:at[0]], "{{") {
			t.fail("%q has a variable inside another; write the rule in CEL", text)
		}
		add(text[rest:at[0]])
		if rest = at[1]; at[2] < 0 {
			add("{{")
		} else {
			piece := t.query(text[at[2]:at[3]])
			piece.needs = append(piece.needs, piece.Has())
			pieces = append(pieces, piece)
		}
	}
	add(text[rest:])
	return pieces
}

// substitute returns a JSON value with its variables replaced.
func (t *translator) substitute(literal any) value {
	switch literal := literal.(type) {
	case string:
		if reference.MatchString(literal) {
			t.fail("%q refers to another part of the rule; write the value out", literal)
		}
		if pieces := t.pieces(literal); len(pieces) == 1 {
			return pieces[0]
		} else if len(pieces) > 1 {
			return join(pieces)
		}
	case []any:
		list := literalValue(literal)
		for _, element := range literal {
			part := t.substitute(element)
			list.parts, list.needs, list.isLiteral = append(list.parts, part), append(list.needs, part.needs...), list.isLiteral && part.isLiteral
		}
		if !list.isLiteral {
			list.Field = spellOut(list.parts).Field
		}
		return list
	case map[string]any:
		if strings.Contains(fmt.Sprint(literal), "{{") {
			t.fail("it has variables inside a map; write the rule in CEL")
		}
	}
	return literalValue(literal)
}

var reference = regexp.MustCompile(`(^|[^\\])\$\([./][^ ]*\)`)

// join is the text of pieces.
func join(pieces []value) value {
	texts, isPlain := make([]expr.Expr, len(pieces)), true
	var needs []expr.Expr
	for i, piece := range pieces {
		if texts[i] = piece.text(); piece.sort == listSort || piece.sort == mapSort {
			texts[i] = expr.String("%s").Method("format", expr.List(piece.Value()))
		}
		isPlain, needs = isPlain && piece.isPlain, append(needs, piece.needs...)
	}
	return value{Field: expr.At(expr.Sum(texts[0], texts[1:]...)), valueType: valueType{sort: textSort, isPlain: isPlain}, needs: needs}
}

// message returns the CEL for a message, or false if it is plain text. A variable that cannot
// be translated stays as it was written, since no verdict depends on it.
func (t *translator) message(text string) (_ expr.Expr, hasVariables bool) {
	if t.err != nil || !strings.Contains(text, "{{") {
		return expr.String(text), false
	}
	message := join(t.pieces(text))
	if t.err != nil {
		t.conversion.Note("a message keeps its variables as text: %v", t.err)
		t.err = nil
		return expr.String(text), false
	}
	return message.Value(), true
}

// addSubject declares subjectVariable if an expression reads it.
func addSubject(spec *v1alpha1.PolicySpec) {
	name, isUsed := strings.TrimPrefix(subjectVariable, "variables."), false
	source.Rewrite(spec, func(use expr.Use) (string, int) {
		isUsed = isUsed || len(use.Path) > 1 && use.Path[0] == "variables" && use.Path[1] == name
		return "", 0
	})
	if isUsed && !slices.ContainsFunc(spec.Variables, func(v v1alpha1.Variable) bool { return v.Name == name }) {
		spec.Variables = slices.Insert(spec.Variables, 0, v1alpha1.Variable{Name: name, Expression: "object != null ? object : oldObject"})
	}
}
