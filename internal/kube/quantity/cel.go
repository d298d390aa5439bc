package quantity

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/resource"
	apiservercel "k8s.io/apiserver/pkg/cel"
)

// BoundedCEL replaces quantity() and isQuantity() of Kubernetes' library, and so bounds the arithmetic on
// their results too. Out of range both give an error: a false would let the value past a rule
// such as `!isQuantity(v) || quantity(v).isLessThan(limit)`.
func BoundedCEL(env *cel.Env) (*cel.Env, error) {
	env, err := parser("quantity", "string_to_quantity", apiservercel.QuantityType, func(q *resource.Quantity, err error) ref.Val {
		if err != nil {
			return types.WrapErr(err)
		}
		return apiservercel.Quantity{Quantity: q}
	})(env)
	if err != nil {
		return nil, err
	}
	return parser("isQuantity", "is_quantity_string", cel.BoolType, func(_ *resource.Quantity, err error) ref.Val {
		return types.Bool(err == nil)
	})(env)
}

func parser(name, overload string, resultType *cel.Type, result func(*resource.Quantity, error) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.Overload(overload, []*cel.Type{cel.StringType}, resultType, cel.UnaryBinding(func(arg ref.Val) ref.Val {
		text, ok := arg.Value().(string)
		if !ok {
			return types.MaybeNoSuchOverloadErr(arg)
		}
		if OutOfRange(text) {
			return types.NewErr("the argument of %s() %v", name, ErrOutOfRange)
		}
		q, err := resource.ParseQuantity(text) //nolint:forbidigo // It was checked.
		return result(&q, err)
	})))
}
