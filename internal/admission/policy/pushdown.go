package policy

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-k8s/usher/internal/admission/policy/screen"
)

// WebhookConditions are the match conditions that the API server may evaluate itself, to spare
// a call when one is false. They need nothing from Usher and cannot fail: CEL cannot catch an
// error, so the API server would handle it without naming the policy or telling Usher.
func (p *Policy) WebhookConditions() []string { return p.webhookConditions() }

func (p *Policy) findWebhookConditions() (expressions []string) {
	always := present{
		"request.operation", "request.dryRun", "request.userInfo", "request.userInfo.username", "request.userInfo.groups",
		"request.kind", "request.kind.kind", "request.resource", "request.resource.resource",
	}
	deletes := p.coversAny(admissionregistrationv1.Delete)
	if !deletes && !p.coversAny(admissionregistrationv1.Connect) {
		always = append(always, "object.kind", "object.metadata")
		if !p.Mutates() {
			always = append(always, "object.metadata.name") // A generated name comes after mutation.
		}
	}
	for _, condition := range p.Spec.MatchConditions {
		// In a deletecollection only Usher has the name there.
		if deletes && slices.Contains(selections(condition.Expression), "request.name") {
			continue
		}
		if checked, err := screen.Check(condition.Expression); err == nil && always.cannotFail(checked.NativeRep().Expr()) {
			expressions = append(expressions, condition.Expression)
		}
	}
	return expressions
}

// present lists the fields that are known to exist.
type present []string

// cannotFail recognises the usual safe forms. It may say no to a safe expression.
func (p present) cannotFail(e ast.Expr) bool {
	switch e.Kind() {
	case ast.LiteralKind, ast.IdentKind:
		return true
	case ast.ListKind:
		return p.noneFail(e.AsList().Elements()...)
	case ast.MapKind:
		return e.AsMap().Size() == 0
	case ast.SelectKind:
		if operand := e.AsSelect().Operand(); e.AsSelect().IsTestOnly() || isOptional(operand) {
			return p.cannotFail(operand)
		}
		return slices.Contains(p, dotted(e))
	case ast.CallKind:
		return p.callCannotFail(e.AsCall())
	default:
		return false
	}
}

func (p present) noneFail(expressions ...ast.Expr) bool {
	return !slices.ContainsFunc(expressions, func(e ast.Expr) bool { return !p.cannotFail(e) })
}

func (p present) callCannotFail(call ast.CallExpr) bool {
	args := call.Args()
	switch call.FunctionName() {
	case operators.LogicalAnd:
		return p.isTest(args[0]) && append(slices.Clip(p), provenBy(args[0])...).isTest(args[1])
	case operators.LogicalOr:
		return p.isTest(args[0]) && p.isTest(args[1])
	case operators.LogicalNot:
		return p.isTest(args[0])
	case operators.Equals, operators.NotEquals, operators.OptSelect:
		return p.noneFail(args...)
	case operators.OptIndex:
		return p.noneFail(args[0]) && args[1].Kind() == ast.LiteralKind && isStringMap(args[0])
	case operators.In:
		return p.noneFail(args...) && (args[1].Kind() == ast.ListKind || dotted(args[1]) == "request.userInfo.groups" ||
			args[0].Kind() == ast.LiteralKind && isStringMap(args[1]))
	case "orValue", "hasValue":
		return p.noneFail(call.Target()) && p.noneFail(args...) && isOptional(call.Target())
	case overloads.StartsWith, overloads.EndsWith, overloads.Contains:
		target := dotted(call.Target())
		return p.noneFail(call.Target()) && args[0].Kind() == ast.LiteralKind &&
			(target == "object.metadata.name" || target == "request.userInfo.username")
	}
	return false
}

// isTest reports whether e always gives a bool.
func (p present) isTest(e ast.Expr) bool {
	switch e.Kind() {
	case ast.SelectKind:
		return p.cannotFail(e) && (e.AsSelect().IsTestOnly() || dotted(e) == "request.dryRun")
	case ast.CallKind:
		return p.cannotFail(e) && e.AsCall().FunctionName() != "orValue"
	default:
		return e.Kind() == ast.LiteralKind
	}
}

// provenBy lists the fields that exist when e is true.
func provenBy(e ast.Expr) []string {
	if e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly() {
		return []string{dotted(e)}
	}
	if e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.LogicalAnd {
		return append(provenBy(e.AsCall().Args()[0]), provenBy(e.AsCall().Args()[1])...)
	}
	return nil
}

func isOptional(e ast.Expr) bool {
	if e.Kind() == ast.SelectKind {
		return !e.AsSelect().IsTestOnly() && isOptional(e.AsSelect().Operand())
	}
	return e.Kind() == ast.CallKind && (e.AsCall().FunctionName() == operators.OptSelect || e.AsCall().FunctionName() == operators.OptIndex)
}

func isStringMap(e ast.Expr) bool {
	return slices.Contains([]string{
		"object.metadata.labels", "object.metadata.annotations", "oldObject.metadata.labels", "oldObject.metadata.annotations",
	}, dotted(e))
}

// dotted writes a chain of field selections, optional or not, as a.b.c.
func dotted(e ast.Expr) string {
	switch e.Kind() {
	case ast.IdentKind:
		return e.AsIdent()
	case ast.SelectKind:
		return dotted(e.AsSelect().Operand()) + "." + e.AsSelect().FieldName()
	case ast.CallKind:
		switch call := e.AsCall(); {
		case call.FunctionName() == operators.OptSelect:
			field, _ := call.Args()[1].AsLiteral().Value().(string)
			return dotted(call.Args()[0]) + "." + field
		case call.FunctionName() == "orValue" && call.Args()[0].Kind() == ast.MapKind:
			return dotted(call.Target())
		}
	}
	return "?"
}
