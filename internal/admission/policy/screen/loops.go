package screen

import (
	"slices"
	"strconv"

	"github.com/google/cel-go/common/ast"
)

// filtered is a list that filter makes. A test of all its elements needs no such list.
type filtered struct {
	over     value
	variable string
	keep     value
}

// every cannot fail, and holds only if the list can be made and test is true for all of it.
func (f *filtered) every(test string) conjunction {
	if test != "false" && len(f.keep.guards) > 0 {
		test = and(f.keep.isTrue(), test)
	}
	return every(f.over, f.variable, or(f.keep.isFalse(), test))
}

func every(over value, variable, test string) conjunction {
	if over.filtered != nil {
		return over.filtered.every(test)
	}
	return append(allOf(over.guards...), conjunct{over.text, variable, test})
}

// hoisted is a policy's variable that has a loop and is used in one.
type hoisted struct {
	name, variable string
	value          value
}

// outermostVariable is that of every loop that is in no other, so that those over one list can be joined.
const outermostVariable = "x"

// newVariable names any other variable. No two have the same name, so nothing that is written out in a loop is captured by it.
func (t *translator) newVariable() string {
	t.loops++
	return "x" + strconv.Itoa(t.loops)
}

// variable writes out one of the policy's variables.
func (s scope) variable(name string) value {
	if s.variables[name] == nil {
		return s.fail("it uses the unknown variable %s", name)
	}
	definition, err := s.variables[name]()
	if err != nil {
		return s.fail("%w", err)
	}
	if s.hoisted == nil {
		return scope{translator: s.translator, known: s.known}.translate(definition)
	}
	i := slices.IndexFunc(*s.hoisted, func(h hoisted) bool { return h.name == name })
	if i < 0 {
		before := s.loops
		v := scope{translator: s.translator}.translate(definition)
		if s.loops == before {
			return v
		}
		i, *s.hoisted = len(*s.hoisted), append(*s.hoisted, hoisted{name, s.newVariable(), v})
	}
	return value{text: (*s.hoisted)[i].variable, shape: (*s.hoisted)[i].value.shape}
}

// around gives h's variable its value in v, by a loop over a list of one.
func (h hoisted) around(v value) value {
	once := func(macro, body string) string { return loop("["+h.value.text+"]", macro, h.variable, body) }
	bound := computed(once("map", v.text)+"[0]", v.shape, h.value)
	if len(v.guards) > 0 {
		bound.guards = bound.guardsAnd(once("all", and(v.guards...)))
	}
	if v.shape.is(boolKind) {
		bound.text = once("all", v.text)
		bound.yes, bound.no = allOf(h.value.guardsAnd(once("all", v.isTrue()))...), allOf(h.value.guardsAnd(once("all", v.isFalse()))...)
	}
	return bound
}

// loop translates all, exists, exists_one, filter and map.
func (s scope) loop(macro string, target ast.Expr, args []ast.Expr) value {
	if len(args) != 2 && (macro != "map" || len(args) != 3) {
		return s.fail("it calls %s with two variables, which a screen cannot", macro)
	}
	over := s.operand(target, listKind, mapKind)
	return s.loopOver(over, args[0].AsIdent(), func(s scope, variable string) value {
		if macro == "map" {
			return s.transform(over, variable, args[1:])
		}
		return testEach(macro, over, variable, s.operand(args[1], boolKind))
	})
}

// loopOver calls translate in a scope where name is an element of over. The screen calls that one variable.
func (s scope) loopOver(over value, name string, translate func(s scope, variable string) value) value {
	variable := s.newVariable()
	if s.hoisted == nil {
		variable = outermostVariable
	}
	if over.filtered != nil {
		// The two loops may become one.
		variable, s = over.filtered.variable, s.knowing(over.filtered.keep.ifTrue)
	}
	var before []hoisted
	if s.hoisted == nil {
		s.hoisted = &before
	}
	v := translate(s.with(name, value{text: variable, shape: over.shape.iterated()}), variable)
	for _, h := range before {
		v = h.around(v)
	}
	return v
}

// overAll is the result of a loop whose body has guards for every element.
func overAll(text string, s shape, over value, variable string, guards []string) value {
	v := computed(text, s, over)
	if len(guards) > 0 {
		v.guards = v.guardsAnd(loop(over.text, "all", variable, and(guards...)))
	}
	return v
}

func listFrom(over value, elements shape) shape {
	return shape{{kind: listKind, inner: elements, unordered: over.shape.has(mapKind) || over.shape.isUnordered()}}
}

func testEach(macro string, over value, variable string, test value) value {
	v := overAll(loop(over.text, macro, variable, test.text), boolean, over, variable, test.guards)
	some := func(test string) conjunction {
		return allOf(over.guardsAnd(loop(over.text, "exists", variable, test))...)
	}
	switch macro {
	case "all":
		v.yes, v.no = every(over, variable, test.isTrue()), some(test.isFalse())
	case "exists":
		v.yes, v.no = some(test.isTrue()), every(over, variable, test.isFalse())
	case "filter":
		v.shape, v.filtered = listFrom(over, over.shape.iterated()), &filtered{over, variable, test}
	}
	return v
}

// transform translates map, which may have a test before its result.
func (s scope) transform(over value, variable string, args []ast.Expr) value {
	if len(args) == 1 {
		result := s.translate(args[0])
		return overAll(loop(over.text, "map", variable, result.text), listFrom(over, result.shape), over, variable, result.guards)
	}
	keep := s.operand(args[0], boolKind)
	result, guards := s.knowing(keep.ifTrue).translate(args[1]), keep.guards
	if len(result.guards) > 0 {
		guards = keep.guardsAnd(or(not(keep.text), and(result.guards...)))
	}
	return overAll(loop(over.text, "map", variable, keep.text+", "+result.text), listFrom(over, result.shape), over, variable, guards)
}

func (s scope) optMap(target ast.Expr, args []ast.Expr) value {
	optional, variable := s.operand(target, optionalKind), s.newVariable()
	result := s.with(args[0].AsIdent(), value{text: variable, shape: optional.shape.contents(optionalKind)}).translate(args[1])
	v := computed(loop(optional.text, "optMap", variable, result.text), holding(optionalKind, result.shape), optional)
	if len(result.guards) > 0 {
		v.guards = v.guardsAnd(loop(optional.text, "optMap", variable, and(result.guards...)) + ".orValue(true)")
	}
	return v
}
