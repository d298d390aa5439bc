package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/usher-k8s/usher/internal/suggest"
)

// maxIssues bounds the errors shown for one expression. Later ones mostly follow from the first.
const maxIssues = 3

type expression struct {
	// at is where the policy has the expression.
	at         string
	resultType *cel.Type
	// quick stops at quickCost, and full at Kubernetes' limit. Few expressions ever need full.
	quick cel.Program
	full  func() (cel.Program, error)
}

// expression compiles text, which must be able to give one of results, if any are listed.
func (c *compiler) expression(at *field.Path, text string, results ...*cel.Type) *expression {
	e := &expression{at: at.String(), resultType: cel.DynType}
	ast, issues := c.env.Compile(text)
	if issues.Err() != nil {
		c.report(at, text, issues)
		return e
	}
	e.resultType = ast.OutputType()
	if c.spelling != nil {
		return e
	}
	for _, reference := range ast.NativeRep().ReferenceMap() {
		c.uses[reference.Name] = true
	}
	if len(results) > 0 && !slices.ContainsFunc(results, func(t *cel.Type) bool {
		return t.IsAssignableType(e.resultType) || e.resultType.IsAssignableType(t)
	}) {
		c.fail(at, "must give %s, but gives %s", results[0], e.resultType)
		return e
	}
	var err error
	interruptible := cel.InterruptCheckFrequency(celconfig.CheckFrequency)
	if e.quick, err = runEnv().Program(ast, interruptible, cel.CostLimit(quickCost)); err != nil {
		c.fail(at, "%v", err)
	}
	e.full = sync.OnceValues(func() (cel.Program, error) { return runEnv().Program(ast, interruptible) })
	return e
}

func (c *compiler) report(at *field.Path, text string, issues *cel.Issues) {
	shown := 0
	for _, issue := range issues.Errors() {
		message := strings.TrimSuffix(issue.Message, " (in container '')")
		if name, undefined := strings.CutPrefix(message, "undefined field "); undefined {
			name = strings.Trim(name, "'")
			message = fmt.Sprintf("undefined field %q%s", name, c.hint(name))
		} else if c.spelling != nil {
			// The expression compiles untyped, and that is how it runs.
			continue
		}
		if shown++; shown > maxIssues {
			return
		}
		c.fail(at, "%s%s", position(text, issue.Location.Line(), issue.Location.Column()), message)
	}
}

func (c *compiler) hint(name string) string {
	if c.spelling != nil {
		return c.spelling.hints[name]
	}
	return suggest.Hint(name, slices.Collect(maps.Keys(c.variables)))
}

// position names a place in an expression and quotes what stands there.
func position(text string, line, column int) string {
	const reach = 20
	lines := strings.Split(text, "\n")
	if line < 1 || line > len(lines) {
		return ""
	}
	runes := []rune(lines[line-1])
	column = min(max(column, 0), len(runes))
	near := strings.TrimSpace(string(runes[max(0, column-reach):min(len(runes), column+reach)]))
	return fmt.Sprintf("line %d, column %d, near `%s`: ", line, column+1, near)
}
