package expr

import "strings"

// width leaves room for the indentation of a Policy's YAML.
const width = 110

// operand is the expression as a receiver, or as what ! applies to.
func (e Expr) operand() string {
	if e.form == primary || e.form == macro {
		return e.Line()
	}
	return "(" + e.Line() + ")"
}

// needsParentheses also holds for && inside ||, where they only help the reader.
func (e Expr) needsParentheses(parent Expr) bool {
	switch e.form {
	case ternary, verbatim:
		return true
	case conjunction, disjunction:
		return parent.form != ternary
	case relation:
		return parent.form == relation && e.text != "+"
	}
	return false
}

// Line is the expression on one line.
func (e Expr) Line() string {
	args := make([]string, len(e.args))
	if e.form == negation {
		return "!" + e.args[0].operand()
	}
	if e.form == macro {
		return e.opening() + " " + e.args[1].Line() + ")"
	}
	for i, arg := range e.args {
		if args[i] = arg.Line(); arg.needsParentheses(e) {
			args[i] = "(" + args[i] + ")"
		}
	}
	switch e.form {
	case primary, verbatim:
		return e.text
	case ternary:
		return args[0] + " ? " + args[1] + " : " + args[2]
	}
	return strings.Join(args, " "+e.text+" ")
}

func (e Expr) opening() string { return e.args[0].operand() + "." + e.text + "(" + e.variable + "," }

// String is the expression in lines of a readable length.
func (e Expr) String() string { return strings.TrimSpace(e.lines("")) }

func (e Expr) lines(indent string) string {
	if line := e.Line(); len(indent)+len(line) <= width {
		return line
	}
	args := make([]string, len(e.args))
	for i, arg := range e.args {
		if arg.needsParentheses(e) {
			args[i] = "(" + arg.lines(indent+"  ") + ")"
		} else if e.form != macro {
			args[i] = arg.lines(indent)
		}
	}
	switch e.form {
	case macro:
		return e.opening() + "\n" + indent + "  " + e.args[1].lines(indent+"  ") + ")"
	case conjunction, disjunction:
		return strings.Join(args, " "+e.text+"\n"+indent)
	case ternary:
		return args[0] + "\n" + indent + "? " + args[1] + "\n" + indent + ": " + args[2]
	case relation:
		if e.text == "+" {
			return args[0] + " +\n" + indent + args[1]
		}
	}
	return e.Line()
}
