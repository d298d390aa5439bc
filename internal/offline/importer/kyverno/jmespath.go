package kyverno

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-k8s/usher/internal/offline/importer/expr"
)

var queryToken = regexp.MustCompile("(?s)\"(?:\\\\.|[^\"])*\"|'(?:\\\\.|[^'])*'|`(?:\\\\.|[^`])*`|-?\\w+|\\[\\?|\\[\\]|\\|\\||&&|[=!<>]=|\\S")

// bindingPowers are those of JMESPath's grammar. A projection takes in all that binds tighter than a flattening.
var bindingPowers = map[string]int{
	"|": 1, "||": 2, "&&": 3, "==": 5, "!=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5, "[]": 9, "*": 20, "[?": 21, ".": 40, "!": 45, "[": 55,
}

// query translates JMESPath as it parses it.
type query struct {
	*translator
	text   string
	tokens []string
	// outerLoops counts the CEL loops around the query. With more than those, it is in a projection.
	outerLoops int
	// needs become those of the result.
	needs []expr.Expr
}

// query translates a JMESPath expression over Kyverno's variables.
func (t *translator) query(text string) value {
	q := &query{translator: t, text: strings.TrimSpace(text), tokens: queryToken.FindAllString(text, -1), outerLoops: len(t.bound)}
	v := q.expression(value{members: t.names}, 0)
	if len(q.tokens) > 0 {
		q.unsupported(q.tokens[0])
	}
	v.needs = q.needs
	return q.inCEL(v)
}

// bareQuery is for JMESPath that stands outside braces, where request.object is null on a deletion.
func (t *translator) bareQuery(text string) value {
	if strings.Contains(text, "{{") {
		t.fail("the JMESPath %q has a variable inside; write the rule in CEL", text)
	}
	request, subject := t.names["request"].members, t.object()
	defer func() { request["object"] = subject }()
	request["object"] = t.newObject
	return t.query(text)
}

func (q *query) isInProjection() bool { return len(q.bound) > q.outerLoops }

func (q *query) unsupported(what string) value {
	return computed(q.fail("the JMESPath %q has %s, which is not converted; write the rule in CEL", q.text, strconv.Quote(what)), anySort)
}

// inCEL refuses a value that CEL has no counterpart for.
func (q *query) inCEL(v value) value {
	if v.Value().Size() == 0 || v.sort == imageSort || v.element != nil && v.element.sort == imageSort {
		return q.unsupported("a variable as a whole")
	}
	return v
}

func (q *query) peek() string {
	if len(q.tokens) == 0 || q.err != nil {
		return ""
	}
	return q.tokens[0]
}

func (q *query) next() string {
	token := q.peek()
	if token != "" {
		q.tokens = q.tokens[1:]
	}
	return token
}

func (q *query) accept(token string) bool { return q.peek() == token && q.next() != "" }

func (q *query) expect(token string) {
	if !q.accept(token) {
		q.unsupported(q.peek())
	}
}

func (q *query) expression(current value, power int) value {
	if !q.enter() {
		return literalValue(nil)
	}
	defer q.leave()
	left := q.operand(current)
	for power < bindingPowers[q.peek()] {
		left = q.apply(current, left, q.next())
		q.bounded(left.Value())
	}
	return left
}

func (q *query) operand(current value) value {
	switch token := q.next(); {
	case token == "@":
		return current
	case token == "!":
		return computed(expr.Not(q.inCEL(q.expression(current, bindingPowers[token])).isTruthy()), boolSort)
	case token == "(":
		defer q.expect(")")
		return q.expression(current, 0)
	case token == "*":
		return q.project(q.valuesOf(current), bindingPowers[token], false)
	case token == "[" && q.peek() != "*" && !isIndex(q.peek()):
		return spellOut(q.arguments(current, "]"))
	case token == "[", token == "[]", token == "[?":
		return q.apply(current, current, token)
	case len(token) > 1 && strings.ContainsAny(token[:1], "'`"):
		return q.literal(token)
	case len(token) > 1 && token[0] == '"':
		name, _ := q.literal("`" + token + "`").literal.(string)
		return q.member(current, name)
	case !expr.IsIdentifier("_" + token), token == "":
		return q.unsupported(token)
	case q.accept("("):
		return q.call(token, q.arguments(current, ")"))
	default:
		return q.member(current, token)
	}
}

func isIndex(token string) bool {
	_, err := strconv.Atoi(token)
	return err == nil
}

func (q *query) literal(token string) value {
	quote := token[:1]
	text := strings.ReplaceAll(token[1:len(token)-1], `\`+quote, quote)
	var literal any = text
	if quote == "`" && json.Unmarshal([]byte(text), &literal) != nil {
		return q.unsupported(token)
	}
	return literalValue(literal)
}

func (q *query) arguments(current value, end string) (args []value) {
	for len(args) == 0 || q.accept(",") {
		args = append(args, q.inCEL(q.expression(current, 0)))
	}
	q.expect(end)
	return args
}

func (q *query) member(v value, name string) value {
	_, isMember := v.members[name]
	switch {
	case v.sort == imageSort && name == "registry":
		registry := expr.Call("image", v.Child("image").Value()).Method("registry")
		return plainText(expr.If(expr.OneOf(registry, "index.docker.io"), expr.String("docker.io"), registry))
	case v.sort == imageSort && name == "tag":
		// CEL's tag() is empty for an image with a digest, even if it has a tag too.
		image := v.Child("image").Value()
		tagged := expr.If(image.Method("matches", expr.String(":[^/]*@")), expr.At(image.Method("split", expr.String("@"))).Element(0).Value(), image)
		return plainText(expr.Call("image", tagged).Method("tag"))
	case !isMember && (v.Value().Size() == 0 || v.sort != mapSort && v.sort != anySort || v.element != nil && v.element.sort == imageSort):
		return q.unsupported(name)
	}
	member := v.field(name)
	q.needs = append(q.needs, member.needs...)
	return member
}

// apply continues an expression whose left side is translated.
func (q *query) apply(current, left value, token string) value {
	power := bindingPowers[token]
	switch token {
	case ".", "|":
		return q.expression(left, power)
	case "||":
		return either(q.inCEL(left), q.rightSide(current, power, left.isTruthy()))
	case "&&":
		right := q.rightSide(current, power, expr.Not(left.isTruthy()))
		if !q.isInProjection() && (left.sort != boolSort || right.sort != boolSort) {
			return q.unsupported("&& between other values than booleans")
		}
		return computed(expr.And(left.isTruthy(), right.isTruthy()), boolSort)
	case "[]":
		return q.project(flatten(q.inCEL(left)), power, false)
	case "[?":
		return q.project(q.inCEL(left), power, true)
	case "[":
		return q.index(q.inCEL(left))
	case "*", "!":
		return q.unsupported(token)
	}
	return compareValues(q.inCEL(left), token, q.inCEL(q.expression(current, power)))
}

// rightSide translates the second operand of || or &&, which needs nothing where it is skipped.
func (q *query) rightSide(current value, power int, isSkipped expr.Expr) value {
	before := len(q.needs)
	right := q.inCEL(q.expression(current, power))
	if len(q.needs) > before {
		q.needs = append(q.needs[:before], expr.Or(isSkipped, expr.And(q.needs[before:]...)))
	}
	return right
}

func (q *query) index(list value) value {
	token := q.next()
	q.expect("]")
	switch n, err := strconv.Atoi(token); {
	case token == "*":
		return q.project(list, bindingPowers[token], false)
	case err != nil || n < 0:
		return q.unsupported(token)
	default:
		isWithin := expr.Or(expr.Not(list.Has()), list.Element(n).Has())
		return value{Field: list.Element(n), valueType: list.child(""), nullUnless: append(slices.Clip(list.nullUnless), isWithin)}
	}
}

// project applies the rest of a projection to each element of a list, and drops what is null.
func (q *query) project(list value, power int, isFiltered bool) value {
	keep, result := expr.True, value{}
	variable := q.eachOf(list, func(element value) {
		if isFiltered {
			keep = q.inCEL(q.expression(element, 0)).isTruthy()
			q.expect("]")
		}
		switch result = element; {
		case q.accept("."), q.peek() == "[", q.peek() == "[?":
			result = q.inCEL(q.expression(element, power))
		}
	})
	elements := list.OrValue(expr.List())
	if keep = expr.And(keep, result.Has(), result.isSet()); !keep.IsTrue() {
		elements = elements.Macro("filter", variable, keep)
	}
	name := list.name
	if result.Value().Line() != variable {
		elements, name = elements.Macro("map", variable, result.Value()), result.name
	}
	projected := value{Field: expr.At(elements), valueType: listOf(result.valueType), name: name, projected: list.projected}
	if !list.IsCertain() {
		projected.projected = &list.Field
	}
	return projected
}

func (q *query) valuesOf(v value) value {
	if v.element != nil && v.element.sort == imageSort {
		return value{Field: v.Field, valueType: listOf(*v.element), name: "containers"}
	}
	entries := q.inCEL(v).OrValue(expr.Name("{}"))
	return value{Field: expr.At(entries.Macro("transformList", "key, value", expr.Name("value"))), valueType: listOf(v.child("")), projected: &v.Field}
}

// spellOut is a list of the parts that are not null.
func spellOut(parts []value) value {
	lists := make([]expr.Expr, len(parts))
	for i, part := range parts {
		lists[i] = expr.If(part.Has(), expr.List(expr.Call("dyn", part.Value())), expr.List())
	}
	return value{Field: expr.At(expr.Sum(lists[0], lists[1:]...)), valueType: listOf(valueType{}), parts: parts}
}

func flatten(list value) value {
	if len(list.parts) > 0 && !slices.ContainsFunc(list.parts, func(part value) bool { return part.sort != listSort }) {
		var lists []expr.Expr
		var element valueType
		for _, part := range list.parts {
			lists, element.shapes = append(lists, part.OrValue(expr.List())), append(element.shapes, part.child("").shapes...)
		}
		return value{Field: expr.At(expr.Sum(lists[0], lists[1:]...)), valueType: listOf(typeOfShapes(element.shapes)), name: list.parts[0].name}
	}
	element := list.child("")
	if element.sort != listSort && element.sort != anySort {
		return list
	}
	flat := value{Field: expr.At(flattened(list.OrValue(expr.List()))), valueType: listOf(element.child("")), name: list.name, projected: list.projected}
	if !list.IsCertain() {
		flat.projected = &list.Field
	}
	return flat
}

// either is JMESPath's ||: the left value if it is true, and otherwise the right one.
func either(left, right value) value {
	result := value{name: left.name}
	if left.sort == right.sort {
		result.valueType = left.valueType
	}
	result.isPlain = left.isPlain && right.isPlain
	// A default tells the sort of a field with no schema, but for the empty string, which people write after any field.
	sameSort := left.sort == right.sort || left.sort == anySort && right.sort != textSort
	switch {
	case left.isLiteral && left.isTruthy().IsTrue(), left.Value().Line() == "request.operation":
		return left
	case left.sort == boolSort && right.sort == boolSort && left.IsCertain():
		result.Field = expr.At(expr.Or(left.Value(), right.Value()))
	case right.isLiteral && right.isTruthy().IsFalse() && sameSort, right.isLiteral && (left.sort == numberSort || left.sort == quantitySort):
		result.Field = expr.At(left.OrValue(right.Value()))
		if left.sort == quantitySort && right.sort != listSort && right.sort != mapSort {
			result.valueType = left.valueType
		}
	case left.sort == right.sort && right.IsCertain():
		result.Field = expr.At(expr.If(left.isTruthy(), left.Value(), right.Value()))
	default:
		result.Field = expr.At(expr.If(left.isTruthy(), expr.Call("dyn", left.Value()), right.OrValue(expr.Name("null"))))
	}
	return result
}

// compareValues is a comparison of JMESPath, in which an absent field is null.
func compareValues(left value, operator string, right value) value {
	if left.isLiteral && !right.isLiteral {
		return compareValues(right, strings.NewReplacer("<", ">", ">", "<").Replace(operator), left)
	}
	var result expr.Expr
	switch {
	case operator == "!=":
		result = expr.Not(compareValues(left, "==", right).Value())
	case operator != "==":
		result = expr.And(left.Has(), right.Has(), expr.Binary(left.Value(), operator, right.Value()))
	case right.isLiteral && right.literal == nil:
		result = expr.Not(expr.And(left.Has(), left.isSet()))
	default:
		result = expr.Or(expr.And(left.Has(), right.Has(), expr.Binary(left.Value(), "==", right.Value())), expr.And(expr.Not(left.Has()), expr.Not(right.Has())))
	}
	return computed(result, boolSort)
}

// methods are the functions that are a method of their first argument in CEL.
var methods = map[string]struct {
	name   string
	args   int
	result sort
}{
	"starts_with": {"startsWith", 2, boolSort}, "ends_with": {"endsWith", 2, boolSort}, "to_upper": {"upperAscii", 1, textSort}, "to_lower": {"lowerAscii", 1, textSort},
	"split": {"split", 2, listSort}, "replace_all": {"replace", 3, textSort},
}

func (q *query) call(name string, args []value) value {
	for _, arg := range args {
		if !q.isInProjection() {
			q.needs = append(q.needs, arg.Has())
		}
	}
	first, last := args[0], args[len(args)-1]
	if method, ok := methods[name]; ok && method.args == len(args) {
		var rest []expr.Expr
		for _, arg := range args[1:] {
			rest = append(rest, arg.Value())
		}
		return computed(first.Value().Method(method.name, rest...), method.result)
	}
	switch name + "/" + strconv.Itoa(len(args)) {
	case "length/1":
		return computed(expr.Call("size", first.Value()), numberSort)
	case "keys/1":
		return value{Field: expr.At(expr.Call("dyn", first.Value()).Macro("map", "key", expr.Name("key"))), valueType: listOf(valueType{sort: textSort, isPlain: true}), name: "keys"}
	case "to_string/1":
		if first.sort != listSort && first.sort != mapSort {
			return computed(first.text(), textSort)
		}
	case "contains/2":
		return computed(contains(first, last), boolSort)
	case "regex_match/2":
		return computed(last.text().Method("matches", first.Value()), boolSort)
	case "pattern_match/2":
		return computed(matchesValue(last.text(), first), boolSort)
	}
	return q.unsupported(name + "()")
}

func contains(whole, part value) expr.Expr {
	inList, inText := expr.Binary(part.Value(), "in", whole.Value()), whole.Value().Method("contains", part.Value())
	switch whole.sort {
	case listSort:
		return inList
	case textSort:
		return inText
	default:
		return expr.If(isString(whole), inText, inList)
	}
}

func isString(v value) expr.Expr {
	if v.sort == textSort {
		return expr.True
	}
	return expr.Binary(expr.Call("type", v.Value()), "==", expr.Name("string"))
}
