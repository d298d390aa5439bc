// Package celcompile compiles the CEL that users write.
package celcompile

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
)

// In is env.Compile with an issue in place of a panic. cel-go's check of literals panics on an optional entry whose
// value is untyped, such as [?object.spec.a].
func In(env *cel.Env, text string) (checked *cel.Ast, issues *cel.Issues) {
	defer func() {
		if cause := recover(); cause != nil {
			errs := common.NewErrors(common.NewTextSource(text))
			errs.ReportError(common.NewLocation(1, 0), "CEL cannot compile it (%v); an entry marked with ? needs an optional, as in [?object.spec.?a]", cause)
			checked, issues = nil, cel.NewIssues(errs)
		}
	}()
	return env.Compile(text)
}
