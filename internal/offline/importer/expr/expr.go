// Package expr writes CEL for people to read. It folds constants, drops the presence tests that
// others imply, and breaks long expressions into lines.
package expr

import (
	"slices"
	"strings"
)

type form int

const (
	primary  form = iota // a name, a literal or a call
	relation             // left text right
	negation
	conjunction
	disjunction
	ternary
	macro    // args[0].text(variable, args[1])
	verbatim // someone else's expression, which needs parentheses as an operand
)

// Expr is a CEL expression.
type Expr struct {
	form     form
	text     string
	variable string
	args     []Expr
	// presenceOf is the field that the expression tests for, if it does nothing else.
	presenceOf string
	// size is about the length of the text. It is known without writing that, as operands may be shared.
	size int
}

// The constants.
var (
	True  = Name("true")
	False = Name("false")
)

func build(f form, text string, args ...Expr) Expr {
	e := Expr{form: f, text: text, args: args, size: len(text)}
	for _, arg := range args {
		e.size += arg.size + 1
	}
	return e
}

// Name is text that binds as tightly as a name does, such as a field, a literal or a call.
func Name(text string) Expr { return build(primary, text) }

// Verbatim is any expression, as it was written.
func Verbatim(text string) Expr {
	text = Tidy(text)
	if tokens := Scan(text); len(tokens) > 0 && strings.HasPrefix(tokens[len(tokens)-1], "//") {
		text += "\n"
	}
	return build(verbatim, text)
}

// Bool is True or False.
func Bool(value bool) Expr {
	if value {
		return True
	}
	return False
}

// IsTrue reports whether the expression is the constant.
func (e Expr) IsTrue() bool { return e.form == primary && e.text == True.text }

// IsFalse reports whether the expression is the constant.
func (e Expr) IsFalse() bool { return e.form == primary && e.text == False.text }

// Size is about the length of the expression's text.
func (e Expr) Size() int { return e.size }

// Conjuncts returns the expressions that must all be true for this one to be.
func (e Expr) Conjuncts() []Expr {
	switch {
	case e.form == conjunction:
		return e.args
	case e.IsTrue():
		return nil
	}
	return []Expr{e}
}

// Binary joins two operands with a comparison, `in` or `+`.
func Binary(left Expr, operator string, right Expr) Expr {
	return build(relation, operator, left, right)
}

// Call calls a function.
func Call(function string, args ...Expr) Expr {
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = arg.Line()
	}
	return Name(function + "(" + strings.Join(texts, ", ") + ")")
}

// Method calls a method of the expression.
func (e Expr) Method(name string, args ...Expr) Expr { return Call(e.operand()+"."+name, args...) }

// Macro runs a macro such as filter or map over a list.
func (e Expr) Macro(name, variable string, body Expr) Expr {
	result := build(macro, name, e, body)
	result.variable = variable
	return result
}

// All is true if body is for each element.
func (e Expr) All(variable string, body Expr) Expr {
	switch {
	case body.IsTrue():
		return True
	case body.IsFalse():
		return Binary(Call("size", e), "==", Name("0"))
	}
	return e.Macro("all", variable, body)
}

// Exists is true if body is for some element.
func (e Expr) Exists(variable string, body Expr) Expr { return Not(e.All(variable, Not(body))) }

// If chooses between two values.
func If(condition, then, otherwise Expr) Expr {
	switch {
	case condition.IsTrue():
		return then
	case condition.IsFalse():
		return otherwise
	}
	return build(ternary, "", condition, then, otherwise)
}

var opposites = map[string]string{"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">", "all": "exists", "exists": "all"}

// Not negates an expression, as far inside it as it can.
func Not(e Expr) Expr {
	negated := func() (args []Expr) {
		for _, arg := range e.args {
			args = append(args, Not(arg))
		}
		return args
	}
	switch opposite := opposites[e.text]; {
	case e.IsTrue(), e.IsFalse():
		return Bool(e.IsFalse())
	case e.form == negation:
		return e.args[0]
	case e.form == conjunction:
		return build(disjunction, "||", negated()...)
	case e.form == disjunction:
		return build(conjunction, "&&", negated()...)
	case e.form == relation && opposite != "":
		return Binary(e.args[0], opposite, e.args[1])
	case e.form == macro && opposite != "":
		return e.args[0].Macro(opposite, e.variable, Not(e.args[1]))
	}
	return build(negation, "!", e)
}

// Or is true if any operand is.
func Or(operands ...Expr) Expr {
	negated := make([]Expr, len(operands))
	for i, operand := range operands {
		negated[i] = Not(operand)
	}
	return Not(And(negated...))
}

// And is true if all operands are.
func And(operands ...Expr) Expr {
	var kept []Expr
	seen := map[string]bool{}
	for _, operand := range operands {
		for _, e := range operand.Conjuncts() {
			if e.IsFalse() {
				return False
			}
			if line := e.Line(); !seen[line] {
				seen[line], kept = true, append(kept, e)
			}
		}
	}
	for i := len(kept) - 1; i >= 0; i-- {
		field := kept[i].presenceOf
		implies := func(other Expr) bool { return other.presenceOf != field && other.isWithout(field, false) }
		if field != "" && slices.ContainsFunc(kept, implies) {
			kept = slices.Delete(kept, i, i+1)
		}
	}
	switch len(kept) {
	case 0:
		return True
	case 1:
		return kept[0]
	}
	return build(conjunction, "&&", kept...)
}

// isWithout reports whether the expression certainly has a value when a field is absent.
func (e Expr) isWithout(field string, value bool) bool {
	has := func(arg Expr) bool { return arg.isWithout(field, value) }
	switch {
	case e.form == negation:
		return e.args[0].isWithout(field, !value)
	case e.form == conjunction && !value, e.form == disjunction && value:
		return slices.ContainsFunc(e.args, has)
	case e.form == conjunction, e.form == disjunction:
		return !slices.ContainsFunc(e.args, func(arg Expr) bool { return !has(arg) })
	}
	return !value && strings.HasPrefix(e.presenceOf, field)
}
