package screen

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
	"k8s.io/apimachinery/pkg/util/runtime"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
)

// maxSteps bounds the work on one policy, whose variables could each use the one before twice.
const maxSteps = 50_000

// translator translates the expressions of one policy.
type translator struct {
	inputs    *inputs
	variables map[string]func() (ast.Expr, error)
	// steps counts the nodes so far, and loops the loops, which names their variables.
	steps, loops int
	// forEach has the paths of the rule at hand.
	forEach []fieldpath.Path
	// err is the first obstacle in the expression at hand.
	err error
	// leftOut is the first obstacle in an alternative that was left out.
	leftOut string
}

func newTranslator(spec *v1alpha1.PolicySpec, in *inputs) *translator {
	t := &translator{inputs: in, variables: map[string]func() (ast.Expr, error){}}
	for _, v := range spec.Variables {
		t.variables[v.Name] = sync.OnceValues(func() (ast.Expr, error) { return parse(v.Expression) })
	}
	return t
}

// withoutMacros leaves has, all and the like as the calls that they are written as.
var withoutMacros = sync.OnceValue(func() *parser.Parser {
	p, err := parser.NewParser(parser.EnableOptionalSyntax(true))
	runtime.Must(err)
	return p
})

func parse(expression string) (ast.Expr, error) {
	parsed, issues := withoutMacros().Parse(common.NewTextSource(expression))
	if all := issues.GetErrors(); len(all) > 0 {
		return nil, errors.New(all[0].Message)
	}
	return parsed.Expr(), nil
}

// test translates an expression that must give a bool.
func (t *translator) test(name, expression string) (v value, _ error) {
	e, err := parse(expression)
	if err == nil {
		v, err = t.whole(e)
	}
	if err != nil {
		return value{}, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}

func (t *translator) whole(e ast.Expr) (value, error) {
	t.err = nil
	top, test := scope{translator: t}, func(s scope) value { return s.operand(e, boolKind) }
	if t.forEach == nil {
		v := test(top)
		return v, t.err
	}
	v := top.eachElement(top.name(plugincel.ObjectVarName), t.forEach, test)
	return v, t.err
}

// rule is test for a validation, which may do without its last alternatives.
func (t *translator) rule(name string, validation *v1alpha1.Validation) (value, error) {
	defer func() { t.forEach = nil }()
	for _, text := range validation.ForEach {
		path, err := fieldpath.Parse(text)
		if err != nil {
			return value{}, err
		}
		t.forEach = append(t.forEach, path)
	}
	expression := validation.Expression
	v, err := t.test(name, expression)
	if err == nil {
		return v, nil
	}
	if e, parseErr := parse(expression); parseErr == nil {
		if e = t.sufficient(e); e != nil {
			if v, partErr := t.whole(e); partErr == nil {
				t.leftOut = cmp.Or(t.leftOut, err.Error())
				return v, nil
			}
		}
	}
	return value{}, err
}

// sufficient returns a part of e that can be translated, or nil. If that is true, Usher finds e true and evaluates no
// more of it. What comes after an alternative that is left out goes too, since Usher could run out of cost before it.
func (t *translator) sufficient(e ast.Expr) ast.Expr {
	if _, err := t.whole(e); err == nil {
		return e
	} else if t.steps > maxSteps {
		return nil
	}
	if name, isVariable := (scope{}).variableName(e); isVariable && t.variables[name] != nil {
		if definition, err := t.variables[name](); err == nil {
			return t.sufficient(definition)
		}
	}
	operator := e.AsCall().FunctionName()
	if operator != operators.LogicalOr && operator != operators.LogicalAnd {
		return nil
	}
	args := e.AsCall().Args()
	left := t.sufficient(args[0])
	if left == nil || operator == operators.LogicalOr && left != args[0] {
		return left
	}
	if right := t.sufficient(args[1]); right != nil {
		return ast.NewExprFactory().NewCall(e.ID(), operator, left, right)
	} else if operator == operators.LogicalOr {
		return left
	}
	return nil
}

// scope is a place in an expression.
type scope struct {
	*translator
	// locals are the variables of the loops around it.
	locals map[string]value
	// known are the guards that are true wherever it is reached.
	known []string
	// hoisted is set inside a loop, and collects what is worked out once, before the outermost.
	hoisted *[]hoisted
}

func (s scope) knowing(guards []string) scope {
	s.known = slices.Concat(s.known, guards)
	return s
}

func (s scope) with(name string, v value) scope {
	locals := map[string]value{}
	maps.Copy(locals, s.locals)
	locals[name], s.locals = v, locals
	return s
}

func (s scope) fail(format string, args ...any) value {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
	return value{}
}

// guarded adds the guards that are not known to hold.
func (s scope) guarded(v value, guards ...string) value {
	for _, guard := range guards {
		if !slices.Contains(s.known, guard) && !slices.Contains(v.guards, guard) {
			v.guards = v.guardsAnd(guard)
		}
	}
	return v
}

// require guards that a value has one of the kinds.
func (s scope) require(v value, kinds ...kind) value {
	if v.shape.is(kinds...) {
		return v
	}
	possible := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !v.shape.mayBe(k) })
	if len(possible) == 0 || slices.Contains(kinds, optionalKind) || slices.Contains(kinds, quantityKind) {
		return s.fail("it uses a value of type %s where a screen needs %s", v.shape[0].kind, kinds[0])
	}
	v.shape = v.shape.narrowed(possible...)
	return s.guarded(v, hasKind(v.text, possible...))
}

func (s scope) operand(e ast.Expr, kinds ...kind) value { return s.require(s.translate(e), kinds...) }

func (s scope) translate(e ast.Expr) value {
	v := s.selectable(e)
	if v.shape.has(requestKind) || v.shape.narrowed(optionalKind).contents(optionalKind).has(requestKind) {
		return s.fail("it uses request other than by its fields")
	}
	return v
}

// selectable is translate for what a field is selected from.
func (s scope) selectable(e ast.Expr) (v value) {
	if s.steps++; s.steps > maxSteps {
		s.fail("%w", errTooLong)
	}
	if s.err != nil {
		return value{}
	}
	switch e.Kind() {
	case ast.LiteralKind:
		v = s.literal(e)
	case ast.IdentKind:
		v = s.name(e.AsIdent())
	case ast.SelectKind:
		if name, isVariable := s.variableName(e); isVariable {
			v = s.variable(name)
		} else {
			v = s.member(s.selectable(e.AsSelect().Operand()), e.AsSelect().FieldName(), false)
		}
	case ast.CallKind:
		v = s.call(e.AsCall())
	case ast.ListKind:
		v = s.list(e.AsList())
	case ast.MapKind:
		v = s.mapping(e.AsMap())
	default:
		return s.fail("it builds an object")
	}
	if max(len(v.text), v.yes.length(), v.no.length(), len(strings.Join(v.guards, ""))) > maxLength {
		return s.fail("%w", errTooLong)
	}
	return v
}

func (s scope) literal(e ast.Expr) value {
	switch literal := e.AsLiteral().(type) {
	case types.Null:
		return value{text: "null", shape: only(nullKind)}
	case types.Bool:
		return value{text: strconv.FormatBool(bool(literal)), shape: boolean}
	case types.String:
		return value{text: strconv.Quote(string(literal)), shape: text}
	case types.Int:
		if literal < 0 {
			return value{text: fmt.Sprintf("(%d)", literal), shape: integer, small: literal > math.MinInt32}
		}
		return value{text: strconv.FormatInt(int64(literal), 10), shape: integer, small: literal < math.MaxInt32}
	case types.Double:
		return value{text: "(" + strconv.FormatFloat(float64(literal), 'e', -1, 64) + ")", shape: only(doubleKind)}
	}
	return s.fail("it has a value of type %s", e.AsLiteral().Type().TypeName())
}

func (s scope) name(name string) value {
	if local, found := s.locals[name]; found {
		return local
	}
	if input, found := s.inputs.shapes[name]; found {
		return value{text: name, shape: input}
	}
	if name == "lookups" {
		return s.fail("it looks up other objects, which only Usher can")
	}
	return s.fail("it uses %s, which a screen cannot", name)
}

func (s scope) variableName(e ast.Expr) (string, bool) {
	_, shadowed := s.locals[plugincel.VariableVarName]
	return e.AsSelect().FieldName(), !shadowed && e.Kind() == ast.SelectKind && e.AsSelect().Operand().AsIdent() == plugincel.VariableVarName
}

func (s scope) list(list ast.ListExpr) value {
	var elements []value
	var texts []string
	var inner shape
	for i, e := range list.Elements() {
		element, mark := s.translate(e), ""
		if list.IsOptional(int32(i)) {
			element, mark = s.require(element, optionalKind), "?"
			element.shape = element.shape.contents(optionalKind)
		}
		elements, texts, inner = append(elements, element), append(texts, mark+element.text), inner.or(element.shape)
	}
	v := computed("["+strings.Join(texts, ", ")+"]", holding(listKind, inner), elements...)
	v.written = true
	return v
}

func (s scope) mapping(m ast.MapExpr) value {
	var values []value
	var texts []string
	var inner shape
	seen := map[types.String]bool{}
	for _, entry := range m.Entries() {
		key, isText := entry.AsMapEntry().Key().AsLiteral().(types.String)
		if !isText || seen[key] || entry.AsMapEntry().IsOptional() {
			return s.fail("it builds a map whose keys are not fixed and distinct strings")
		}
		v := s.translate(entry.AsMapEntry().Value())
		values, texts, inner, seen[key] = append(values, v), append(texts, strconv.Quote(string(key))+": "+v.text), inner.or(v.shape), true
	}
	v := computed("{"+strings.Join(texts, ", ")+"}", holding(mapKind, inner), values...)
	v.written = true
	return v
}
