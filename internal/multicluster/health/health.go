// Package health reads the status and health of an object, by built-in rules or by a Work's CEL.
package health

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

// Verdict is an object's health, and why.
type Verdict struct {
	Health  v1alpha1.Health
	Message string
}

func healthy(message string) Verdict   { return Verdict{v1alpha1.HealthHealthy, message} }
func unhealthy(message string) Verdict { return Verdict{v1alpha1.HealthUnhealthy, message} }
func unknown(message string) Verdict   { return Verdict{v1alpha1.HealthUnknown, message} }

// Read returns an object's status, which may share memory with the object, and its health. The
// interpreter for its kind overrides either, and stops when ctx ends. One that fails makes the
// health Unknown.
func Read(ctx context.Context, object *unstructured.Unstructured, interpreters []v1alpha1.Interpreter) (map[string]any, Verdict) {
	var in v1alpha1.Interpreter
	for _, candidate := range interpreters {
		if kind := object.GroupVersionKind(); candidate.Group == kind.Group && candidate.Kind == kind.Kind {
			in = candidate
		}
	}
	status, err := readStatus(ctx, object, in.Status)
	if err != nil {
		return nil, unknown("the interpreter's status failed: " + err.Error())
	}
	if in.Health == "" {
		return status, Of(object)
	}
	value, err := evaluate(ctx, in.Health, object)
	var health v1alpha1.Health
	if err == nil {
		health, err = toHealth(value)
	}
	if err != nil {
		return status, unknown("the interpreter's health failed: " + err.Error())
	}
	return status, Verdict{health, fmt.Sprintf("the interpreter says %s", health)}
}

func readStatus(ctx context.Context, object *unstructured.Unstructured, expression string) (map[string]any, error) {
	if expression == "" {
		status, _ := object.Object["status"].(map[string]any)
		return status, nil
	}
	value, err := evaluate(ctx, expression, object)
	if err != nil {
		return nil, err
	}
	fields, ok := value.(traits.Mapper)
	if !ok {
		return nil, fmt.Errorf("gives %s, but must give a map", value.Type().TypeName())
	}
	status, err := mapToJSON(fields, new(maxResult))
	if err != nil {
		return nil, err
	}
	if _, err := json.Marshal(status); err != nil {
		return nil, errors.New("gives a number that is not finite; check the divisor")
	}
	return status, nil
}
