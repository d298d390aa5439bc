package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/lru"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/quantity"
)

const (
	maxPrograms = 1024
	// maxResult bounds the values and bytes in a result. CEL's cost does not: a list can repeat
	// a large value for next to nothing.
	maxResult = 1 << 20
)

// env has Kubernetes' libraries, as policies do, and its cost limit.
var env = sync.OnceValues(func() (*cel.Env, error) {
	return environment.MustBaseEnvSet(version.MajorMinor(1, 31)).StoredExpressionsEnv().Extend(
		cel.Variable("object", cel.DynType), quantity.BoundedCEL, cel.ASTValidators(mixedLiterals{cel.ValidateHomogeneousAggregateLiterals()}))
})

// mixedLiterals takes the place of the rule that a literal's values have one type, which hardly
// any status would pass.
type mixedLiterals struct{ cel.ASTValidator }

func (mixedLiterals) Validate(*cel.Env, cel.ValidatorConfig, *celast.AST, *cel.Issues) {}

// programs maps the text of an expression to a function that compiles it once.
var programs = lru.New(maxPrograms)

type program struct {
	cel.Program
	result *cel.Type
	// constant is the value of an expression that is a literal.
	constant ref.Val
}

func compile(text string) (*program, error) {
	once, ok := programs.Get(text)
	if !ok {
		once = sync.OnceValues(func() (*program, error) { return newProgram(text) })
		programs.Add(text, once)
	}
	return once.(func() (*program, error))()
}

func newProgram(text string) (*program, error) {
	e, err := env()
	if err != nil {
		return nil, err
	}
	ast, issues := e.Compile(text)
	if issues.Err() != nil {
		// CEL has only text for an issue, and that names a container, which these expressions never have.
		first := issues.Errors()[0]
		return nil, fmt.Errorf("does not compile: line %d, column %d: %s; write CEL that reads `object`",
			first.Location.Line(), first.Location.Column()+1, strings.TrimSuffix(first.Message, " (in container '')"))
	}
	p := &program{result: ast.OutputType(), constant: ast.NativeRep().Expr().AsLiteral()}
	p.Program, err = e.Program(ast, cel.InterruptCheckFrequency(celconfig.CheckFrequency))
	return p, err
}

// CheckStatusExpression says why text cannot be an interpreter's status. It may be empty.
func CheckStatusExpression(text string) error {
	_, err := check(text, "a map, such as {'phase': object.status.phase}", types.MapKind)
	return err
}

// CheckHealthExpression says why text cannot be an interpreter's health. It may be empty.
func CheckHealthExpression(text string) error {
	p, err := check(text, healthResults, types.BoolKind, types.StringKind)
	if p != nil && p.constant != nil {
		_, err = toHealth(p.constant)
	}
	return err
}

func check(text, want string, kinds ...types.Kind) (*program, error) {
	if text == "" {
		return nil, nil
	}
	p, err := compile(text)
	if err != nil {
		return nil, err
	}
	if kind := p.result.Kind(); kind != types.DynKind && !slices.Contains(kinds, kind) {
		return nil, fmt.Errorf("gives %s, but must give %s", p.result, want)
	}
	return p, nil
}

func evaluate(ctx context.Context, text string, object *unstructured.Unstructured) (ref.Val, error) {
	p, err := compile(text)
	if err != nil {
		return nil, err
	}
	if ctx.Err() == nil {
		value, _, err := p.ContextEval(ctx, map[string]any{"object": object.Object})
		if err == nil || ctx.Err() == nil {
			return value, err
		}
	}
	return nil, errors.New("the Work's interpreters ran out of time; simplify them")
}

const healthResults = "a bool, or 'Healthy', 'Unhealthy', 'Progressing', 'Succeeded', 'Failed' or 'Unknown'"

func toHealth(value ref.Val) (v1alpha1.Health, error) {
	switch value {
	case types.True, types.String(v1alpha1.HealthHealthy):
		return v1alpha1.HealthHealthy, nil
	case types.False, types.String(v1alpha1.HealthUnhealthy):
		return v1alpha1.HealthUnhealthy, nil
	case types.String(v1alpha1.HealthProgressing), types.String(v1alpha1.HealthSucceeded), types.String(v1alpha1.HealthFailed), types.String(v1alpha1.HealthUnknown):
		return v1alpha1.Health(value.(types.String)), nil
	}
	if text, ok := value.(types.String); ok {
		return "", fmt.Errorf("gives %.64q, but must give %s", string(text), healthResults)
	}
	return "", fmt.Errorf("gives %s, but must give %s", value.Type().TypeName(), healthResults)
}

// toJSON converts a result, and subtracts its size from bytesLeft.
func toJSON(value ref.Val, bytesLeft *int) (any, error) {
	if text, ok := value.(types.String); ok {
		*bytesLeft -= len(text)
	}
	*bytesLeft--
	if *bytesLeft < 0 {
		return nil, errors.New("gives more than 1 MiB; select fewer fields")
	}
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String:
		return value.Value(), nil
	case types.Timestamp, types.Duration:
		return value.ConvertToType(types.StringType).Value(), nil
	case traits.Mapper:
		return mapToJSON(value, bytesLeft)
	case traits.Lister:
		list := []any{}
		for it := value.Iterator(); it.HasNext() == types.True; {
			element, err := toJSON(it.Next(), bytesLeft)
			if err != nil {
				return nil, err
			}
			list = append(list, element)
		}
		return list, nil
	}
	return nil, fmt.Errorf("gives a %s, which JSON cannot hold; convert it to a string or a number", value.Type().TypeName())
}

func mapToJSON(value traits.Mapper, bytesLeft *int) (object map[string]any, err error) {
	object = map[string]any{}
	for it := value.Iterator(); it.HasNext() == types.True; {
		key, ok := it.Next().(types.String)
		if !ok {
			return nil, errors.New("gives a map whose keys are not strings; convert them with string()")
		}
		*bytesLeft -= len(key)
		object[string(key)], err = toJSON(value.Get(key), bytesLeft)
		if err != nil {
			return nil, err
		}
	}
	return object, nil
}
