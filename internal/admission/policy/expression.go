package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/usher-k8s/usher/internal/kube/celcompile"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// maxIssues bounds the errors shown for one expression. Later ones mostly follow from the first.
const maxIssues = 3

type expression struct {
	resultType *cel.Type
	// readsLookups is set if it may read a look-up, itself or through a variable.
	readsLookups bool
	// uncounted is set if the policy's shortcut evaluates the expression.
	uncounted *uncountedProgram
	// quick stops at quickCost, and full at Kubernetes' limit. Few expressions ever need full.
	quick, full plan
	// exhaustive is for a trace.
	exhaustive func() (interpreter.InterpretableV2, error)
}

// plan gives a program that counts its cost.
type plan func() (cel.Program, error)

// draft is what compiling an expression leaves behind. It takes some 40 KB, and most expressions
// never need it, such as the message of a rule that nobody breaks.
type draft struct {
	checked *cel.Ast
	quick   cel.Program
}

var (
	interruptible = cel.InterruptCheckFrequency(celconfig.CheckFrequency)
	priced        = cel.CostTracking(&prices{})
	quickOptions  = []cel.ProgramOption{interruptible, priced, cel.CostLimit(quickCost)}
	fullOptions   = []cel.ProgramOption{interruptible, priced}
)

// expression compiles text, which must be able to give one of results, if any are listed.
func (c *compiler) expression(at *field.Path, text string, results ...*cel.Type) *expression {
	e := &expression{resultType: cel.DynType}
	checked, issues := celcompile.In(c.envFor(c.item), text)
	if issues.Err() != nil {
		c.report(at, text, issues)
		return e
	}
	e.resultType = checked.OutputType()
	if len(c.lookups) > 0 {
		c.checkWherePaths(at, checked.NativeRep())
	}
	if c.spelling != nil {
		return e
	}
	e.readsLookups = len(c.lookups) > 0 && slices.ContainsFunc(selections(text), c.mayBeLookup)
	for _, reference := range checked.NativeRep().ReferenceMap() {
		c.uses[strings.TrimPrefix(reference.Name, ".")] = true
	}
	c.uses[volumesWord] = c.uses[volumesWord] || strings.Contains(text, volumesWord)
	if len(results) > 0 && !slices.ContainsFunc(results, func(t *cel.Type) bool {
		return t.IsAssignableType(e.resultType) || e.resultType.IsAssignableType(t)
	}) {
		c.fail(at, "must give %s, but gives %s", results[0], e.resultType)
		return e
	}
	quick, err := program(checked, len(c.lookups) > 0, quickOptions)
	if err != nil {
		c.fail(at, "%v", err)
	}
	c.drafts[e] = draft{checked, quick}
	s := source{text, c.declared, c.item}
	e.quick, e.full, e.exhaustive = planLater(s, quickOptions), planLater(s, fullOptions), planExhaustive(s)
	return e
}

// source is what it takes to compile an expression again.
type source struct {
	text     string
	declared declarations
	item     *cel.Type
}

func (s source) recompile() (*cel.Ast, error) {
	borrowed := borrowScope()
	defer borrowed.giveBack()
	borrowed.add(s.declared)
	checked, issues := borrowed.envFor(s.item).Compile(s.text)
	return checked, issues.Err()
}

// planLater compiles an expression again at its first use.
func planLater(s source, options []cel.ProgramOption) plan {
	return sync.OnceValues(func() (cel.Program, error) {
		checked, err := s.recompile()
		if err != nil {
			return nil, err
		}
		return program(checked, len(s.declared.lookups) > 0, options)
	})
}

// program counts exactly as Kubernetes does, unless the policy has look-ups, which no native policy has.
func program(checked *cel.Ast, hasLookups bool, options []cel.ProgramOption) (cel.Program, error) {
	if hasLookups {
		options = append(slices.Clip(options), cel.CustomDecoratorV2(countingInLinearTime(checked)))
	}
	return runEnv().Program(checked, options...)
}

// keepPrograms spares the first request the compiling of what every request has to count.
func (c *compiler) keepPrograms(p *Policy) {
	for _, r := range p.rules {
		delete(c.drafts, r.message)
	}
	for e, d := range c.drafts {
		if quick := d.quick; e.uncounted == nil || p.Mutates() {
			e.quick = func() (cel.Program, error) { return quick, nil }
		}
	}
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
		} else if message == "undeclared reference to '"+itemVarName+"'" {
			message += "; only the expression and the message of a rule with forEach have it"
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
	return suggest.Hint(name, slices.AppendSeq(slices.Collect(maps.Keys(c.variables)), maps.Keys(c.lookups)))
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
