package pod

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/usher-k8s/usher/internal/kube/celcompile"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

const (
	objectVariable = "object"
	itemVariable   = "item"
)

var (
	// fullEnv has the libraries that a Policy has.
	fullEnv = lazyEnv(func(variables ...cel.EnvOption) (*cel.Env, error) {
		return environment.MustBaseEnvSet(version.MajorMinor(1, 31)).StoredExpressionsEnv().Extend(append(variables, quantity.BoundedCEL)...)
	})
	// smallEnv has what the built-in kinds need, and is quicker to build.
	smallEnv = lazyEnv(func(variables ...cel.EnvOption) (*cel.Env, error) {
		return cel.NewEnv(append(variables, cel.OptionalTypes(), library.Lists())...)
	})
)

func lazyEnv(build func(variables ...cel.EnvOption) (*cel.Env, error)) func() *cel.Env {
	return sync.OnceValue(func() *cel.Env {
		env, err := build(cel.Variable(objectVariable, cel.DynType), cel.Variable(itemVariable, cel.DynType))
		if err != nil {
			panic(err) // It depends on no input.
		}
		return env
	})
}

// expression is CEL of a WorkloadKind. It is nil where the kind has none.
type expression struct {
	result  *cel.Type
	compile func() (*compiled, error)
}

type compiled struct {
	checked *ast.AST
	program cel.Program
}

func newExpression(env func() *cel.Env, text string, result *cel.Type) *expression {
	if text == "" {
		return nil
	}
	return &expression{result: result, compile: sync.OnceValues(func() (*compiled, error) {
		checked, issues := celcompile.In(env(), text)
		if issues.Err() != nil {
			first := issues.Errors()[0]
			return nil, fmt.Errorf("line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1, strings.TrimSuffix(first.Message, " (in container '')"))
		}
		if gives := checked.OutputType(); !gives.IsExactType(result) && !gives.IsExactType(cel.DynType) {
			return nil, fmt.Errorf("must give %s, but gives %s", result, gives)
		}
		program, err := env().Program(checked, cel.CostLimit(celconfig.PerCallLimit), cel.InterruptCheckFrequency(celconfig.CheckFrequency))
		return &compiled{checked.NativeRep(), program}, err
	})}
}

// check says why the expression could never be evaluated.
func (e *expression) check(hasItem bool) error {
	if e == nil {
		return nil
	}
	c, err := e.compile()
	if err != nil {
		return err
	}
	if !hasItem && len(ast.MatchDescendants(ast.NavigateAST(c.checked), isItem)) > 0 {
		return errors.New("item is the element at a template's last [*], and there is none here; use object")
	}
	return nil
}

// isItem is false for a loop's variable of that name.
func isItem(e ast.NavigableExpr) bool {
	if e.Kind() != ast.IdentKind || e.AsIdent() != itemVariable {
		return false
	}
	for parent, ok := e.Parent(); ok; parent, ok = parent.Parent() {
		if parent.Kind() == ast.ComprehensionKind && parent.AsComprehension().IterVar() == itemVariable {
			return false
		}
	}
	return true
}

// paths lists the fields that the expression selects by name, given the path to its item.
func (e *expression) paths(item fieldpath.Path) (paths []fieldpath.Path) {
	if e == nil {
		return nil
	}
	c, err := e.compile()
	if err != nil {
		return nil
	}
	// A node comes after its children.
	known := map[int64]fieldpath.Path{}
	for _, node := range ast.MatchDescendants(ast.NavigateAST(c.checked), ast.AllMatcher()) {
		var operand ast.Expr
		var name string
		switch {
		case isItem(node):
			known[node.ID()] = item
		case node.Kind() == ast.IdentKind && node.AsIdent() == objectVariable:
			known[node.ID()] = nil
		case node.Kind() == ast.SelectKind:
			operand, name = node.AsSelect().Operand(), node.AsSelect().FieldName()
		case node.Kind() == ast.CallKind && node.AsCall().FunctionName() == operators.OptSelect:
			operand, name = node.AsCall().Args()[0], fmt.Sprint(node.AsCall().Args()[1].AsLiteral())
		}
		if operand == nil {
			continue
		}
		if parent, ok := known[operand.ID()]; ok {
			known[node.ID()] = parent.Child(name)
			paths = append(paths, known[node.ID()])
		}
	}
	return paths
}

// evaluator runs the expressions for one object. They share one cost limit, or an object with many
// elements would multiply it.
type evaluator struct {
	object any
	cost   uint64
}

func newEvaluator(object map[string]any) *evaluator {
	present, _ := withoutNulls(object)
	return &evaluator{object: present}
}

var errCost = errors.New("it went over Kubernetes' CEL cost limit")

func (v *evaluator) evaluate(ctx context.Context, e *expression, item fieldpath.Path) (any, error) {
	c, err := e.compile()
	if err != nil {
		return nil, err
	}
	if v.cost > celconfig.PerCallLimit {
		return nil, errCost
	}
	variables := map[string]any{objectVariable: v.object}
	if len(item) > 0 {
		variables[itemVariable] = item.Get(v.object)
	}
	value, details, err := c.program.ContextEval(ctx, variables)
	if cost := details.ActualCost(); cost != nil {
		v.cost += min(*cost, celconfig.PerCallLimit+1)
	}
	switch {
	case v.cost > celconfig.PerCallLimit:
		return nil, errCost
	case err != nil:
		return nil, err
	case value.Type().TypeName() != e.result.TypeName():
		return nil, fmt.Errorf("it must give %s, but gave %s", e.result, value.Type().TypeName())
	}
	return value.Value(), nil
}

// count holds its result to an int32, as Kubernetes does, so that no sum of counts overflows.
func (v *evaluator) count(ctx context.Context, e *expression, item fieldpath.Path) (int64, error) {
	if e == nil {
		return 1, nil
	}
	value, err := v.evaluate(ctx, e, item)
	count, _ := value.(int64)
	if count < 0 {
		return 0, fmt.Errorf("the count is %d", count)
	}
	return min(count, math.MaxInt32), err
}

// withoutNulls drops the fields that are null, as the API server does where it has a schema. It shares
// with value whatever has none.
func withoutNulls(value any) (_ any, changed bool) {
	switch original := value.(type) {
	case map[string]any:
		fields := original
		for key, child := range original {
			if present, childChanged := withoutNulls(child); childChanged || child == nil {
				if !changed {
					fields, changed = maps.Clone(original), true
				}
				fields[key] = present
				if child == nil {
					delete(fields, key)
				}
			}
		}
		return fields, changed
	case []any:
		elements := original
		for i, child := range original {
			if present, childChanged := withoutNulls(child); childChanged {
				if !changed {
					elements, changed = slices.Clone(original), true
				}
				elements[i] = present
			}
		}
		if changed {
			return elements, true
		}
	}
	return value, false
}
