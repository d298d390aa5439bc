package apiserver

import (
	"context"

	"k8s.io/apimachinery/pkg/api/operation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
)

// manyErrors is the number of errors beyond which an object is spared the work that grows with their square.
const manyErrors = 200

// bounded is the declarative validation of a strategy, if it has any. That compares each error of the
// handwritten validation with every other, so it is left out for an object that has very many already.
type bounded struct{ strategy any }

type boundedCreate struct {
	rest.RESTCreateStrategy
	bounded
}

type boundedUpdate struct {
	rest.RESTUpdateStrategy
	bounded
}

var _, _ rest.DeclarativeValidationStrategy = boundedCreate{}, boundedUpdate{}

func (b bounded) DeclarativeValidationConfig(ctx context.Context, object, old runtime.Object) rest.DeclarativeValidationConfig {
	if declarative, ok := b.strategy.(rest.DeclarativeValidationStrategy); ok {
		return declarative.DeclarativeValidationConfig(ctx, object, old)
	}
	return rest.DeclarativeValidationConfig{}
}

func (b bounded) ValidateDeclaratively(
	ctx context.Context, object, old runtime.Object, errs field.ErrorList, op operation.Type, config rest.DeclarativeValidationConfig,
) field.ErrorList {
	if declarative, ok := b.strategy.(rest.DeclarativeValidationStrategy); ok && len(errs) <= manyErrors {
		return declarative.ValidateDeclaratively(ctx, object, old, errs, op, config)
	}
	return errs
}
